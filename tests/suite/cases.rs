//! The examples' code, on real data, against XGBoost's answers.

use std::path::PathBuf;

use ringfold::{Communicator, Gpu, Result};

use crate::{
    case::Case,
    forest::Forest,
    routing::route,
    support::*,
    tables::{self, Way},
};

const TRAINING: [&str; 4] = ["penguins", "flights-u8", "flights-u16", "flights-missing"];

pub fn read(name: &str) -> Case {
    Case::read(&PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("cases/{name}.safetensors"))).unwrap()
}

#[test]
fn routing_equals_xgboost() {
    for name in TRAINING.into_iter().chain(["flights-sparse", "flights-categorical"]) {
        let case = read(name);
        let forest = Forest::read(&case).unwrap();
        for (ranks, stable) in sweep([(1, false), (3, true)], [(1, true), (2, false), (2, true), (4, false)])
        {
            for routed in job()
                .run_threads(ranks, |comm| route(comm, gpu_of(comm.rank()), &case, &forest, stable))
                .unwrap()
            {
                assert!(routed.leaf == case.tensor::<u16>("leaf", None).unwrap(), "{name}, {ranks} ranks");
                assert_eq!(
                    routed.node_rows,
                    case.tensor::<u64>("node_rows", None).unwrap(),
                    "{name}, {ranks} ranks"
                );
            }
        }
    }
}

/// The model's bytes, and its error.
pub fn train(comm: &Communicator, gpu: &Gpu, case: &Case) -> Result<(Vec<u8>, f64)> {
    tables::train(comm, gpu, case, Way::GivenCuts).map(|trained| (trained.bits, trained.losses[0]))
}

#[test]
fn boosting_matches_xgboost_with_the_same_bits_on_any_ranks() {
    for name in TRAINING {
        let case = read(name);
        let expected: f64 = case.setting("rmse").unwrap().unwrap();
        let run = |ranks| job().run_threads(ranks, |comm| train(comm, gpu_of(comm.rank()), &case)).unwrap();
        let mut results = Vec::from_iter(sweep([1], [1, 2, 3, 4]).into_iter().flat_map(run));
        // The smallest bindings here make a level run in batches.
        results.extend(job().run_threads(3, |comm| train(comm, every_path()[comm.rank()], &case)).unwrap());
        for (bytes, error) in &results {
            assert!((error / expected - 1.0).abs() < 1e-6, "{name}: {error} against {expected}");
            assert!(*bytes == results[0].0, "{name}");
        }
    }
}
