//! What a rank does when a test starts this binary as a process of a job.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
};

use ringfold::{
    Communicator, ElementType, Error, ReduceOp, Result,
    oracle::numbers::{self, with_element},
};

use crate::{
    cases, collectives, devices, failures,
    processes::{Process, expect_all},
    support::*,
    tables,
};

pub const ARGUMENTS: [&str; 4] = ["--ignored", "--exact", "worker::rank_main", "--nocapture"];

/// Tests read the lines that start with this.
pub const MARK: &str = ">> ";

pub fn report(text: &str) {
    // One write, so that ranks that share a pipe do not mix their lines.
    std::io::stdout().write_all(format!("\n{MARK}{text}\n").as_bytes()).unwrap();
}

/// Sums that change from call to call, so that a stale or partial result shows.
fn sums(comm: &Communicator, len: u64, calls: u64) -> Result<String> {
    let ranks = comm.size() as u64;
    for call in 0..calls {
        let mut values: Vec<_> =
            (0..len >> (call % 3 * 6)).map(|index| index * call + comm.rank() as u64).collect();
        comm.all_reduce(&mut values, ReduceOp::Sum)?;
        assert!(
            (0..).zip(values).all(|(index, sum)| sum == index * call * ranks + ranks * (ranks - 1) / 2),
            "a wrong result"
        );
    }
    Ok("ok".into())
}

/// A hash of float results, subnormals included, and of trained trees.
fn bits(comm: &Communicator) -> Result<String> {
    fn reduce<T: ringfold::Element>(
        comm: &Communicator,
        hasher: &mut DefaultHasher,
        subnormal: u64,
    ) -> Result<()> {
        let edges = numbers::edges(T::TYPE);
        for (len, op) in [8, 3000].into_iter().flat_map(|len| {
            [ReduceOp::Sum, ReduceOp::Prod, ReduceOp::Mean, ReduceOp::Min].map(|op| (len, op))
        }) {
            let value = |index| {
                numbers::wild(T::TYPE, &edges, comm.rank(), index)
                    & if index % 2 == 0 { subnormal } else { u64::MAX }
            };
            let mut values =
                gpu().upload(&(0..len).map(value).map(numbers::from_bits::<T>).collect::<Vec<_>>())?;
            comm.device(gpu()).all_reduce(&mut values, op)?;
            bytemuck::cast_slice::<T, u8>(&values.to_vec()?).hash(hasher);
        }
        Ok(())
    }
    let mut hasher = DefaultHasher::new();
    for (element, fraction) in
        [(ElementType::F16, 10), (ElementType::Bf16, 7), (ElementType::F32, 23), (ElementType::F64, 52)]
    {
        with_element!(element, T => reduce::<T>(comm, &mut hasher, (1 << fraction) - 1))?;
    }
    for gpu in &every_path()[..2] {
        cases::train(comm, gpu, &cases::read("flights-missing"))?.0.hash(&mut hasher);
    }
    for name in ["flights-categories", "flights-monotone", "flights-csr"] {
        tables::train(comm, gpu(), &tables::read(name), tables::Way::Sampled)?.bits.hash(&mut hasher);
    }
    let adapter = gpu().device().adapter_info();
    Ok(format!("{:x} on {} ({})", hasher.finish(), adapter.name, adapter.backend))
}

/// Rank 1 has a limit on its address space, and fills it before a gather that needs room.
fn out_of_memory(comm: &Communicator) -> Result<String> {
    const BYTES: usize = 200 << 20;
    let (own, mut all) = (gpu().zeros::<u8>(if comm.rank() == 0 { BYTES } else { 0 })?, gpu().zeros(0)?);
    let attempts = if comm.rank() == 1 { 100 } else { 0 };
    let _hoard: Vec<_> = (0..attempts).map_while(|_| gpu().zeros::<u8>(BYTES).ok()).collect();
    comm.device(gpu()).all_gather_v(&own, &mut all).map(|_| "ok".into())
}

fn run(scenario: &str) -> Result<String> {
    let job = match scenario {
        "suite" | "bits" => small_job(),
        "long segments" => long_job(),
        _ if scenario.starts_with("disagree") => small_job(),
        "other segment" => ringfold::Job::new().segment_bytes(4096),
        #[cfg(feature = "mpi")]
        "adopt" => return crate::mpi::beside_mpis_own(),
        "sums until work is lost" => return devices::sums_until_work_is_lost(),
        "reads until work is lost" => return devices::reads_until_work_is_lost(),
        _ => ringfold::Job::new(),
    };
    let comm = job.join()?;
    report("joined");
    match scenario {
        "suite" => collectives::on_any_transport(&comm, gpu()).map(|()| "ok".into()),
        "long segments" => collectives::with_long_segments(&comm, gpu()).map(|()| "ok".into()),
        "bits" => bits(&comm),
        "many sums" => sums(&comm, 1 << 17, 100_000),
        "some sums" => sums(&comm, 1 << 14, 300),
        "one long sum" => sums(&comm, 1 << 18, 1),
        #[cfg(all(feature = "mpi", target_os = "linux"))]
        "count shelves" => {
            sums(&comm, 1 << 18, 1).and_then(|_| comm.barrier()).and_then(|()| crate::mpi::shelves_used())
        }
        "rank 1 runs out of memory" => out_of_memory(&comm),
        #[cfg(feature = "mpi")]
        "join twice" => job.join().and_then(|second| {
            drop(comm);
            sums(&second, 100, 1)
        }),
        "local rank" => Ok(comm.local_rank().to_string()),
        "rank 1 leaves" | "rank 1 aborts" | "rank 1 dawdles" if comm.rank() == 1 => {
            match scenario {
                "rank 1 aborts" => comm.abort_handle().abort("enough"),
                "rank 1 dawdles" => std::thread::sleep(std::time::Duration::from_secs(4)),
                _ => {}
            }
            Ok("ok".into())
        }
        "sum" | "other segment" | "rank 1 leaves" | "rank 1 aborts" | "rank 1 dawdles" => sums(&comm, 100, 1),
        _ => match scenario.strip_prefix("disagree ") {
            Some(how) => failures::disagree(&comm, how).map(|()| "ok".into()),
            None => Err(Error::other(format!("there is no scenario {scenario:?}"))),
        },
    }
}

#[test]
#[ignore = "other tests start it, as one rank of a job"]
fn rank_main() {
    let outcome = run(&std::env::var("RINGFOLD_TEST_SCENARIO").expect("only other tests start this one"));
    report(&outcome.unwrap_or_else(|error| error.to_string()));
    // mpirun would end the other ranks before they report, as this one does not finalize after a failure.
    if std::env::var_os("OMPI_COMM_WORLD_RANK").is_some() {
        std::thread::sleep(std::time::Duration::from_millis(500));
    }
}

#[test]
fn an_unknown_scenario_is_not_ok() {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    expect_all([&mut Process::spawn(&mut command, "summ")], "there is no scenario");
}
