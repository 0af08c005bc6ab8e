//! From real floats to a forest, with the `boost` example's code, against XGBoost's answers.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ops::ControlFlow,
};

use ringfold::{
    Communicator, Gpu, Result,
    boost::{self, Format, Model, Params, Trainer},
    grow::{Alone, Labels, Metric, Objective},
    tree::{Batches, Floats, Forest, Node, Predictor, Tree},
};

use crate::{
    case::Case,
    cases,
    settings::params,
    support::*,
    table::{self, Table},
};

pub const TABLES: [&str; 8] = [
    "flights-logistic",
    "flights-categories",
    "flights-monotone",
    "flights-leafwise",
    "flights-deep",
    "flights-csr",
    "flights-wide",
    "penguins-classes",
];

pub fn read(name: &str) -> Case {
    cases::read(&format!("tables/{name}"))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    GivenCuts,
    OwnCuts,
    /// Own cuts, samples of rows and of columns, and only three rounds.
    Sampled,
    /// The given cuts, and gradients of 16 bits.
    Narrow,
}

pub struct Trained {
    model: Model,
    /// The model's file, and every round's losses.
    pub bits: Vec<u8>,
    /// The last round's, in training and in any validation.
    pub losses: Vec<f64>,
}

/// How far the losses in training and in validation may be from XGBoost's.
const ON_XGBOOSTS_CUTS: [f64; 2] = [1e-4, 3e-3];

impl Trained {
    fn assert_losses(&self, name: &str, case: &Case, tolerances: [f64; 2]) {
        for (part, key) in ["loss", "valid_loss"].into_iter().enumerate() {
            let (loss, expected) = (self.losses[part], case.setting::<f64>(key).unwrap().unwrap());
            assert!(
                (loss / expected - 1.0).abs() < tolerances[part],
                "{name}: {key} {loss} against {expected}"
            );
        }
    }
}

pub fn train(comm: &Communicator, gpu: &Gpu, case: &Case, way: Way) -> Result<Trained> {
    let params = match (way, params(case)?) {
        (Way::Sampled, params) => {
            let sampled =
                params.subsample(0.6).colsample_bytree(0.9).colsample_bylevel(0.9).colsample_bynode(0.8);
            sampled.seed(3).rounds(3)
        }
        (Way::Narrow, params) => params.gradient_bits(16),
        (_, params) => params,
    };
    let mut tables = vec![Table::read(case, "")?];
    tables.extend(case.shape("valid_label").map(|_| Table::read(case, "valid_")).transpose()?);
    let sets: Vec<_> = tables.iter().map(|table| table.dataset(uneven(table.labels.len(), comm))).collect();
    let mut trainer =
        sets.iter().fold(Trainer::new(&params, &sets[0]), |trainer, set| trainer.validate("set", set));
    if matches!(way, Way::GivenCuts | Way::Narrow) {
        trainer = trainer.cuts(&table::cuts(case)?);
    }
    let mut losses = Vec::new();
    let trainer = trainer.on_round(|round| {
        losses.extend(round.scores.iter().map(|score| score.value));
        Ok(ControlFlow::Continue(()))
    });
    let model = trainer.train(comm, gpu)?;
    let bits = [&model.to_bytes(Format::Ubjson), bytemuck::cast_slice(&losses)].concat();
    Ok(Trained { model, bits, losses: losses.split_off(losses.len() - sets.len()) })
}

/// A table's objective, and each class's first margin.
pub fn objective(case: &Case, params: &Params) -> Result<(Objective, Vec<f32>)> {
    let objective = match params.objective {
        boost::Objective::Logistic => Objective::Logistic,
        boost::Objective::Softprob => Objective::Softmax { classes: params.num_class as usize },
        _ => Objective::SquaredError,
    };
    let margins = vec![case.setting("base_margin")?.unwrap(); objective.classes()];
    Ok((objective, margins))
}

pub fn train_on(ranks: usize, case: &Case, way: Way) -> Vec<Trained> {
    job().run_threads(ranks, |comm| train(comm, gpu_of(comm.rank() % 2), case, way)).unwrap()
}

#[test]
fn narrow_gradients_keep_the_losses_and_have_the_same_bits_on_any_ranks() {
    for name in TABLES {
        let case = read(name);
        let mut all = train_on(1, &case, Way::Narrow);
        all.extend(
            job().run_threads(3, |comm| train(comm, every_path()[comm.rank()], &case, Way::Narrow)).unwrap(),
        );
        assert!(all.iter().all(|trained| trained.bits == all[0].bits), "{name}");
        let default = &train_on(1, &case, Way::GivenCuts)[0];
        let change = all[0].losses[1] / default.losses[1] - 1.0;
        println!("{name}: the validation loss changes by {:+.4}%", 100.0 * change);
        assert!(change.abs() < 1e-3 && all[0].bits != default.bits, "{name}: {change}");
    }
}

#[test]
fn losses_are_xgboosts() {
    for name in TABLES {
        let case = read(name);
        for (way, tolerances) in [(Way::GivenCuts, ON_XGBOOSTS_CUTS), (Way::OwnCuts, [0.03; 2])] {
            train_on(2, &case, way)[0].assert_losses(name, &case, tolerances);
        }
    }
}

/// A hash of the model, which is the same on 1 rank and on 4, and reaches XGBoost's losses.
pub fn checked_bits(name: &str, gpu_of: impl Fn(usize) -> &'static Gpu + Sync) -> u64 {
    let case = read(name);
    let train_on =
        |ranks| job().run_threads(ranks, |comm| train(comm, gpu_of(comm.rank()), &case, Way::GivenCuts));
    let all: Vec<_> = [1, 4].into_iter().flat_map(|ranks| train_on(ranks).unwrap()).collect();
    all[0].assert_losses(name, &case, ON_XGBOOSTS_CUTS);
    assert!(all.iter().all(|trained| trained.bits == all[0].bits), "{name}");
    BuildHasherDefault::<DefaultHasher>::new().hash_one(&all[0].bits)
}

#[test]
fn samples_have_the_same_bits_on_any_ranks_and_kernel_shapes() {
    for name in TABLES {
        let case = read(name);
        let mut all: Vec<_> =
            sweep([1], [2, 4]).into_iter().flat_map(|ranks| train_on(ranks, &case, Way::Sampled)).collect();
        all.extend(
            job().run_threads(3, |comm| train(comm, every_path()[comm.rank()], &case, Way::Sampled)).unwrap(),
        );
        assert!(all.iter().all(|trained| trained.bits == all[0].bits), "{name}");
    }
}

pub fn xgboosts_forest(case: &Case, features: usize) -> Result<Forest> {
    let words = |name| case.tensor::<u32>(name, None);
    let (left, right) = (case.tensor::<i32>("left", None)?, case.tensor::<i32>("right", None)?);
    let (threshold, default_left) =
        (case.tensor::<f32>("threshold", None)?, case.tensor::<u8>("default_left", None)?);
    let (feature, set_ptrs, sets) =
        (words("feature")?, words("right_category_ptrs")?, words("right_categories")?);
    let node = |node: u32| {
        let node = node as usize;
        let (children, default_left) = ([left[node] as u32, right[node] as u32], default_left[node] != 0);
        match &sets[set_ptrs[node] as usize..set_ptrs[node + 1] as usize] {
            _ if left[node] < 0 => Node::leaf(threshold[node]),
            [] => Node::numeric(feature[node], threshold[node], default_left, children),
            set => Node::categorical(feature[node], set.to_vec(), default_left, children),
        }
    };
    let mut forest = Forest::new(features, &objective(case, &params(case)?)?.1)?;
    for (nodes, class) in words("tree_ptrs")?.windows(2).zip(words("tree_class")?) {
        forest.push(Tree::new((nodes[0]..nodes[1]).map(node).collect()), class as usize)?;
    }
    Ok(forest)
}

#[test]
fn xgboosts_trees_give_its_leaves_and_its_loss() -> Result<()> {
    for name in TABLES {
        let case = read(name);
        let valid = Table::read(&case, "valid_")?;
        let forest = xgboosts_forest(&case, table::cuts(&case)?.features())?;
        let expected: Vec<u32> =
            case.tensor::<u16>("valid_leaf", None)?.into_iter().map(Into::into).collect();
        for gpu in every_path() {
            let mut predictor = Predictor::new(gpu, &forest);
            let mut margins = Vec::new();
            valid.rows(0..valid.labels.len()).for_each(&mut |floats| {
                assert!(predictor.leaves(floats)? == expected, "{name}");
                predictor.margins(floats).map(|own| margins = own)
            })?;
            let mut labels = Labels::new(gpu, objective(&case, &params(&case)?)?.0, &valid.labels, None)?;
            gpu.submit(|encoder| labels.record_metric(encoder, Metric::Loss, &gpu.upload(&margins)?))?;
            let loss = labels.read_metrics(&Alone)?[0];
            assert!(
                (loss / case.setting::<f64>("valid_loss")?.unwrap() - 1.0).abs() < 1e-6,
                "{name}: {loss}"
            );
        }
    }
    Ok(())
}

#[test]
fn a_monotone_model_is_monotone_over_a_grid() -> Result<()> {
    let case = read("flights-monotone");
    let (values, signs) = (case.tensor::<f32>("valid_values", None)?, case.tensor::<i32>("monotone", None)?);
    for way in [Way::GivenCuts, Way::Sampled] {
        let mut predictor = Predictor::new(gpu(), train_on(1, &case, way)[0].model.forest());
        let grid: Vec<_> = [f32::NEG_INFINITY]
            .into_iter()
            .chain((0..500).map(|step| 10.0 * step as f32))
            .chain([f32::INFINITY])
            .collect();
        for (feature, &sign) in signs.iter().enumerate().filter(|(_, sign)| **sign != 0) {
            let vary = |row: &[f32]| {
                grid.iter()
                    .flat_map(|&value| [&row[..feature], &[value], &row[feature + 1..]].concat())
                    .collect::<Vec<_>>()
            };
            let rows: Vec<_> = values.chunks(signs.len()).take(200).flat_map(vary).collect();
            let margins = predictor.margins(Floats::row_major(&rows, signs.len()))?;
            let steps: Vec<_> = margins
                .chunks(grid.len())
                .flat_map(|line| line.windows(2))
                .map(|pair| sign as f32 * (pair[1] - pair[0]))
                .collect();
            assert!(
                steps.iter().all(|&step| step >= 0.0) && steps.iter().any(|&step| step > 0.0),
                "feature {feature}"
            );
        }
    }
    Ok(())
}
