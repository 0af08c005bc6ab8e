//! Shared memory between the processes of a TCP job, and what happens where there is none.

use std::{
    fs,
    io::Read,
    process::{Command, Stdio},
};

use ringfold::Result;

use crate::{networks::Machines, processes::*};

/// How many links' memory this process has mapped, and whether long messages have gone through it.
pub fn count_links() -> Result<String> {
    let maps = fs::read_to_string("/proc/self/smaps")?;
    let resident_kib = |mapping: &str| -> usize {
        mapping.split_once("\nRss:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    let links: Vec<_> = maps.split("/memfd:ringfold-").skip(1).map(resident_kib).collect();
    Ok(format!(
        "{} links are shared, and {} used",
        links.len(),
        links.iter().filter(|&&kib| kib >= 256).count()
    ))
}

/// Each rank's count of links, and its log.
fn count<const N: usize>(mut commands: [Command; N]) -> [(String, String); N] {
    let (address, mut ranks) = (loopback(), 0..);
    let started = commands.each_mut().map(|command| {
        as_rank(command, &address, ranks.next().unwrap(), N).env("RUST_LOG", "ringfold=info");
        // Some of these ranks have different users.
        command.env("RINGFOLD_TOKEN", "one secret");
        Process::spawn(command.stderr(Stdio::piped()), "count shared links")
    });
    started.map(|mut rank| {
        let mut log = String::new();
        rank.child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        (rank.outcome().unwrap(), log)
    })
}

fn with_variable(value: &str) -> Command {
    let mut command = this_binary();
    command.env("RINGFOLD_SHARED_MEMORY", value);
    command
}

#[test]
fn each_pair_shares_unless_one_of_them_has_it_turned_off() {
    for (outcome, log) in count(["", " ON ", "1"].map(with_variable)) {
        assert!(
            outcome == "2 links are shared, and 2 used" && log.contains("through shared memory"),
            "{outcome} {log}"
        );
    }
    for off in ["0", "Off", "false"] {
        let ranks = count(["", off, ""].map(with_variable));
        assert_eq!(ranks.each_ref().map(|(outcome, _)| &outcome[..1]), ["1", "0", "1"]);
        assert!(ranks.iter().all(|(_, log)| log.contains("one of them has it turned off")));
    }
    let error = "RINGFOLD_SHARED_MEMORY is \"maybe\", which is neither on nor off";
    expect_all([&mut Process::rank("sum", &loopback(), 0, 2, &[("RINGFOLD_SHARED_MEMORY", "maybe")])], error);
}

#[test]
fn ranks_that_can_make_no_memory_use_sockets_and_say_why() {
    let [first, second] = count([limited_binary("-f 2"), this_binary()]);
    assert!([&first, &second].iter().all(|(outcome, _)| outcome == "0 links are shared, and 0 used"));
    assert!(first.1.contains("no shared memory: it needs a file of") && second.1.contains("could make none"));
}

#[test]
fn messages_past_the_budget_go_over_the_network_in_order() {
    expect_all(&mut Process::job("long messages", &loopback(), 10, &[]), "ok");
}

#[test]
fn the_memory_has_no_name_that_a_kill_could_leave() {
    let mut ranks = Process::job("many sums", &loopback(), 2, &[]);
    ranks.iter_mut().for_each(Process::await_join);
    let shared = || {
        std::thread::sleep(std::time::Duration::from_millis(10));
        let maps = fs::read_to_string(format!("/proc/{}/maps", ranks[1].child.id())).unwrap();
        maps.lines().find(|line| line.contains(" rw-s ")).map(str::to_owned)
    };
    let mapping = (0..3000).find_map(|_| shared()).unwrap();
    assert!(mapping.contains(" /memfd:ringfold-") && mapping.ends_with("(deleted)"), "{mapping}");
}

#[test]
#[ignore = "needs root"]
fn containers_with_one_host_name_and_other_users_use_sockets() {
    let after = |words: &str| {
        let (mut words, binary) = (words.split(' '), std::env::current_exe().unwrap());
        let mut command = Command::new(words.next().unwrap());
        command.args(words).arg(binary);
        command
    };
    let container = || after("unshare --pid --fork --mount-proc --kill-child");
    // The other user may still read the test binary.
    let stranger = after("setpriv --reuid 65534 --inh-caps +dac_read_search --ambient-caps +dac_read_search");
    for (commands, why) in
        [([container(), container()], "/proc/1/fd/"), ([this_binary(), stranger], "Permission denied")]
    {
        let [first, second] = count(commands);
        assert!([&first, &second].iter().all(|(outcome, _)| outcome == "0 links are shared, and 0 used"));
        assert!(first.1.contains("cannot map") && second.1.contains(why), "{first:?} {second:?}");
    }
}

#[test]
#[ignore = "needs root"]
fn two_machines_of_two_ranks_share_within_and_use_tcp_between() {
    let alone = Process::spawn(&mut this_binary(), "trees").outcome().unwrap();
    assert!(alone.starts_with("trees "), "{alone}");
    // The bytes that each machine sends to itself and to the other.
    let train = |sharing: &str| {
        let machines = Machines::new(sharing);
        let start = |rank: usize| {
            let mut command = machines.binary(rank / 2, "true");
            command.env("RINGFOLD_SHARED_MEMORY", sharing);
            Process::spawn(as_rank(&mut command, "10.77.0.1:29400", rank, 4), "trees")
        };
        expect_all(&mut [0, 1, 2, 3].map(start), &alone);
        let sent = |machine, interface| -> u64 {
            machines
                .run(machine, &format!("cat /sys/class/net/{interface}/statistics/tx_bytes"))
                .trim()
                .parse()
                .unwrap()
        };
        [0, 1].map(|machine| ["lo", "eth0"].map(|interface| sent(machine, interface)))
    };
    for ([within, between], [within_unshared, between_unshared]) in train("on").into_iter().zip(train("off"))
    {
        println!("within {within} and {within_unshared}, between {between} and {between_unshared}");
        assert!(within < within_unshared / 5 && between > between_unshared * 9 / 10 && between > 1 << 20);
    }
}
