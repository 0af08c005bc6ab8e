//! What a rank does when a test starts this binary as a process of a job.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use ringfold::{
    Communicator, ElementType, Error, ReduceOp, Result,
    oracle::numbers::{self, with_element},
};

use crate::{
    cases, collectives, failures,
    processes::{Process, expect_all, report, this_binary},
    stalls,
    support::*,
    tables,
};

/// What the scenario `known payload` sends, many times over.
pub const PAYLOAD: &[u8; 16] = b"attack at dawn. ";

/// Scenarios in which rank 1 gives up, and what the others hear.
pub const DEPARTURES: [(&str, &str); 5] = [
    ("departs after binning", "rank 1 failed: row 0 has -1 in the categorical feature 0"),
    ("departs after prediction", "rank 1 failed: the rows have 2 features"),
    ("departs with a call pending", "rank 1 failed: row 0 has -1 in the categorical feature 0"),
    ("departs after an error that it dealt with", "rank 1 left the job"),
    ("departs in a panic that a clone outlives", "rank 1 failed: it panicked"),
];

fn departs(how: &str) -> Result<String> {
    use ringfold::tree::{BinMatrix, Cuts, Floats, Forest, Predictor};
    let bin =
        || BinMatrix::from_floats(gpu(), &Cuts::new(&[0, 1], &[0.0], &[0])?, Floats::row_major(&[-1.0], 1));
    if how == "with a call pending" {
        let comm = ringfold::join_shared()?;
        let _pending = (comm.rank() == 1).then(|| comm.start_recv([0u8], 0));
        (comm.rank() == 1).then(bin).transpose()?;
        return comm.barrier().map(|()| "ok".into());
    }
    let comm = ringfold::join()?;
    let _ = bin();
    comm.barrier()?;
    match how {
        _ if comm.rank() != 1 => comm.barrier()?,
        "after binning" => _ = bin()?,
        "after prediction" => {
            _ = Predictor::new(gpu(), &Forest::new(1, &[0.0])?).margins(Floats::row_major(&[0.0; 2], 2))?
        }
        "in a panic that a clone outlives" => {
            let clone = std::panic::AssertUnwindSafe(comm.clone());
            std::panic::catch_unwind(move || std::panic::resume_unwind(Box::new({ clone }.rank())))
                .unwrap_err();
            return idle();
        }
        _ => {}
    }
    Ok("ok".into())
}

fn known_payload(comm: &Communicator) -> Result<String> {
    // Short messages, and long ones.
    for (copies, root) in [(1, 0), (1, 1), (50_000, 0), (50_000, 1)] {
        let mut bytes = if comm.rank() == root { PAYLOAD.repeat(copies) } else { vec![0; 16 * copies] };
        comm.broadcast(&mut bytes, root)?;
        if bytes != PAYLOAD.repeat(copies) {
            return Ok("wrong data".into());
        }
    }
    comm.barrier().map(|()| "ok".into())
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
    crate::training::every_objective(comm, gpu())?.hash(&mut hasher);
    Ok(on_this_adapter(&hasher))
}

fn on_this_adapter(hasher: &DefaultHasher) -> String {
    let adapter = gpu().device().adapter_info();
    format!("{:x} on {} ({})", hasher.finish(), adapter.name, adapter.backend)
}

/// A hash of a trained forest and its margins.
fn trees(comm: &Communicator) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    tables::train(comm, gpu(), &tables::read("flights-categories"), tables::Way::Sampled)?
        .bits
        .hash(&mut hasher);
    Ok(format!("trees {}", on_this_adapter(&hasher)))
}

/// Rank 1 has a limit on its address space, and fills it before a gather that needs room.
fn out_of_memory(comm: &Communicator) -> Result<String> {
    const BYTES: usize = 200 << 20;
    let (own, mut all) = (gpu().zeros::<u8>(if comm.rank() == 0 { BYTES } else { 0 })?, gpu().zeros(0)?);
    let attempts = if comm.rank() == 1 { 100 } else { 0 };
    let _hoard: Vec<_> = (0..attempts).map_while(|_| gpu().zeros::<u8>(BYTES).ok()).collect();
    comm.device(gpu()).all_gather_v(&own, &mut all).map(|_| "ok".into())
}

/// Rank 0 is 200 ms late to leave one job in `period`.
fn many_jobs(period: u64) -> Result<String> {
    for index in 0..200 {
        let comm = ringfold::join()?;
        sums(&comm, 10, 1)?;
        if comm.rank() == 0 {
            std::thread::sleep(Duration::from_millis(if index % period == 0 { 200 } else { index % 4 }));
        }
    }
    Ok("ok".into())
}

fn without_rank_0(comm: &Communicator, work: impl Fn(&Communicator) -> Result<String>) -> Result<String> {
    let rest = comm.split(usize::from(comm.rank() > 0), 0)?;
    if comm.rank() == 0 { Ok("ok".into()) } else { work(&rest) }
}

fn idle() -> Result<String> {
    std::thread::sleep(Duration::from_secs(60));
    Ok("idle".into())
}

fn run(scenario: &str) -> Result<String> {
    let job = match scenario {
        "suite" | "bits" => small_job(),
        "long segments" | "discrete calls" => long_job(),
        "long segments, nothing shared" => long_job().shared_memory(false),
        "random programs of processes" => return crate::programs::in_a_process(),
        #[cfg(target_os = "linux")]
        "1,000 threads" => return crate::scaling::a_thousand_threads(),
        _ if scenario.starts_with("disagree") => small_job(),
        "long messages" => ringfold::Job::new().segment_bytes(2 << 20).short_bytes(8 << 20),
        "other segment" => ringfold::Job::new().segment_bytes(4096),
        #[cfg(feature = "mpi")]
        "adopt" => return crate::mpi::beside_mpis_own(),
        #[cfg(feature = "mpi")]
        "random programs" => return crate::mpi::random_programs(),
        #[cfg(feature = "mpi")]
        "random shared programs" => return crate::mpi::random_shared_programs(),
        "shared sum" => {
            let comm = ringfold::join_shared()?;
            return Ok(comm.start_all_reduce([comm.rank() as u32 + 1], ReduceOp::Sum).wait()?[0].to_string());
        }
        "scattered" => stalls::impatient(std::env::var("OMPI_COMM_WORLD_RANK").unwrap().parse().unwrap()),
        "200 jobs, some late" => return many_jobs(25),
        "200 jobs, all late" => return many_jobs(1),
        "wait" => return gpu().synchronize().map(|()| "ok".into()),
        "wide table" => return Ok(tables::checked_bits("flights-wide", gpu_of).to_string()),
        #[cfg(target_os = "linux")]
        "drop each" => return crate::dropped::drop_each(),
        #[cfg(target_os = "linux")]
        "discrete tables" => return crate::discrete::tables(),
        #[cfg(target_os = "linux")]
        "discrete too large" => return crate::training::too_large(),
        #[cfg(target_os = "linux")]
        "discrete rounds" => return crate::counts::counts_alone(),
        #[cfg(target_os = "linux")]
        "long predictions" => return crate::watchdog::on_a_discrete_gpu::long_predictions(),
        #[cfg(target_os = "linux")]
        "many arrays" => return crate::watchdog::on_a_discrete_gpu::many_arrays(),
        #[cfg(target_os = "linux")]
        "open and close" => return crate::opening::open_and_close(),
        _ if scenario.starts_with("departs") => return departs(&scenario["departs ".len()..]),
        #[cfg(target_os = "linux")]
        "sum as another user" => {
            // SAFETY: it takes only a number.
            assert_eq!(unsafe { libc::setuid(65_534) }, 0);
            ringfold::Job::new()
        }
        #[cfg(target_os = "linux")]
        "tap" => return crate::networks::tap(),
        _ => ringfold::Job::new(),
    };
    let comm = job.join()?;
    report("joined");
    match scenario {
        "suite" => collectives::on_any_transport(&comm, gpu()).map(|()| "ok".into()),
        "long segments" | "long segments, nothing shared" => {
            collectives::with_long_segments(&comm, gpu()).map(|()| "ok".into())
        }
        "bits" => bits(&comm),
        "known payload" => known_payload(&comm),
        "many sums" => sums(&comm, 1 << 17, 100_000),
        "some sums" => sums(&comm, 1 << 14, 300),
        "one long sum" => sums(&comm, 1 << 18, 1),
        #[cfg(target_os = "linux")]
        "count shared links" => sums(&comm, 1 << 18, 1).and_then(|_| crate::shared_memory::count_links()),
        #[cfg(target_os = "linux")]
        "discrete calls" => crate::discrete::calls(&comm),
        #[cfg(target_os = "linux")]
        "discrete rounds together" => crate::counts::readbacks_together(&comm),
        #[cfg(target_os = "linux")]
        "discrete submissions" => crate::discrete::submissions(&comm),
        "trees" => trees(&comm),
        "rank 1 runs out of memory" => out_of_memory(&comm),
        #[cfg(feature = "mpi")]
        "join twice" => job.join().and_then(|second| {
            drop(comm);
            sums(&second, 100, 1)
        }),
        "scattered" => {
            stalls::scattered(&comm, || std::thread::sleep(Duration::from_secs(2))).map(|()| "ok".into())
        }
        "size" => sums(&comm, 100, 1).map(|_| format!("{} ranks", comm.size())),
        "adapter" => Ok(ringfold::Gpu::for_local_rank(comm.local_rank())?.device().adapter_info().name),
        // More than a rank's shared memory holds.
        "long messages" => {
            let own: Vec<_> =
                (0..comm.size() as u64 * 150_000).map(|index| index * 100 + comm.rank() as u64).collect();
            let mut all = vec![0; own.len()];
            for _ in 0..3 {
                comm.all_to_all(&own, &mut all)?;
                let first = comm.rank() as u64 * 150_000;
                assert!(
                    (0..).zip(&all).all(|(at, &value)| value == (first + at % 150_000) * 100 + at / 150_000)
                );
            }
            sums(&comm, 1 << 16, 9)
        }
        "all to all" => {
            let own = vec![1u64; comm.size() << 14];
            comm.all_to_all(&own, &mut own.clone()).map(|()| "ok".into())
        }
        "rank 1 idles" => {
            comm.barrier().and_then(|()| if comm.rank() == 1 { idle() } else { sums(&comm, 1, 1) })
        }
        "sums without rank 0" => without_rank_0(&comm, |rest| sums(rest, 1 << 15, 1_000_000)),
        "waits for rank 6 without rank 0" => without_rank_0(&comm, |_| match comm.rank() {
            6 => idle(),
            // Each waits for one that is further than its neighbours.
            3 => comm.recv(&mut [0u8], 6).map(|()| "ok".into()),
            _ => comm.recv(&mut [0u8], 3).map(|()| "ok".into()),
        }),
        #[cfg(unix)]
        "broadcasts with SIGPIPE" => {
            // SAFETY: it only restores the default, which a C program has.
            unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
            let mut bytes = vec![0u8; 4 << 20];
            (0..100_000).try_for_each(|_| comm.broadcast(&mut bytes, 0)).map(|()| "ok".into())
        }
        "local rank" => Ok(comm.local_rank().to_string()),
        "rank 1 leaves" | "rank 1 aborts" | "rank 1 dawdles" if comm.rank() == 1 => {
            match scenario {
                "rank 1 aborts" => comm.abort_handle().abort("enough"),
                "rank 1 dawdles" => std::thread::sleep(Duration::from_secs(4)),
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
    let _ = env_logger::try_init();
    let outcome = run(&std::env::var("RINGFOLD_TEST_SCENARIO").expect("only other tests start this one"));
    report(&outcome.unwrap_or_else(|error| error.to_string()));
    // mpirun would end the other ranks before they report, as this one does not finalize after a failure.
    if std::env::var_os("OMPI_COMM_WORLD_RANK").is_some() {
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[test]
fn an_unknown_scenario_is_not_ok() {
    expect_all([&mut Process::spawn(&mut this_binary(), "summ")], "there is no scenario");
}
