//! The path that data takes through a discrete GPU, on a driver that is made to look like one.

use std::sync::atomic::Ordering::SeqCst;

use ringfold::{AdapterClass, Communicator, ReduceOp, Result, wgpu};

use crate::{
    collectives::every_shape,
    loaders::{Loader, counter},
    processes::*,
    support::*,
    tables::{TABLES, checked_bits},
};

/// The scenario `discrete calls`. Rank 0 folds on its device, and the others on the host.
pub fn calls(comm: &Communicator) -> Result<String> {
    assert_eq!(gpu().device().adapter_info().device_type, wgpu::DeviceType::DiscreteGpu);
    every_shape(comm, Some(gpu()), comm.rank() > 0, 300_001).map(|()| "ok".into())
}

/// The scenario `discrete submissions`: those that the driver sees in each call, and its readbacks.
pub fn submissions(comm: &Communicator) -> Result<String> {
    let (gpu, ranks) = (gpu(), comm.size() as i64);
    let counter = counter(c"submissions");
    let mut counts = Vec::new();
    for (bytes, host_fold) in [(400 << 10, false), (32 << 20, false), (32 << 20, true)] {
        let values = (0..bytes / 8).map(|index: i64| index * 7 - 1_000_000);
        let mut data = gpu.upload(&values.clone().collect::<Vec<_>>())?;
        let device = comm.device(gpu).fold_on_host(host_fold);
        device.all_reduce(&mut data, ReduceOp::Sum).and_then(|()| device.synchronize())?;
        let before = (counter.load(SeqCst), gpu.stats().readbacks);
        device.all_reduce(&mut data, ReduceOp::Sum)?;
        counts.push((counter.load(SeqCst) - before.0, gpu.stats().readbacks - before.1));
        assert!(data.to_vec()?.into_iter().eq(values.map(|value| value * ranks * ranks)));
    }
    Ok(format!("{counts:?}"))
}

#[test]
fn every_call_is_right_and_takes_few_submissions() {
    let loader = Loader::build("discrete");
    let variables = [("LD_LIBRARY_PATH", loader.library_path.as_str())];
    expect_all(&mut Process::job("discrete calls", &loopback(), 3, &variables), "ok");
    for variables in [&variables[..], &[variables[0], SOCKETS_ALONE]] {
        expect_all(
            &mut Process::job("discrete submissions", &loopback(), 2, variables),
            "[(2, 1), (24, 16), (32, 16)]",
        );
    }
    expect_all(
        &mut Process::job("discrete submissions", &loopback(), 4, &variables),
        "[(3, 1), (28, 16), (32, 16)]",
    );
}

/// The scenario `discrete tables`.
pub fn tables() -> Result<String> {
    assert_eq!(gpu().class(), AdapterClass::Hardware);
    Ok(format!("{:?}", TABLES.map(|name| checked_bits(name, gpu_of))))
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn every_table_reaches_xgboosts_losses_with_the_same_bits() {
    let here = TABLES.map(|name| checked_bits(name, |_| gpu()));
    assert_eq!(Loader::build("discrete").outcome("discrete tables", &[]), format!("{here:?}"));
}

#[test]
#[ignore = "needs RINGFOLD_TEST_OTHER_DRIVER to name a second driver; .ci/run runs it"]
fn another_driver_trains_28_features_with_the_same_bits() {
    let driver = std::env::var("RINGFOLD_TEST_OTHER_DRIVER").unwrap();
    let there =
        Process::spawn(this_binary().env("VK_ICD_FILENAMES", driver), "wide table").outcome().unwrap();
    assert_eq!(there, checked_bits("flights-wide", |_| gpu()).to_string());
}
