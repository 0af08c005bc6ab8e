//! Jobs under `mpirun`.

use std::process::Command;

use ringfold::{
    ReduceOp, Result, SharedCommunicator,
    mpi::{
        self,
        collective::SystemOperation,
        datatype::{Partition, PartitionMut},
        point_to_point::send_receive_into,
        traits::*,
    },
    oracle::mix,
};

use crate::{
    failures::DISAGREEMENTS,
    processes::Process,
    programs::{self, Plan},
    shared_programs, stalls,
    support::*,
};

/// The ranks' outcomes, sorted, and whether mpirun succeeded.
fn mpirun(scenario: &str, ranks: usize, timeout: &str) -> (Vec<String>, bool) {
    let mut command = Command::new("mpirun");
    command
        .args(["--oversubscribe", "--quiet", "-np", &ranks.to_string()])
        .arg(std::env::current_exe().unwrap());
    command.envs([
        ("OMPI_MCA_oob_tcp_if_include", "lo"),
        ("OMPI_MCA_btl_tcp_if_include", "lo"),
        ("RINGFOLD_TIMEOUT", timeout),
    ]);
    let mut process = Process::spawn(&mut command, scenario);
    let mut outcomes: Vec<_> = std::iter::from_fn(|| process.outcome()).collect();
    outcomes.sort();
    (outcomes, process.child.wait().unwrap().success())
}

#[test]
fn the_set_for_every_transport_passes() {
    assert_eq!(mpirun("suite", 4, "120"), (vec!["ok".to_owned(); 4], true));
    assert_eq!(mpirun("join twice", 2, "120"), (vec!["ok".to_owned(); 2], true));
    assert_eq!(mpirun("local rank", 3, "120"), (vec!["0".to_owned(), "1".into(), "2".into()], true));
}

#[cfg(target_os = "linux")]
#[test]
fn long_segments_pass_through_shared_memory_and_without_it() {
    assert_eq!(mpirun("long segments", 3, "120"), (vec!["ok".to_owned(); 3], true));
    assert_eq!(
        mpirun("count shared links", 3, "120"),
        (vec!["2 links are shared, and 2 used".to_owned(); 3], true)
    );
    assert_eq!(mpirun("long segments, nothing shared", 3, "120"), (vec!["ok".to_owned(); 3], true));
}

#[test]
fn a_launcher_that_the_library_does_not_know_is_an_error() {
    let mut command = crate::processes::this_binary();
    let variables = [("PMI_RANK", "1"), ("PMI_SIZE", "2"), ("MPI_LOCALRANKID", "1")];
    let outcome = Process::spawn(command.envs(variables), "sum").outcome().unwrap();
    assert!(outcome.contains("PMI_SIZE is 2, but MPI's world has 1 rank"), "{outcome}");
}

#[test]
fn random_programs_pass() {
    assert_eq!(mpirun("random programs", 4, "120").0, ["ok"; 4]);
    assert_eq!(mpirun("random shared programs", 4, "120").0, ["ok"; 4]);
}

/// Likewise on shared communicators, each of whose threads makes MPI calls in its turn.
pub fn random_shared_programs() -> Result<String> {
    let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Serialized).unwrap();
    for plan in (700..708).map(|seed| Plan::new(seed, universe.world().size() as usize)) {
        shared_programs::rank_main(&SharedCommunicator::join_with(move || plan.job().join_mpi())?, plan);
        universe.world().barrier();
    }
    // After a failed job, MPI must not be finalized.
    std::mem::forget(universe);
    Ok("ok".into())
}

#[test]
fn a_shared_communicator_starts_and_ends_mpi_on_its_own_thread() {
    assert_eq!(mpirun("shared sum", 3, "120"), (vec!["6".to_owned(); 3], true));
}

#[test]
fn a_timeout_shows_who_is_elsewhere() {
    let mut outcomes = mpirun("scattered", 5, "120").0;
    outcomes.retain(|outcome| outcome != "ok");
    assert_eq!(outcomes.len(), 4);
    outcomes.iter().for_each(|outcome| stalls::check_scattered(outcome));
}

/// One rank of the `random programs` scenario. Each plan is a job of its own.
pub fn random_programs() -> Result<String> {
    // This job keeps MPI running between the others.
    let first = job().join_mpi()?;
    for plan in (300..312).map(|seed| Plan::new(seed, first.size())) {
        programs::rank_main(&plan.job().join_mpi()?, plan);
        first.barrier()?;
    }
    Ok("ok".into())
}

#[test]
fn results_equal_mpis_own_on_an_adopted_communicator() {
    assert_eq!(mpirun("adopt", 4, "120"), (vec!["ok".to_owned(); 4], true));
}

#[test]
fn mismatches_timeouts_and_aborts_are_errors() {
    let count = |scenario: &str, timeout, text: &str| {
        mpirun(scenario, 4, timeout).0.iter().filter(|outcome| outcome.contains(text)).count()
    };
    for &(how, field, _) in sweep(&DISAGREEMENTS[..2], &DISAGREEMENTS[2..]) {
        assert_eq!(
            count(&format!("disagree {how}"), "120", &format!("ranks disagree on the {field}")),
            4,
            "{how}"
        );
    }
    assert_eq!(count("rank 1 dawdles", "2", "no progress for 2s"), 3);
    assert_eq!(count("rank 1 aborts", "120", "rank 1 failed: aborted: enough"), 3);
    assert_eq!(count("rank 1 leaves", "120", "rank 1 left"), 3);
}

/// One rank of the `adopt` scenario. MPI is the application's, and is used before, between and after.
pub fn beside_mpis_own() -> Result<String> {
    let universe = mpi::initialize().unwrap();
    let (world, comm) = (universe.world(), job().adopt_mpi(&universe.world())?);
    let (rank, ranks, root) = (comm.rank(), comm.size(), world.process_at_rank(2));
    for part in [1, 1000, 100_000] {
        let input: Vec<_> =
            (0..part * ranks).map(|index| mix((index * ranks + rank) as u64) as i64 >> 8).collect();
        let pair = |len| (vec![0i64; len], vec![0i64; len]);
        for (op, theirs) in [
            (ReduceOp::Sum, SystemOperation::sum()),
            (ReduceOp::Max, SystemOperation::max()),
            (ReduceOp::BitXor, SystemOperation::bitwise_xor()),
        ] {
            let (mut ours, mut expected) = pair(input.len());
            comm.all_reduce_into(&input, &mut ours, op)?;
            world.all_reduce_into(&input[..], &mut expected[..], theirs);
            assert!(ours == expected, "all-reduce");

            let (mut ours, mut expected) = pair(input.len());
            comm.reduce(&input, (rank == 2).then_some(&mut ours), op, 2)?;
            if rank == 2 {
                root.reduce_into_root(&input[..], &mut expected[..], theirs)
            } else {
                root.reduce_into(&input[..], theirs)
            }
            assert!(ours == expected, "reduce");

            let (mut ours, mut expected) = pair(part);
            comm.reduce_scatter(&input, &mut ours, op)?;
            world.reduce_scatter_block_into(&input[..], &mut expected[..], theirs);
            assert!(ours == expected, "reduce-scatter");
        }
        let (mut ours, mut expected) = (input.clone(), input.clone());
        comm.broadcast(&mut ours, 2)?;
        root.broadcast_into(&mut expected[..]);
        assert!(ours == expected, "broadcast");

        comm.all_gather(&input[..part], &mut ours)?;
        world.all_gather_into(&input[..part], &mut expected[..]);
        assert!(ours == expected, "all-gather");

        let counts: Vec<_> = (0..ranks).map(|rank| (rank * part) as i32).collect();
        let starts: Vec<i32> = (0..ranks).map(|rank| counts[..rank].iter().sum()).collect();
        let mut expected = vec![0; counts.iter().sum::<i32>() as usize];
        comm.all_gather_v(&input[..rank * part], &mut ours)?;
        world.all_gather_varcount_into(
            &input[..rank * part],
            &mut PartitionMut::new(&mut expected[..], counts, starts),
        );
        assert!(ours == expected, "all-gather-v");

        in_place_beside_mpis_own(&comm, &world, &input)?;
        moves_beside_mpis_own(&comm, &world, &input)?;
    }
    drop(comm);
    world.barrier();
    Ok("ok".into())
}

fn in_place_beside_mpis_own(
    comm: &ringfold::Communicator,
    world: &impl Communicator,
    input: &[i64],
) -> Result<()> {
    let (part, sum) = (input.len() / comm.size(), SystemOperation::sum());
    let own = comm.rank() * part..(comm.rank() + 1) * part;
    let pair = || (input.to_vec(), input.to_vec());

    let (mut ours, mut expected) = pair();
    comm.reduce_in_place(&mut ours, ReduceOp::Sum, 2)?;
    let root = world.process_at_rank(2);
    if comm.rank() == 2 {
        root.reduce_into_root(input, &mut expected[..], sum)
    } else {
        root.reduce_into(input, sum)
    }
    assert!(ours == expected, "reduce in place");

    let (mut ours, mut expected) = pair();
    comm.reduce_scatter_in_place(&mut ours, ReduceOp::Sum)?;
    world.reduce_scatter_block_into(input, &mut expected[own.clone()], sum);
    assert!(ours == expected, "reduce-scatter in place");

    let (mut ours, mut expected) = pair();
    comm.all_gather_in_place(&mut ours)?;
    world.all_gather_into(&input[own], &mut expected[..]);
    assert!(ours == expected, "all-gather in place");
    Ok(())
}

fn moves_beside_mpis_own(
    comm: &ringfold::Communicator,
    world: &impl Communicator,
    input: &[i64],
) -> Result<()> {
    let (rank, ranks, root) = (comm.rank(), comm.size(), world.process_at_rank(2));
    let (part, is_root) = (input.len() / ranks, rank == 2);
    let pair = |len| (vec![0i64; len], vec![0i64; len]);
    let uneven = |from: usize, to: usize| part * ((from + 2 * to) % 3) / 2;
    // MPI's counts and displacements, and the total.
    let cut = |lengths: &[usize]| {
        let starts = (0..ranks).map(|rank| lengths[..rank].iter().sum::<usize>() as i32);
        (
            lengths.iter().map(|&len| len as i32).collect::<Vec<_>>(),
            starts.collect::<Vec<_>>(),
            lengths.iter().sum::<usize>(),
        )
    };
    let lengths = |len: &dyn Fn(usize) -> usize| (0..ranks).map(len).collect::<Vec<_>>();

    let ((mut ours, mut expected), src) = (pair(input.len()), &input[..part]);
    comm.gather(src, is_root.then_some(&mut ours), 2)?;
    if is_root {
        root.gather_into_root(src, &mut expected[..])
    } else {
        root.gather_into(src)
    }
    assert!(ours == expected, "gather");

    let (counts, starts, total) = cut(&lengths(&|from| uneven(from, 2)));
    let ((mut ours, mut expected), src) = (pair(total), &input[..uneven(rank, 2)]);
    comm.gather_v(src, is_root.then_some(&mut ours), 2)?;
    if is_root {
        root.gather_varcount_into_root(src, &mut PartitionMut::new(&mut expected[..], counts, starts));
    } else {
        root.gather_varcount_into(src);
    }
    assert!(ours == expected, "gather-v");

    let (mut ours, mut expected) = pair(part);
    comm.scatter(is_root.then_some(input), &mut ours, 2)?;
    if is_root {
        root.scatter_into_root(input, &mut expected[..])
    } else {
        root.scatter_into(&mut expected[..])
    }
    assert!(ours == expected, "scatter");

    let sent = lengths(&|to| uneven(rank, to));
    let (counts, starts, total) = cut(&sent);
    let (src, mut expected) = (&input[..total], vec![0; uneven(2, rank)]);
    let parts = Partition::new(src, counts, starts);
    comm.scatter_v(is_root.then_some((src, &sent)), &mut ours, 2)?;
    if is_root {
        root.scatter_varcount_into_root(&parts, &mut expected[..])
    } else {
        root.scatter_varcount_into(&mut expected[..])
    }
    assert!(ours == expected, "scatter-v");

    let (counts, starts, total) = cut(&lengths(&|from| uneven(from, rank)));
    let mut expected = vec![0; total];
    comm.all_to_all_v(src, &sent, &mut ours)?;
    world.all_to_all_varcount_into(&parts, &mut PartitionMut::new(&mut expected[..], counts, starts));
    assert!(ours == expected, "all-to-all-v");

    let (mut ours, mut expected) = pair(input.len());
    comm.all_to_all(input, &mut ours)?;
    world.all_to_all_into(input, &mut expected[..]);
    assert!(ours == expected, "all-to-all");

    let (to, from) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
    let process = |rank: usize| world.process_at_rank(rank as i32);
    comm.send_recv(input, to, &mut ours, from)?;
    send_receive_into(input, &process(to), &mut expected[..], &process(from));
    assert!(ours == expected, "send-recv");

    if rank % 2 == 0 {
        comm.send(&ours, to)?;
        process(to).send(&expected[..]);
    } else {
        comm.recv(&mut ours, from)?;
        process(from).receive_into(&mut expected[..]);
    }
    assert!(ours == expected, "send and recv");
    Ok(())
}

#[test]
fn peers_hear_the_cause_when_a_rank_returns_an_error() {
    let (scenario, cause) = crate::worker::DEPARTURES[0];
    let outcomes = mpirun(scenario, 3, "120").0;
    assert_eq!(outcomes.iter().filter(|outcome| outcome.contains(cause)).count(), 2, "{outcomes:?}");
}
