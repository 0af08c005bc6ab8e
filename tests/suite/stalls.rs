//! What errors say of calls that do not fit together.

use std::{sync::Barrier, time::Duration};

use ringfold::{Communicator, Error, Job, ReduceOp, Result, TcpOptions};

use crate::{narrow::Narrow, processes::loopback, programs::in_threads, support::*};

/// Rank 0 times out first.
pub fn impatient(rank: usize) -> Job {
    if rank == 0 { Job::new().timeout(Duration::from_secs(1)) } else { job() }
}

/// For 5 ranks. Rank 1 enters rank 0's call, ranks 2 and 3 enter another group's, and rank 4 does `idle`.
pub fn scattered(comm: &Communicator, idle: impl FnOnce()) -> Result<()> {
    let others = comm.split(usize::from(comm.rank() >= 2), 0)?;
    match comm.rank() {
        0 | 1 => comm.all_reduce(&mut [0f32; 7], ReduceOp::Sum),
        2 | 3 => others.barrier(),
        _ => {
            idle();
            Ok(())
        }
    }
}

pub fn check_scattered(message: &str) {
    let (start, end) = message.split_once(" of group ").expect(message);
    let call = "in all-reduce(7 x f32, sum, call 1) among ranks 0-4";
    assert!(
        start.ends_with(&format!("{call}; ranks 2-4 have not entered it; ranks 2, 3 are in barrier(call 0")),
        "{message}"
    );
    assert!(end.ends_with(") among ranks 2-4"), "{message}");
}

fn errors_of(joins: Vec<impl FnOnce() -> Communicator + Send>, check: impl Fn(&str) + Sync) {
    let finished = Barrier::new(joins.len());
    in_threads(joins, |join| {
        let comm = join();
        if let Err(error) = scattered(&comm, || _ = finished.wait()) {
            finished.wait();
            check(&error.to_string());
        } else {
            assert_eq!(comm.rank(), 4);
        }
    });
}

#[test]
fn a_timeout_shows_the_call_its_group_and_who_is_elsewhere() {
    let address = &loopback();
    let join = |rank| move || impatient(rank).join_tcp(&TcpOptions::new(rank, 5, address)).unwrap();
    errors_of((0..5).map(join).collect(), check_scattered);
}

#[test]
fn on_a_callers_transport_a_timeout_shows_who_has_not_been_heard() {
    let join = |(rank, transport)| move || impatient(rank).join_transport(transport).unwrap();
    errors_of(Narrow::job(5).into_iter().enumerate().map(join).collect(), |message| {
        assert!(message.ends_with("among ranks 0-4; nothing has come from ranks 1-4"), "{message}");
    });
}

#[test]
fn blocking_ranks_that_enter_two_groups_in_different_orders_learn_it_at_once() {
    let outcomes = outcomes(&job(), 2, |comm| {
        let groups = [comm.split(0, 0)?, comm.split(0, 0)?];
        groups[comm.rank()].barrier()
    });
    for outcome in outcomes {
        let message = outcome.unwrap_err().to_string();
        assert!(
            message.contains("disagree on the group") && message.matches(" of group ").count() == 2,
            "{message}"
        );
    }
}

#[test]
fn a_stalled_call_times_out_while_other_calls_move() {
    let job = Job::new().timeout(Duration::from_secs(1)).local_ranks(2).unwrap();
    let stalled = job[0].start_recv([0u8; 3], 1);
    while job
        .iter()
        .map(|comm| comm.start_barrier())
        .collect::<Vec<_>>()
        .into_iter()
        .all(|call| call.wait().is_ok())
    {}
    assert_error!(stalled.wait().map_err(Error::from), Error::Timeout { detail, .. }
        if detail.starts_with("in recv(3 x u8, from rank 1); rank 1 has not entered it"));
}

#[test]
fn a_split_is_not_an_all_gather() {
    let call = |comm: &Communicator| {
        if comm.rank() == 0 {
            comm.split(0, 0).map(drop)
        } else {
            comm.all_gather(&[[0u64; 2]], &mut [[0; 2]; 2])
        }
    };
    for outcome in outcomes(&job(), 2, call) {
        assert_error!(outcome, Error::CallMismatch { field: "collective", call, .. } if call == "split(call 0)");
    }
}

#[test]
fn a_refused_call_is_shown_as_it_was_made() {
    let call = |comm: &Communicator| {
        if comm.rank() == 0 { comm.broadcast(&mut [0f32; 7], 9) } else { comm.barrier() }
    };
    for outcome in outcomes(&job(), 2, call) {
        assert_error!(outcome, Error::CallMismatch { call, .. } if call == "broadcast(7 x f32, root 9, call 0)");
    }
}

#[test]
fn a_send_and_a_receive_that_disagree_get_an_error() {
    type Receive = fn(&Communicator) -> Result<()>;
    let cases: [(Receive, _); 4] = [
        (|comm| comm.recv(&mut [0u32; 5001], 0), "count"),
        (|comm| comm.recv(&mut [0f32; 5000], 0), "type"),
        (|comm| comm.send(&[0u32; 5000], 0), "direction"),
        (Communicator::barrier, "collective"),
    ];
    for (receive, field) in cases {
        let call =
            |comm: &Communicator| if comm.rank() == 0 { comm.send(&[1u32; 5000], 1) } else { receive(comm) };
        for outcome in outcomes(&job(), 2, call) {
            let message = outcome.unwrap_err().to_string();
            assert!(
                message.contains(&format!("disagree on the {field}"))
                    && message.contains("send(5000 x u32, to rank 1)"),
                "{message}"
            );
        }
    }
}

#[test]
fn bad_arguments_of_the_moves_are_refused_everywhere_and_write_nothing() {
    job()
        .run_threads(3, |comm| {
            let (bad, mut dst, mut grown) = (usize::from(comm.rank() == 1), [9u8; 6], vec![9u8]);
            let check = |result: Result<()>, cause: &str| {
                let error = result.unwrap_err();
                assert!(
                    error.to_string().contains(cause)
                        && matches!(error, Error::PeerRefused { .. }) == (bad == 0),
                    "{error}"
                );
            };
            let at_root = |value| (bad == 1).then_some(value);
            check(comm.gather(&[1; 3], (bad == 1).then_some(&mut dst), 1), "has 6 elements, and needs 9");
            check(comm.gather_v(&[1u8], None, 1).map(drop), "needs a destination");
            check(comm.scatter(at_root(&[1; 17][..]), &mut dst, 1), "has 17 elements, and needs 18");
            check(comm.scatter(None, &mut dst, 1), "needs a source");
            check(
                comm.scatter_v(at_root(&[1; 4][..]).map(|src| (src, &[1, 3][..])), &mut grown, 1),
                "has 2 elements, and needs 3",
            );
            check(comm.all_to_all(&[1; 6][bad..], &mut dst[bad..]), "which 3 ranks cannot share equally");
            check(
                comm.all_to_all_v(&[1; 3], &[1, 1, [1, usize::MAX][bad]], &mut grown).map(drop),
                "has 3 elements, and needs",
            );
            check(comm.all_gather_in_place(&mut dst[bad..]), "which 3 ranks cannot share equally");
            check(
                comm.reduce_scatter_in_place(&mut dst[bad..], ReduceOp::Sum),
                "which 3 ranks cannot share equally",
            );

            assert_eq!((dst, grown), ([9; 6], vec![9]));
            comm.barrier()
        })
        .unwrap();
}
