//! Devices and jobs for the tests.

use std::{sync::OnceLock, time::Duration};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use ringfold::{AdapterClass, Communicator, Gpu, GpuBuilder, Job, Result, oracle::table::Column, wgpu};

/// Fails unless `$result` is an error that matches the pattern.
macro_rules! assert_error {
    ($result:expr, $($pattern:tt)+) => {
        match $result.map(drop) {
            Err(error) => assert!(matches!(&error, $($pattern)+), "the wrong error: {error:?}"),
            Ok(()) => panic!("no error from {}", stringify!($result)),
        }
    };
}
pub(crate) use assert_error;

/// With `RINGFOLD_TEST_BASELINE` set, devices have wgpu's default limits and no features.
pub fn builder() -> GpuBuilder {
    let _ = env_logger::builder().is_test(true).try_init();
    if std::env::var_os("RINGFOLD_TEST_BASELINE").is_some() { baseline() } else { Gpu::builder() }
}

/// `usual`, and with `RINGFOLD_TEST_SWEEP` set, as `scripts/check-release` does, also `more`.
pub fn sweep<T>(usual: impl IntoIterator<Item = T>, more: impl IntoIterator<Item = T>) -> Vec<T> {
    let wants_more = std::env::var_os("RINGFOLD_TEST_SWEEP").is_some();
    usual.into_iter().chain(more.into_iter().filter(|_| wants_more)).collect()
}

pub fn baseline() -> GpuBuilder {
    Gpu::builder().features(wgpu::Features::empty()).limits(wgpu::Limits::default())
}

/// A device of the test's own, for tests of faults and counters.
pub fn fresh_gpu() -> Gpu {
    builder().open().unwrap()
}

/// A device that tests share, so that each shader compiles once. There is one for each rank.
pub fn gpu_of(rank: usize) -> &'static Gpu {
    static DEVICES: [OnceLock<Gpu>; 8] = [const { OnceLock::new() }; 8];
    DEVICES[rank].get_or_init(fresh_gpu)
}

pub fn gpu() -> &'static Gpu {
    gpu_of(0)
}

/// Every row of the tuning table: software; a GPU with subgroups; and a GPU with no features, whose
/// bindings are so small that everything spans several.
pub fn every_path() -> [&'static Gpu; 3] {
    static DEVICES: OnceLock<[Gpu; 3]> = OnceLock::new();
    let open = || {
        let small = wgpu::Limits {
            max_storage_buffer_binding_size: 256 << 10,
            max_compute_workgroups_per_dimension: 64,
            ..Default::default()
        };
        [
            builder().class(AdapterClass::Software),
            builder().class(AdapterClass::Hardware),
            baseline().class(AdapterClass::Hardware).limits(small),
        ]
        .map(|builder| builder.open().unwrap())
    };
    DEVICES.get_or_init(open).each_ref()
}

/// A hang fails in two minutes, not five.
pub fn job() -> Job {
    Job::new().timeout(Duration::from_secs(120))
}

/// Sizes at which a few kilobytes take many segments.
pub fn small_job() -> Job {
    job().segment_bytes(512).short_bytes(256)
}

/// Sizes at which a few hundred kilobytes take several segments, each long enough to be read in place.
pub fn long_job() -> Job {
    job().segment_bytes(48 << 10).short_bytes(256)
}

/// Each rank's own outcome, where `run_threads` would give only the first error.
pub fn outcomes<T: Send>(
    job: &Job,
    ranks: usize,
    rank_main: impl Fn(&Communicator) -> Result<T> + Sync,
) -> Vec<Result<T>> {
    job.run_threads(ranks, |comm| Ok(rank_main(comm))).unwrap()
}

/// This rank's part of `rows` rows. Later ranks have more, and with 4 or more ranks, rank 1 has none.
pub fn uneven(rows: usize, comm: &Communicator) -> std::ops::Range<usize> {
    let start =
        |rank: usize| rows * (rank + usize::from(rank == 1 && comm.size() >= 4)).pow(2) / comm.size().pow(2);
    start(comm.rank())..start(comm.rank() + 1)
}

/// Any features of a made-up table.
pub fn any_columns() -> impl Strategy<Value = Vec<Column>> {
    prop::collection::vec(prop::sample::select(&Column::ALL[..]), 1..8)
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 50,
        ..Config::default()
    }
}

pub fn raw_buffer(gpu: &Gpu, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
    gpu.device().create_buffer(&wgpu::BufferDescriptor {
        label: None,
        size,
        usage,
        mapped_at_creation: false,
    })
}
