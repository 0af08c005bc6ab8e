//! Disagreement, bad arguments, and ranks or devices that fail. None of these may wait for a timeout.

use std::{sync::Mutex, time::Duration};

use ringfold::{Algorithm, Communicator, Error, HostOp, Job, ReduceOp, Result, wgpu::BufferUsages};

use crate::support::*;

/// A way for the last rank to disagree with the others: its name, and text from both sides.
pub const DISAGREEMENTS: [(&str, &str, [&str; 2]); 8] = [
    ("long counts", "count", ["409600 x u8", "409598 x u8"]),
    ("none and some", "count", ["(0 x u8", "(5 x u8"]),
    ("short and long", "count", ["(64 x u8", "(65 x u8"]),
    ("type", "type", ["i32", "f32"]),
    ("operator", "operator", ["sum", "local"]),
    ("root", "root", ["root 0", "root 3"]),
    ("collective", "collective", ["all-reduce", "barrier"]),
    ("algorithm", "algorithm", ["sum, call", "sum, ordered"]),
];

/// For 4 ranks of [`small_job`], whose short path ends at 64 bytes each.
pub fn disagree(comm: &Communicator, how: &str) -> Result<()> {
    let odd = comm.rank() == 3;
    let sum_of = |lens: [usize; 2]| comm.all_reduce(&mut vec![1u8; lens[usize::from(odd)]], ReduceOp::Sum);
    match (how, odd) {
        ("long counts", _) => sum_of([409_600, 409_598]),
        ("none and some", _) => sum_of([0, 5]),
        ("short and long", _) => sum_of([64, 65]),
        ("type", true) => comm.all_reduce(&mut [1f32], ReduceOp::Sum),
        ("operator", true) => comm.all_reduce(&mut [1i32], ReduceOp::Local),
        ("root", _) => comm.broadcast(&mut [1i32], if odd { 3 } else { 0 }),
        ("collective", true) => comm.barrier(),
        ("algorithm", true) => comm.with_algorithm(Algorithm::Ordered).all_reduce(&mut [1i32], ReduceOp::Sum),
        _ => comm.all_reduce(&mut [1i32], ReduceOp::Sum),
    }
}

#[test]
fn every_rank_sees_both_sides_of_a_disagreement() {
    for (how, expected, sides) in DISAGREEMENTS {
        small_job().run_threads(4, |comm| {
            assert_error!(disagree(comm, how), Error::CallMismatch { field, rank: 0, call, other_rank: 3, other_call, .. }
                if *field == expected && call.contains(sides[0]) && other_call.contains(sides[1]));
            assert_error!(comm.barrier(), Error::Closed { .. });
            Ok(())
        }).unwrap();
    }
}

#[test]
fn device_ranks_that_disagree_write_nothing() {
    for lens in [[409_600, 409_598], [0, 5], [128, 129]] {
        small_job()
            .run_threads(2, |comm| {
                let (gpu, values) = (gpu_of(comm.rank()), vec![1u8; lens[comm.rank()]]);
                let mut data = gpu.upload(&values)?;
                assert_error!(
                    comm.device(gpu).all_reduce(&mut data, ReduceOp::Sum),
                    Error::CallMismatch { field: "count", .. }
                );
                assert_eq!(data.to_vec()?, values);
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn two_ranks_that_each_name_themselves_root_get_an_error() {
    for outcome in outcomes(&job(), 2, |comm| comm.broadcast_from(&[1u8; 100_000])) {
        assert_error!(outcome, Error::CallMismatch { field: "root", .. });
    }
}

#[test]
fn a_bad_argument_fails_the_call_everywhere_and_nothing_else() {
    job()
        .run_threads(3, |comm| {
            let (gpu, bad) = (gpu_of(comm.rank()), comm.rank() == 1);
            let check = |result: Result<()>, cause: &str| match result.unwrap_err() {
                Error::PeerRefused { rank: 1, reason, .. } if !bad => {
                    assert!(reason.contains(cause), "{reason}")
                }
                error => assert!(bad && error.to_string().contains(cause), "{error}"),
            };
            let (device, mut data, mut host) = (comm.device(gpu), gpu.upload(&[1i32; 6])?, [1i32; 6]);
            let (mut foreign, mut hidden) =
                (gpu_of(3).zeros::<i32>(6)?, gpu.adopt_buffer(raw_buffer(gpu, 24, BufferUsages::STORAGE))?);
            check(
                device.all_reduce(if bad { &mut foreign } else { &mut data }, ReduceOp::Sum),
                "the destination belongs to another device",
            );
            check(
                device.all_reduce(if bad { &mut hidden } else { &mut data }, ReduceOp::Sum),
                "the destination lacks the usage COPY_SRC | COPY_DST",
            );
            check(
                device.all_reduce(&mut data, if bad { ReduceOp::Mean } else { ReduceOp::Sum }),
                "i32 has no operator mean",
            );
            check(comm.all_gather(&[7, 7], &mut host[usize::from(bad)..]), "has 5 elements, and needs 6");
            check(
                comm.reduce(&[7; 6], (comm.rank() == 0 || bad).then_some(&mut host), ReduceOp::Sum, 0),
                "only root 0",
            );
            check(comm.reduce(&[7; 6], None, ReduceOp::Sum, 1), "needs a destination");
            check(comm.broadcast(&mut host, if bad { 3 } else { 0 }), "root 3 is not among 3 ranks");
            assert_eq!((data.to_vec()?, host, comm.is_closed()), (vec![1; 6], [1; 6], false));

            device.all_reduce(&mut data, ReduceOp::Sum)?;
            assert_eq!(data.to_vec()?, [3; 6]);
            Ok(())
        })
        .unwrap();
}

/// Runs `culprit` on rank 1 and `others` on the rest, and returns the job's error and the others'.
fn with_culprit(
    culprit: impl Fn(&Communicator) -> Result<()> + Sync,
    others: impl Fn(&Communicator) -> Result<()> + Sync,
) -> (Option<Error>, Vec<Error>) {
    let errors = Mutex::new(Vec::new());
    let outcome = small_job().run_threads(4, |comm| {
        if comm.rank() == 1 {
            return culprit(comm);
        }
        let error = others(comm).unwrap_err();
        assert!(comm.is_closed());
        assert_error!(comm.barrier(), Error::Closed { .. });
        errors.lock().unwrap().push(error);
        Ok(())
    });
    let errors = errors.into_inner().unwrap();
    assert!(
        errors.len() == 3 && errors.iter().all(|error| error.to_string().contains("rank 1")),
        "{errors:?}"
    );
    (outcome.err(), errors)
}

#[test]
fn a_rank_that_panics_mid_call_fails_the_others() {
    let call = |comm: &Communicator, panics: bool| {
        let source: Vec<u32> = (0..50_000).collect();
        let op = HostOp::new(
            "max",
            move |a: u32, b| if panics && a > 20_000 { panic!("out of cheese") } else { a.max(b) },
        );
        comm.all_reduce_into(&source, &mut vec![0; 50_000], op)
    };
    let (first, errors) = with_culprit(|comm| call(comm, true), |comm| call(comm, false));
    for error in errors.iter().chain([&first.unwrap()]) {
        assert_eq!(error.to_string(), "rank 1 failed: it panicked: out of cheese");
    }
}

#[test]
fn a_rank_that_returns_an_error_or_leaves_fails_the_others() {
    let (first, errors) = with_culprit(|_| Err(Error::other("no such file")), Communicator::barrier);
    assert_eq!(
        (first.unwrap().to_string().as_str(), errors[0].to_string().as_str()),
        ("no such file", "rank 1 failed: no such file")
    );
    let (_, errors) = with_culprit(|_| Ok(()), Communicator::barrier);
    assert!(errors.iter().all(|error| error.to_string().contains("rank 1 left")), "{errors:?}");
}

#[test]
fn a_failure_reaches_a_group_that_never_waits() {
    let alone = |comm: &Communicator| comm.group(1, 1);
    let calls = |comm: &Communicator| {
        let (group, started) = (alone(comm)?, std::time::Instant::now());
        while started.elapsed() < Duration::from_secs(30) {
            group.barrier()?;
        }
        Ok(())
    };
    with_culprit(|comm| alone(comm).and(Err(Error::other("gone"))), calls);
}

#[test]
fn device_faults_are_errors_on_the_peers_too() {
    for (len, lose_device, host_fold) in
        [(4, true, false), (50_000, true, false), (4, true, true), (4, false, false), (50_000, false, false)]
    {
        let call = |comm: &Communicator| {
            let gpu = fresh_gpu();
            let mut data = gpu.upload(&vec![1u32; len])?;
            if comm.rank() == 1 {
                gpu.synchronize()?;
                if lose_device { gpu.device().destroy() } else { data.raw().destroy() }
            }
            comm.device(&gpu).fold_on_host(host_fold).all_reduce(&mut data, ReduceOp::Sum)
        };
        let first = with_culprit(call, call).0.unwrap();
        assert!(
            if lose_device {
                matches!(first, Error::DeviceLost { .. })
            } else {
                first.to_string().contains("destroyed")
            },
            "{first:?}"
        );
    }
    let gpu = fresh_gpu();
    let data = gpu.upload(&[1u8]).unwrap();
    gpu.device().destroy();
    assert_error!(gpu.synchronize(), Error::DeviceLost { .. });
    assert_error!(data.to_vec(), Error::DeviceLost { .. });
}

#[test]
fn every_wait_has_a_deadline() {
    let finished = std::sync::Barrier::new(2);
    let outcomes = outcomes(&Job::new().timeout(Duration::from_millis(50)), 2, |comm| {
        let outcome = if comm.rank() == 0 { comm.barrier() } else { Ok(()) };
        finished.wait();
        outcome
    });
    assert_error!(outcomes[0].clone(), Error::Timeout { waiting_for, .. } if waiting_for == "rank 1");
}

#[test]
fn another_thread_can_abort_a_blocked_call() {
    let aborted = std::sync::Barrier::new(2);
    let outcomes = outcomes(&job(), 2, |comm| {
        if comm.rank() == 1 {
            aborted.wait();
            return comm.barrier().and_then(|()| comm.barrier());
        }
        let handle = comm.abort_handle();
        std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(30));
            handle.abort("enough");
        });
        comm.barrier().inspect_err(|_| _ = aborted.wait())
    });
    assert_error!(outcomes[0].clone(), Error::Aborted { reason, .. } if reason == "enough");
    assert_error!(outcomes[1].clone(), Error::PeerFailed { rank: 0, reason } if reason.contains("enough"));
}

#[test]
fn bad_job_options_are_errors() {
    let run = |job: Job, ranks| job.run_threads(ranks, |_| Ok(()));
    assert_error!(run(Job::new(), 0), Error::InvalidArgument { .. });
    assert_error!(run(Job::new(), 5000), Error::LimitExceeded { value: 5000, limit: 4096, .. });
    assert_error!(run(Job::new().segment_bytes(0), 1), Error::InvalidArgument { .. });
    assert_error!(run(Job::new().segment_bytes(1 << 30), 1), Error::LimitExceeded { .. });
    Job::new()
        .timeout(Duration::MAX)
        .segment_bytes(1)
        .run_threads(2, |comm| comm.all_reduce(&mut [0u64; 5000], ReduceOp::Sum))
        .unwrap();
}

#[test]
fn between_two_ranks_a_bad_peer_refuses_one_exchange_and_shifts_no_other() {
    for (to, from) in [(9, 9), (9, 1), (1, 9), (0, 1), (1, 0)] {
        let rounds = job().run_threads(2, |comm| {
            let exchange = |round: u32| {
                let (other, mut received) = (1 - comm.rank(), [77]);
                let (to, from) = if (round, comm.rank()) == (0, 0) { (to, from) } else { (other, other) };
                (comm.send_recv(&[round], to, &mut received, from).is_ok(), received[0])
            };
            Ok([0, 1, 2, 3].map(exchange))
        });
        assert_eq!(rounds.unwrap(), [[(false, 77), (true, 1), (true, 2), (true, 3)]; 2]);
    }
}

#[test]
fn a_bad_buffer_refuses_both_halves_of_an_exchange() {
    let run = |comm: &Communicator| {
        let (gpu, other) = (gpu_of(comm.rank()), 1 - comm.rank());
        let (src, mut dst) =
            (gpu_of(if comm.rank() == 0 { 3 } else { 1 }).upload(&[1u32])?, gpu.upload(&[77])?);
        let error = comm.device(gpu).send_recv(&src, other, &mut dst, other).unwrap_err();
        assert!(error.to_string().contains("the source belongs to another device"));
        comm.barrier().and_then(|()| dst.to_vec())
    };
    assert_eq!(job().run_threads(2, run).unwrap(), [[77]; 2]);
}

#[test]
fn a_call_whose_peer_cannot_be_known_ends_the_job() {
    let calls: [fn(&Communicator) -> Result<()>; 4] = [
        |comm| comm.send(&[1u8], 9),
        |comm| comm.recv(&mut [0u8], 1),
        |comm| comm.send_recv(&[1u8], 9, &mut [0], 0),
        |comm| comm.send_recv(&[1u8], 0, &mut [0], 1),
    ];
    for call in calls {
        let culprit = |comm: &Communicator| {
            assert_error!(call(comm), Error::InvalidArgument { .. });
            assert!(comm.is_closed());
            Ok(())
        };
        with_culprit(culprit, Communicator::barrier);
        assert_eq!(
            job().run_threads(1, |comm| Ok(call(comm).is_err() && !comm.is_closed())).unwrap(),
            [true]
        );
    }
}
