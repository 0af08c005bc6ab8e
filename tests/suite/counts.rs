//! What a round asks of a discrete GPU's driver, counted from outside by a stand-in for the Vulkan loader.

use std::sync::atomic::Ordering::SeqCst;

use ringfold::{
    Communicator, Result,
    grow::{Alone, GrowOptions, GrowPolicy, Objective, Ranks},
    oracle::{mix, scene::Layout, workload},
};

use crate::{loaders::*, processes::*, rounds::Run, support::*};

const COUNTERS: [&std::ffi::CStr; 7] = [
    c"submissions",
    c"readbacks",
    c"command_buffers",
    c"dispatches",
    c"buffers",
    c"bind_groups",
    c"copied_bytes",
];

/// What the driver is asked for in a round, after two like it.
fn count<T>(mut round: impl FnMut() -> Result<T>) -> Result<[u32; 7]> {
    (0..2).try_for_each(|_| round().map(drop))?;
    COUNTERS.iter().for_each(|name| counter(name).store(0, SeqCst));
    round().map(|_| COUNTERS.map(|name| counter(name).load(SeqCst)))
}

fn counted_run<R: Ranks>(ranks: &R, features: usize, classes: usize, options: GrowOptions) -> Result<Run<R>> {
    let scene = workload::scene(5000, features);
    let (objective, labels): (_, Vec<_>) = match classes {
        1 => (Objective::SquaredError, scene.gradients().iter().map(|pair| pair[0]).collect()),
        _ => (
            Objective::Softmax { classes },
            (0..5000).map(|row| (mix(row) % classes as u64) as f32).collect(),
        ),
    };
    Run::new(ranks, gpu(), &scene.upload(gpu(), Layout::Dense, 8)?, objective, &labels, options)
}

/// The scenario `discrete rounds`.
pub fn counts_alone() -> Result<String> {
    let usual = GrowOptions::default;
    let mut run = counted_run(&Alone, 28, 1, usual())?;
    let mut all = vec![count(|| run.record(1))?];
    let mut run = counted_run(&Alone, 28, 10, usual().max_depth(3))?;
    all.push(count(|| run.record(1))?);
    for (features, options) in [
        (100, usual().max_depth(12)),
        (28, usual().max_depth(0).max_leaves(255).policy(GrowPolicy::BestFirst)),
    ] {
        let mut run = counted_run(&Alone, features, 1, options)?;
        all.push(count(|| run.grow())?);
    }
    Ok(format!("{all:?}"))
}

/// The scenario `discrete rounds together`: each rank's readbacks.
pub fn readbacks_together(comm: &Communicator) -> Result<String> {
    let mut run = counted_run(comm, 28, 1, GrowOptions::default())?;
    Ok(count(|| run.grow())?[1].to_string())
}

#[test]
#[ignore = "takes a minute; .ci/run runs it"]
fn a_round_asks_little_of_a_discrete_gpus_driver() {
    let loader = Loader::build("discrete");
    let report = loader.outcome("discrete rounds", &[]);
    let [depth_6, ten_classes, depth_12, best_first]: [[u32; 7]; 4] = serde_json::from_str(&report).unwrap();
    println!("{COUNTERS:?}: {report}");
    // Under one byte is copied for each of the 5,000 rows, beside the tree's 16 KiB.
    assert!(depth_6.iter().zip([2, 1, 12, 36, 0, 0, 20_000]).all(|(&count, most)| count <= most), "{report}");
    assert!(
        ten_classes[1] == 1 && depth_12[1] <= 2 && best_first[1] <= 4 && depth_12[6] < 10_000_000,
        "{report}"
    );
    assert!([ten_classes, depth_12, best_first].iter().all(|counts| counts[4..6] == [0, 0]), "{report}");
    let variables = [("LD_LIBRARY_PATH", loader.library_path.as_str())];
    expect_all(&mut Process::job("discrete rounds together", &loopback(), 2, &variables), "8");
}
