//! Jobs under `mpirun`.

use std::{fs, process::Command};

use ringfold::{
    ReduceOp, Result,
    mpi::{self, collective::SystemOperation, datatype::PartitionMut, traits::*},
    oracle::mix,
};

use crate::{failures::DISAGREEMENTS, processes::Process, support::*};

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
    // With 17 ranks there are no shelves.
    for (ranks, used) in [(3, "3 of 3"), (17, "0 of 0")] {
        assert_eq!(
            mpirun("count shelves", ranks, "120"),
            (vec![format!("{used} shelves used"); ranks], true)
        );
    }
}

/// How many of the shared files that this process has mapped have been written to.
#[cfg(target_os = "linux")]
pub fn shelves_used() -> Result<String> {
    use std::os::unix::fs::FileExt;

    let (maps, memory) = (fs::read_to_string("/proc/self/maps")?, fs::File::open("/proc/self/mem")?);
    let (mut mapped, mut used) = (0, 0);
    for line in maps.lines().filter(|line| line.contains("/dev/shm/ringfold-")) {
        let mut start = [0; 4096];
        memory
            .read_exact_at(&mut start, u64::from_str_radix(line.split_once('-').unwrap().0, 16).unwrap())?;
        mapped += 1;
        used += usize::from(start != [0; 4096]);
    }
    Ok(format!("{used} of {mapped} shelves used"))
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
    for (how, field, _) in DISAGREEMENTS {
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
    }
    drop(comm);
    world.barrier();
    Ok("ok".into())
}
