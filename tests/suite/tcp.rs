//! Jobs of real processes, over TCP on loopback.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::atomic::Ordering::SeqCst,
    thread::sleep,
    time::{Duration, Instant},
};

use ringfold::{Error, TcpOptions, oracle::mix};

use crate::{failures::DISAGREEMENTS, processes::*, support::*, worker::PAYLOAD};

#[test]
fn the_set_for_every_transport_passes() {
    for variables in [&[][..], &[SOCKETS_ALONE]] {
        expect_all(&mut Process::job("suite", &loopback(), 4, variables), "ok");
        expect_all(&mut Process::job("long segments", &loopback(), 3, variables), "ok");
    }
}

#[test]
fn host_names_ipv6_and_tokens_work() {
    TcpListener::bind("[::1]:0").expect("this test needs IPv6 on loopback");
    for host in ["localhost", "[::1]"] {
        expect_all(
            &mut Process::job(
                "some sums",
                &format!("{host}:{}", free_port()),
                3,
                &[("RINGFOLD_TOKEN", "sesame")],
            ),
            "ok",
        );
    }
    let local_ranks: Vec<_> = Process::job("local rank", &loopback(), 3, &[])
        .iter_mut()
        .map(|rank| rank.outcome().unwrap())
        .collect();
    assert_eq!(local_ranks, ["0", "1", "2"]);
}

#[test]
fn a_killed_rank_is_named_by_all_others() {
    kill_a_rank(0..16);
}

#[test]
#[ignore = "`scripts/stress` runs it"]
fn a_rank_is_killed_at_many_moments() {
    kill_a_rank(16..200);
}

/// If the others only reached their deadline, their error would be a timeout.
fn kill_a_rank(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let variables = if seed / 4 % 4 < 3 { &[][..] } else { &[SOCKETS_ALONE] };
        let mut ranks = Process::job("many sums", &loopback(), 4, variables);
        ranks.iter_mut().for_each(Process::await_join);
        sleep(Duration::from_micros(mix(seed) % 30_000));
        let victim = seed as usize % 4;
        drop(ranks.remove(victim));
        for outcome in ranks.iter_mut().map(|rank| rank.outcome().unwrap()) {
            assert!(
                outcome.contains(&format!("rank {victim} failed")) && !outcome.contains("no progress"),
                "{outcome}"
            );
        }
    }
}

#[test]
fn a_rank_that_leaves_or_aborts_is_named() {
    for (scenario, text) in
        [("rank 1 leaves", "rank 1 left"), ("rank 1 aborts", "rank 1 failed: aborted: enough")]
    {
        let mut ranks = Process::job(scenario, &loopback(), 4, &[]);
        expect_all([&mut ranks.remove(1)], "ok");
        expect_all(&mut ranks, text);
    }
}

#[cfg(unix)]
#[test]
fn a_stopped_rank_is_an_error_at_the_deadline() {
    let mut ranks = Process::job("many sums", &loopback(), 4, &[("RINGFOLD_TIMEOUT", "3")]);
    ranks.iter_mut().for_each(Process::await_join);
    let stopped = ranks.remove(2);
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &format!("kill -STOP {}", stopped.child.id())])
            .status()
            .unwrap()
            .success()
    );
    expect_all(&mut ranks, "no progress for 3s while waiting for rank");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs a software driver, whose memory `ulimit` bounds; .ci/run runs it"]
fn a_failed_allocation_is_an_error_on_the_peer_too() {
    let (address, scenario) = (loopback(), "rank 1 runs out of memory");
    let limited = Process::spawn(as_rank(&mut limited_binary("-v 6000000"), &address, 1, 2), scenario);
    let mut ranks = [Process::rank(scenario, &address, 0, 2, &[]), limited];
    expect_all(&mut ranks[1..], "out of device memory");
    expect_all(&mut ranks[..1], "rank 1 failed: out of device memory");
}

/// Two ranks whose every byte passes through a relay.
fn relayed(scenario: &str, pause: Duration) -> (Relay, [Process; 2]) {
    let (address, variables) =
        (loopback(), [("RINGFOLD_TIMEOUT", "2"), ("RINGFOLD_TOKEN", "open-sesame"), SOCKETS_ALONE]);
    let relay = Relay::start(&address, 2, pause);
    let mut ranks = [
        Process::rank(scenario, &address, 0, 2, &variables),
        Process::rank(scenario, &relay.address, 1, 2, &variables),
    ];
    ranks.iter_mut().for_each(Process::await_join);
    (relay, ranks)
}

#[test]
fn a_cut_link_is_an_error_at_the_deadline() {
    let (relay, mut ranks) = relayed("many sums", Duration::ZERO);
    sleep(Duration::from_millis(100));
    relay.cut.store(true, SeqCst);
    expect_all(&mut ranks, "no progress for 2s");
}

#[test]
fn a_slow_call_may_outlast_the_timeout_and_the_token_is_never_sent() {
    let (relay, mut ranks) = relayed("one long sum", Duration::from_millis(30));
    let started = Instant::now();
    expect_all(&mut ranks, "ok");
    assert!(started.elapsed() > Duration::from_secs(3));
    let contains = |text: &[u8]| relay.seen.lock().unwrap().windows(text.len()).any(|bytes| bytes == text);
    assert!(contains(b"ringfold") && !contains(b"sesame"));
    assert!(!format!("{:?}", TcpOptions::new(0, 2, "a:1").token("sesame")).contains("sesame"));
}

#[test]
fn a_relay_on_loopback_sees_no_payload() {
    let (relay, mut ranks) = relayed("known payload", Duration::ZERO);
    expect_all(&mut ranks, "ok");
    let seen = relay.seen.lock().unwrap();
    assert!(seen.len() > 10_000 && !seen.windows(PAYLOAD.len()).any(|bytes| bytes == PAYLOAD));
}

#[test]
fn ranks_must_agree_on_encryption() {
    let address = loopback();
    let start = |(rank, value)| Process::rank("sum", &address, rank, 2, &[("RINGFOLD_ENCRYPTION", value)]);
    expect_all(&mut [(0, ""), (1, "Off")].map(start), "rank 1 has encryption 0, but rank 0 has 1");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs root"]
fn another_user_cannot_join_a_job_that_has_no_token() {
    let address = loopback();
    let mut host = Process::rank("sum", &address, 0, 2, &[]);
    expect_all([&mut Process::rank("sum as another user", &address, 1, 2, &[])], "holds a different token");
    expect_all([&mut Process::rank("sum", &address, 1, 2, &[]), &mut host], "ok");
}

#[test]
fn peers_hear_the_cause_when_a_rank_returns_an_error_or_panics() {
    for variables in [&[][..], &[SOCKETS_ALONE]] {
        for (scenario, cause) in crate::worker::DEPARTURES {
            let mut ranks = Process::job(scenario, &loopback(), 3, variables);
            let _culprit = ranks.remove(1);
            expect_all(&mut ranks, cause);
        }
    }
}

#[test]
fn peers_use_the_advertised_address() {
    let (address, bound) = (loopback(), loopback());
    let relay = Relay::start(&bound, 1, Duration::ZERO);
    let behind_relay = [("RINGFOLD_BIND", &*bound), ("RINGFOLD_ADVERTISE", &relay.address)];
    expect_all(
        &mut [0, 1, 2]
            .map(|rank| Process::rank("sum", &address, rank, 3, if rank == 1 { &behind_relay } else { &[] })),
        "ok",
    );
    assert!(!relay.seen.lock().unwrap().is_empty());
}

#[test]
fn each_disagreement_has_its_own_error() {
    for (how, field, _) in DISAGREEMENTS {
        expect_all(
            &mut Process::job(&format!("disagree {how}"), &loopback(), 4, &[]),
            &format!("ranks disagree on the {field}: rank 0 called"),
        );
    }
}

#[test]
fn each_bad_start_has_its_own_error() {
    let start = |ranks: &[(&str, usize, usize)], variables: &[(&str, &str)]| {
        let address = loopback();
        ranks
            .iter()
            .map(|&(scenario, rank, size)| Process::rank(scenario, &address, rank, size, variables))
            .collect::<Vec<_>>()
    };
    expect_all(&mut start(&[("sum", 0, 2), ("sum", 1, 3)], &[]), "rank 1 has world size 3, but rank 0 has 2");
    expect_all(&mut start(&[("sum", 0, 2), ("other segment", 1, 2)], &[]), "rank 1 has segment size 4096");
    expect_all(
        &mut start(&[("sum", 0, 3), ("sum", 1, 3), ("sum", 1, 3)], &[]),
        "rank 1 is used by two processes in the job at 127.0.0.1:",
    );
    let brief = [("RINGFOLD_TIMEOUT", "2")];
    expect_all(&mut start(&[("sum", 1, 4), ("sum", 0, 4), ("sum", 3, 4)], &brief), "rank 2 never arrived");
    expect_all(&mut start(&[("sum", 1, 2)], &brief), "rank 0 did not answer at 127.0.0.1:");

    let address = loopback();
    let [mut host, mut guest] = [(0, "right"), (1, "wrong")]
        .map(|(rank, token)| Process::rank("sum", &address, rank, 2, &[brief[0], ("RINGFOLD_TOKEN", token)]));
    expect_all([&mut guest], "holds a different token");
    expect_all(
        [&mut host],
        "rank 1 never arrived; of the connections refused, one that claimed rank 1 had the wrong token",
    );

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    expect_all(
        [&mut Process::rank("sum", &taken.local_addr().unwrap().to_string(), 0, 2, &[])],
        "second rank 0",
    );
}

#[test]
fn any_address_but_loopback_needs_a_token() {
    // Both are refused before a socket exists.
    assert_error!(
        job().join_tcp(&TcpOptions::new(0, 2, format!("0.0.0.0:{}", free_port()))),
        Error::TokenRequired { .. }
    );
    assert_error!(
        job().join_tcp(&TcpOptions::new(0, 2, loopback()).bind("0.0.0.0")),
        Error::TokenRequired { .. }
    );
}

/// Joins a listener that answers each frame with the next of `replies`.
fn join_impostor(replies: Vec<Vec<u8>>) -> ringfold::Result<ringfold::Communicator> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let options = TcpOptions::new(1, 2, listener.local_addr().unwrap().to_string()).token("sesame");
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        for reply in replies {
            let mut len = [0; 4];
            stream.read_exact(&mut len).unwrap();
            stream.read_exact(&mut vec![0; u32::from_le_bytes(len) as usize]).unwrap();
            stream.write_all(&[&(reply.len() as u32).to_le_bytes()[..], &reply].concat()).unwrap();
        }
    });
    job().join_tcp(&options)
}

#[test]
fn a_listener_must_prove_the_token_and_share_the_version() {
    let message = |parts: &[&[u8]]| [b"\0ringfold\x03\0\0\0", &parts.concat()[..]].concat();
    let challenge = message(&[&[2], &[7; 32], &[0]]);
    let made_up_proof = message(&[&[3, 49], &[7; 49]]);
    assert_error!(join_impostor(vec![challenge, made_up_proof]), Error::WrongToken { .. });
    assert_error!(
        join_impostor(vec![b"\0ringfold\x09\0\0\0".to_vec()]),
        Error::SettingMismatch { setting: "wire version", value: 3, expected: 9, .. }
    );
}

#[test]
fn strangers_neither_break_nor_delay_a_job() {
    let (address, bound) = (loopback(), loopback());
    let pester = |target: &str, count| {
        let noise: Vec<_> = (0..5000).map(|index| mix(index) as u8).collect();
        drop(connect(target));
        let openings: [&[u8]; 5] =
            [b"", b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", &noise, &[40, 0, 0, 0, 0], &[0; 64]];
        let open =
            |opening: &&[u8]| Some(connect(target)).inspect(|mut stream| _ = stream.write_all(opening));
        openings.iter().cycle().take(count).map(open).collect::<Vec<_>>()
    };
    // A listener that waited for any stranger would miss this deadline, as they stay connected.
    let start = |rank, bind| {
        Process::rank("many sums", &address, rank, 3, &[("RINGFOLD_TIMEOUT", "10"), ("RINGFOLD_BIND", bind)])
    };
    let host = start(0, "");
    // More stay unproved than the listener keeps, so that the oldest must give way.
    let _before = (pester(&address, 10), (0..70).map(|_| connect(&address)).collect::<Vec<_>>());
    let mut ranks = [host, start(1, &bound), start(2, "")];
    ranks.iter_mut().for_each(Process::await_join);
    let _during = [pester(&address, 5), pester(&bound, 5)];
    expect_all([&mut Process::rank("sum", &address, 2, 3, &[])], "rank 2 is used by two processes");

    // The job has run, with right results, until now.
    ranks[2].child.kill().unwrap();
    expect_all(&mut ranks[..2], "rank 2 failed: its process ended");
}

#[test]
#[ignore = "needs two Vulkan drivers; .ci/run sets RINGFOLD_TEST_OTHER_DRIVER and runs it"]
fn ranks_on_different_drivers_end_with_the_same_bits() {
    let (address, other) = (loopback(), std::env::var("RINGFOLD_TEST_OTHER_DRIVER").unwrap());
    expect_the_same_bits(&mut [
        Process::rank("bits", &address, 0, 2, &[]),
        Process::rank("bits", &address, 1, 2, &[("VK_ICD_FILENAMES", &other)]),
    ]);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs Wine and a build for Windows; scripts/test-dx12 runs it"]
fn a_dx12_rank_and_a_vulkan_rank_end_with_the_same_bits() {
    let address = loopback();
    let mut wine = std::process::Command::new("scripts/windows/run");
    wine.arg(std::env::var("RINGFOLD_TEST_WINDOWS_SUITE").unwrap());
    wine.envs([("RINGFOLD_RANK", "1"), ("RINGFOLD_WORLD_SIZE", "2"), ("RINGFOLD_ADDR", &address)]);
    // Under Wine, the user's own token is in another place.
    let token = ("RINGFOLD_TOKEN", "sesame");
    // FXC takes minutes over the kernels of `bits`.
    let scenario = sweep(["trees"], ["bits"]).pop().unwrap();
    let mut ranks = [
        Process::rank(scenario, &address, 0, 2, &[("RINGFOLD_TIMEOUT", "300"), token]),
        Process::spawn(wine.envs([token]), scenario),
    ];
    let adapters = expect_the_same_bits(&mut ranks);
    assert!(adapters[0].ends_with("(vulkan)") && adapters[1].ends_with("(dx12)"), "{adapters:?}");
    // Killing the script would leave Wine and its display running.
    assert!(ranks[1].child.wait().unwrap().success());
}

/// Returns the ranks' adapters, which must differ.
fn expect_the_same_bits(ranks: &mut [Process; 2]) -> [String; 2] {
    let reports = ranks.each_mut().map(|rank| rank.outcome().unwrap());
    let [first, second] = reports.each_ref().map(|report| report.split_once(" on ").expect(report));
    assert!(first.0 == second.0 && first.1 != second.1, "{reports:?}");
    [first.1.into(), second.1.into()]
}
