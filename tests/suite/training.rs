//! The booster's training. `python/tests` compares it with a live XGBoost.

use std::ops::{ControlFlow, Range};

use ringfold::{
    Communicator, Error, Gpu, Result,
    boost::{Categories, Dataset, Format, Metric, Model, Objective, Params, Rows, Schema, Trainer},
    grow::{Alone, Ranks},
    oracle::mix,
};

use crate::{cases, support::*};

const FEATURES: usize = 6;

/// Some flights, with the labels of one objective.
struct Flights {
    values: Vec<f32>,
    labels: Vec<f32>,
    weights: Vec<f32>,
}

impl Flights {
    fn new(objective: &str) -> Self {
        let case = cases::read("objectives");
        let [values, labels, weights] =
            ["values", &format!("{objective}/label"), "weight"].map(|name| case.tensor(name, None).unwrap());
        Self { values, labels, weights }
    }

    fn rows(&self, own: Range<usize>) -> Rows<'_> {
        Rows::row_major(&self.values[FEATURES * own.start..FEATURES * own.end], FEATURES)
    }

    fn plain(&self, own: Range<usize>) -> Dataset<'_> {
        Dataset::new(self.rows(own.clone()), &self.labels[own])
    }

    fn weighted(&self, own: Range<usize>) -> Dataset<'_> {
        self.plain(own.clone()).weights(&self.weights[own]).categorical(&[3])
    }

    fn all(&self) -> Range<usize> {
        0..self.labels.len()
    }
}

fn params(text: &str) -> Params {
    Params::parse(text.split_whitespace().map(|pair| pair.split_once('=').unwrap())).unwrap()
}

/// The model, and all the scores.
fn run(trainer: Trainer<'_>, ranks: &impl Ranks, gpu: &Gpu) -> Result<(Model, Vec<f64>)> {
    let mut scores = Vec::new();
    let model = trainer.on_round(|round| {
        scores.extend(round.scores.iter().map(|score| score.value));
        Ok(ControlFlow::Continue(()))
    });
    Ok((model.train(ranks, gpu)?, scores))
}

fn bytes(model: &Model) -> Vec<u8> {
    model.to_bytes(Format::Ubjson)
}

/// Whose labels each run takes, and its parameters.
const RUNS: [(&str, &str); 12] = [
    ("reg:squarederror", "eval_metric=rmse,rmsle,mae,mape num_parallel_tree=2"),
    ("binary:logistic", "objective=binary:logistic eval_metric=logloss,error,error@0.3,auc,aucpr"),
    ("binary:logistic", "objective=reg:logistic scale_pos_weight=2.5 gradient_bits=16"),
    ("multi:softprob", "objective=multi:softprob num_class=3 eval_metric=mlogloss,merror,auc,aucpr"),
    ("multi:softprob", "objective=multi:softmax num_class=4 grow_policy=lossguide max_leaves=5"),
    ("count:poisson", "objective=count:poisson"),
    ("reg:gamma", "objective=reg:gamma eval_metric=gamma-deviance,poisson-nloglik"),
    ("reg:tweedie", "objective=reg:tweedie"),
    ("reg:gamma", "objective=reg:pseudohubererror"),
    ("reg:gamma", "objective=reg:absoluteerror"),
    ("reg:gamma", "objective=reg:quantileerror quantile_alpha=0.9 num_parallel_tree=2"),
    ("reg:gamma", "objective=reg:quantileerror quantile_alpha=0.1,0.5"),
];

const SAMPLED: &str = "rounds=4 max_depth=3 max_bin=40 subsample=0.7 colsample_bynode=0.8 seed=9";

/// Every objective's model and scores. Ranks share the first 500 rows for training, and the others for validation.
pub fn every_objective(comm: &Communicator, gpu: &Gpu) -> Result<Vec<(Vec<u8>, Vec<u64>)>> {
    let one = |(labels, text)| {
        let (flights, params) = (Flights::new(labels), params(&format!("{text} {SAMPLED}")));
        let own = uneven(flights.labels.len() - 500, comm);
        let (data, valid) =
            (flights.weighted(uneven(500, comm)), flights.plain(500 + own.start..500 + own.end));
        let (model, scores) =
            run(Trainer::new(&params, &data).validate("a", &data).validate("b", &valid), comm, gpu)?;
        Ok((bytes(&model), scores.into_iter().map(f64::to_bits).collect()))
    };
    RUNS.into_iter().map(one).collect()
}

#[test]
fn every_objective_and_metric_has_the_same_bits_on_any_ranks() -> Result<()> {
    let alone = job().run_threads(1, |comm| every_objective(comm, gpu()))?.remove(0);
    for found in job().run_threads(4, |comm| every_objective(comm, every_path()[comm.rank() % 3]))? {
        for ((own, expected), run) in found.iter().zip(&alone).zip(RUNS) {
            assert!(own == expected, "{run:?}");
        }
    }
    Ok(())
}

#[test]
fn a_saved_model_goes_on_with_the_bits_of_an_unbroken_run() -> Result<()> {
    for (labels, text) in RUNS {
        let (flights, whole) = (Flights::new(labels), params(&format!("{text} {SAMPLED}")));
        let margins = Vec::from_iter(
            (0..500 * whole.num_class.max(whole.quantile_alpha.len() as u32).max(1))
                .map(|at| at as f32 / 2e3),
        );
        let (data, valid) = (flights.weighted(0..500).base_margins(&margins), flights.plain(500..600));
        let train = |params, start: Option<&Model>| {
            run(
                start.into_iter().fold(Trainer::new(params, &data).validate("", &valid), Trainer::resume),
                &Alone,
                gpu(),
            )
        };
        let half = whole.clone().rounds(2);
        let (first, early_scores) = train(&half, None)?;
        let (second, late_scores) = train(&half, Some(&Model::from_bytes(&first.to_bytes(Format::Json))?))?;
        let (expected, scores) = train(&whole, None)?;
        assert!(bytes(&second) == bytes(&expected), "{text}");
        assert_eq!(format!("{:?}", [early_scores, late_scores].concat()), format!("{scores:?}"), "{text}");
    }
    Ok(())
}

#[test]
fn refitted_leaves_follow_xgboost() -> Result<()> {
    let case = cases::read("refitted");
    let flights = Flights { labels: case.tensor("label", None)?, ..Flights::new("reg:gamma") };
    for (name, text) in [
        ("median", "objective=reg:absoluteerror"),
        ("quantile", "objective=reg:quantileerror quantile_alpha=0.75"),
        ("quantiles", "objective=reg:quantileerror quantile_alpha=0.125,0.875"),
    ] {
        let plain = flights.plain(flights.all());
        for (kind, data) in [("plain", plain.clone()), ("weighted", plain.weights(&flights.weights))] {
            let params = params(&format!("{text} rounds=4 max_depth=3 max_bin=1000 min_child_weight=20"));
            let (model, losses) = run(Trainer::new(&params, &data).validate("", &data), &Alone, gpu())?;
            let margins = model.scorer().margins(flights.rows(flights.all()))?;
            for (what, found) in
                [("margin", margins), ("loss", losses.iter().map(|&loss| loss as f32).collect())]
            {
                let expected = case.tensor::<f32>(&format!("{name}/{kind}/{what}"), Some(found.len()))?;
                let worst = found
                    .iter()
                    .zip(expected)
                    .map(|(own, other)| (own / other - 1.0).abs())
                    .fold(0.0, f32::max);
                assert!(worst < 1e-5, "{name}, {kind}, {what}: {worst}");
            }
        }
    }
    Ok(())
}

#[test]
fn the_area_is_the_share_of_pairs_in_order() -> Result<()> {
    let mut flights = Flights::new("binary:logistic");
    flights.labels.iter_mut().step_by(7).for_each(|label| *label = 0.25);
    let params = params("objective=binary:logistic eval_metric=auc rounds=1 max_depth=3");
    let (model, areas) = job()
        .run_threads(3, |comm| {
            let data = flights.weighted(uneven(flights.labels.len(), comm));
            run(Trainer::new(&params, &data).validate("", &data), comm, gpu())
        })?
        .remove(0);
    let chances = model.predict(flights.rows(flights.all()))?;
    let (mut in_order, mut all) = (0.0, 0.0);
    for (one, other) in flights.all().flat_map(|one| flights.all().map(move |other| (one, other))) {
        let factors =
            [flights.weights[one], flights.labels[one], flights.weights[other], 1.0 - flights.labels[other]];
        let weight: f64 = factors.into_iter().map(f64::from).product();
        in_order += weight * f64::from(chances[one].total_cmp(&chances[other]) as i8 + 1) / 2.0;
        all += weight;
    }
    assert!((areas[0] - in_order / all).abs() < 1e-10, "{areas:?} against {}", in_order / all);
    Ok(())
}

#[test]
fn early_stopping_keeps_the_best_round_also_across_a_checkpoint() -> Result<()> {
    let flights = Flights::new("binary:logistic");
    let (data, valid) = (flights.weighted(0..400), flights.plain(400..650));
    for metric in [Metric::Logloss, Metric::Auc] {
        let params = params("objective=binary:logistic early_stopping_rounds=5 max_depth=2")
            .eval_metric(vec![Metric::Error, metric]);
        let trainer = || Trainer::new(&params, &data).validate("training", &data).validate("valid", &valid);
        let mut checkpoints = Vec::new();
        let model = trainer().on_round(|round| {
            checkpoints.push((
                round.model.clone(),
                round.scores[3].value * if metric == Metric::Auc { -1.0 } else { 1.0 },
            ));
            Ok(ControlFlow::Continue(()))
        });
        let model = model.train(&Alone, gpu())?;
        let best =
            (0..checkpoints.len()).min_by(|&a, &b| checkpoints[a].1.total_cmp(&checkpoints[b].1)).unwrap();
        assert_eq!((model.rounds(), checkpoints.len()), (best + 1, best + 6));
        assert_eq!(model.attribute("best_iteration"), Some(&*best.to_string()));
        let (resumed, scores) = run(trainer().resume(&checkpoints[best + 3].0), &Alone, gpu())?;
        assert!(bytes(&resumed) == bytes(&model) && scores.len() == 2 * 4);
        let (resumed, _) = run(trainer().resume(&checkpoints[best + 5].0), &Alone, gpu())?;
        assert!(bytes(&resumed) == bytes(&model));
    }
    Ok(())
}

#[test]
fn one_ranks_callback_ends_the_run_on_all() {
    let flights = Flights::new("reg:gamma");
    for fails in [false, true] {
        let found = outcomes(&job(), 2, |comm| {
            let (params, data) = (Params::default(), flights.plain(uneven(600, comm)));
            let trainer =
                Trainer::new(&params, &data).on_round(|round| match (comm.rank(), round.index, fails) {
                    (1, 2, false) => Ok(ControlFlow::Break(())),
                    (1, 2, true) => Err(Error::other("mine")),
                    _ => Ok(ControlFlow::Continue(())),
                });
            trainer.train(comm, gpu()).map(|model| model.rounds())
        });
        let expected =
            if fails { "[Err(rank 1 refused the call: mine), Err(mine)]" } else { "[Ok(3), Ok(3)]" };
        assert_eq!(format!("{found:?}"), expected);
    }
}

#[test]
fn a_callers_objectives_and_metrics_act_as_the_built_in_ones() -> Result<()> {
    let flights = Flights::new("reg:gamma");
    let params = params(&format!("{SAMPLED} base_score=2 eval_metric=mae"));
    job().run_threads(2, |comm| {
        let data = flights.weighted(uneven(600, comm));
        let trainer = || Trainer::new(&params, &data).validate("", &data);
        let (expected, scores) = run(trainer(), comm, gpu())?;
        let in_wgsl = trainer().wgsl_objective(
            "fn pair(m: f32, label: f32) -> vec2<f32> { return vec2(exact_subtract(m, label), 1.0); }",
        );
        assert!(bytes(&in_wgsl.train(comm, gpu())?) == bytes(&expected));
        let on_host = trainer().host_objective(|margins, labels, weights, pairs| {
            for (row, weight) in weights.unwrap().iter().enumerate() {
                pairs[row] = [(margins[row] - labels[row]) * weight, *weight];
            }
            Ok(())
        });
        let on_host = on_host.host_metric("own", false, |predictions, labels, weights| {
            let errors =
                (0..600).map(|row| f64::from((predictions[row] - labels[row]).abs() * weights.unwrap()[row]));
            Ok(errors.sum::<f64>() / weights.unwrap().iter().copied().map(f64::from).sum::<f64>())
        });
        let (model, both) = run(on_host, comm, gpu())?;
        assert!(bytes(&model) == bytes(&expected));
        assert!(
            both.chunks(2).zip(scores).all(|(own, mae)| own[0] == mae && (own[1] / mae - 1.0).abs() < 1e-12)
        );
        Ok(())
    })?;
    Ok(())
}

#[test]
fn ranks_with_rows_from_all_over_the_job_sample_as_one_does() -> Result<()> {
    // On the last device these are several pages.
    let values = Vec::from_iter((0..70_000).map(|row| (mix(row) % 1000) as f32));
    for text in ["subsample=0.5", "gradient_bits=16"] {
        let params = params(text).rounds(2).max_depth(3);
        let whole = Dataset::new(Rows::row_major(&values, 1), &values);
        let expected = bytes(&Trainer::new(&params, &whole).train(&Alone, gpu())?);
        job().run_threads(2, |comm| {
            let runs = [[40_000..70_000, 7..7, 0..3, 100..30_001], [30_001..40_000, 3..50, 50..99, 99..100]];
            let runs = &runs[comm.rank()];
            let own: Vec<_> = runs.iter().cloned().flatten().map(|row| values[row as usize]).collect();
            let data = Dataset::new(Rows::row_major(&own, 1), &own);
            let train = |data| Trainer::new(&params, &data).train(comm, every_path()[2 - comm.rank()]);
            assert!(bytes(&train(data.clone().row_indices(runs))?) == expected);
            assert!(bytes(&train(data.clone())?) != expected);
            assert!(train(data.row_indices(&runs[1..])).unwrap_err().to_string().contains("row indices"));
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_metric_of_your_own_gets_rows_in_the_jobs_order() -> Result<()> {
    let values = Vec::from_iter((0..90).map(|row| (mix(row) % 3) as f32));
    let params = params("objective=multi:softprob num_class=3").rounds(1);
    let seen = |comm: &Communicator, runs: &[std::ops::Range<u64>]| {
        let rows = || runs.iter().cloned().flatten();
        let own = Vec::from_iter(rows().map(|row| values[row as usize]));
        let weights = Vec::from_iter(rows().map(|row| row as f32));
        let data = Dataset::new(Rows::row_major(&own, 1), &own);
        let (valid, mut seen) = (data.clone().weights(&weights).row_indices(runs), Vec::new());
        let trainer = Trainer::new(&params, &data).validate("", &valid);
        let trainer = trainer.host_metric("own", false, |predictions, labels, weights| {
            seen.extend([predictions, labels, weights.unwrap()].map(<[f32]>::to_vec));
            Ok(0.0)
        });
        trainer.train(comm, gpu())?;
        let short = valid.clone().row_indices(&runs[1..]);
        let refused = Trainer::new(&params, &data).validate("", &short).train(comm, gpu());
        assert!(refused.unwrap_err().to_string().contains("row indices"));
        Ok(seen)
    };
    let expected = job().run_threads(1, |comm| seen(comm, &[0..1, 1..90]))?.remove(0);
    assert!(expected[1] == values && expected[2].is_sorted());
    let runs = [[60..90, 7..7, 0..3], [30..60, 3..29, 29..30]];
    assert_eq!(job().run_threads(2, |comm| seen(comm, &runs[comm.rank()]))?, [expected, vec![]]);
    Ok(())
}

#[test]
fn bad_data_on_one_rank_is_named_on_all() {
    let values = [0.0f32, 1.0, 2.0];
    let good = Dataset::new(Rows::row_major(&values, 1), &[0.0, 1.0, 0.0]);
    let labelled = |labels| Dataset::new(Rows::row_major(&values, 1), labels);
    let named = |names: &[&str]| {
        let categories = Categories::Strings(names.iter().map(|&name| name.into()).collect());
        good.clone().schema(Schema { names: Vec::new(), categorical: [(0, categories)].into() })
    };
    let cases = [
        (
            good.clone(),
            labelled(&[0.0, f32::NAN, 1.0]),
            "row 1 has the label NaN, which must be from 0 to 1 (this rank's rows start at the job's row 3)",
        ),
        (good.clone(), labelled(&[0.0, 1.0, 2.0]), "row 2 has the label 2"),
        (good.clone(), labelled(&[0.0, 1.0]), "the list of labels has 2 elements, and needs 3"),
        (
            good.clone().weights(&[1.0; 3]),
            good.clone().weights(&[1.0, 1.0, -0.5]),
            "row 2 has the weight -0.5",
        ),
        (good.clone().weights(&[1.0; 3]), good.clone().weights(&[1.0]), "the list of weights has 1 elements"),
        (good.clone().weights(&[0.0; 3]), good.clone().weights(&[0.0; 3]), "all their weights are zero"),
        (
            good.clone().base_margins(&[0.0; 3]),
            good.clone().base_margins(&[0.0, f32::NAN, 0.0]),
            "row 1 has the base margin NaN",
        ),
        (good.clone(), good.clone().weights(&[1.0; 3]), "disagree on which sets have weights"),
        (good.clone(), good.clone().categorical(&[0]), "disagree on the schema"),
        (named(&["a", "b"]), named(&["a", "b"]), "feature 0 has the code 2, and only 2 categories"),
        (named(&["a", "b", "a"]), named(&["a", "b", "a"]), "has the category \"a\" twice"),
    ];
    let params = Params::default().objective(Objective::Logistic).rounds(1);
    job().run_threads(2, |comm| {
        for (first, second, expected) in &cases {
            let error = Trainer::new(&params, [first, second][comm.rank()]).train(comm, gpu()).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
        let other = params.clone().max_bin(9 + comm.rank() as u32);
        assert_error!(Trainer::new(&other, &good).train(comm, gpu()), Error::ModelMismatch { what, .. } if what == "max_bin");
        let one_class = labelled(&[1.0; 3]);
        let by_area = params.clone().eval_metric(vec![Metric::Auc]).early_stopping_rounds(2);
        let error = Trainer::new(&by_area, &good).validate("ones", &one_class).train(comm, gpu()).unwrap_err();
        assert!(error.to_string().contains("which is NaN"), "{error}");
        Trainer::new(&params, &good).train(comm, gpu())
    }).unwrap();
}

#[test]
fn a_model_goes_on_only_with_rows_that_mean_the_same() -> Result<()> {
    let (values, params) = ([0.0f32, 1.0, 1.0, 0.0], Params::default().rounds(1));
    let data = |names: [&str; 2], categories: &[&str]| {
        let categories = Categories::Strings(categories.iter().map(|&name| name.into()).collect());
        let schema = Schema { names: names.map(String::from).into(), categorical: [(1, categories)].into() };
        Dataset::new(Rows::row_major(&values, 2), &[0.0, 1.0]).schema(schema)
    };
    let usual = data(["x", "y"], &["a", "b"]);
    let model = Trainer::new(&params, &usual).train(&Alone, gpu())?;
    let resume = |params, data| Trainer::new(&params, &data).resume(&model).train(&Alone, gpu());
    for (params, data, expected) in [
        (params.clone(), data(["y", "x"], &["a", "b"]), "feature 0 is \"y\" in the training set"),
        (params.clone(), data(["x", "y"], &["b", "a"]), "other codes"),
        (params.clone(), usual.clone().categorical(&[0]), "numeric in the model"),
        (params.clone().objective(Objective::Logistic), usual.clone(), "another meaning"),
        (params.clone(), Dataset::new(Rows::row_major(&values, 1), &values), "has 2 features"),
    ] {
        let error = resume(params, data).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    let more = resume(params.clone(), data(["x", "y"], &["a", "b", "c"]))?;
    assert_eq!(more.schema().categorical[&1], Categories::Strings(["a", "b", "c"].map(String::from).into()));
    Ok(())
}

/// The scenario `discrete too large`, on a device with little memory.
#[cfg(target_os = "linux")]
pub fn too_large() -> Result<String> {
    let values = vec![0.0f32; 3_000_000];
    let params = params("objective=multi:softprob num_class=10 rounds=1");
    let train = |rows: usize| {
        let data = Dataset::new(Rows::row_major(&values[..rows], 1), &values[..rows]);
        Trainer::new(&params, &data).train(&Alone, gpu())
    };
    let error = train(values.len()).unwrap_err();
    train(1000).map(|_| error.to_string())
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs a C compiler; .ci/run runs it"]
fn data_that_does_not_fit_gets_the_size_that_is_needed() {
    let report =
        crate::loaders::Loader::build("discrete").outcome("discrete too large", &[("LARGEST_MIB", "200")]);
    assert!(report.contains("these 3000000 rows needs about 697 MiB"), "{report}");
}

#[test]
fn settings_that_would_give_a_useless_model_are_refused() -> Result<()> {
    let data = Dataset::new(Rows::row_major(&[1.0, 2.0, 3.0, 4.0], 1), &[0.0, 1.0, 1.0, 0.0]);
    let quantile = |alpha| {
        params(&format!("objective=reg:quantileerror quantile_alpha={alpha} nthread=4 tree_method=hist"))
    };
    let (low, high) = (Trainer::new(&quantile(0.1).rounds(1), &data).train(&Alone, gpu())?, quantile(0.9));
    let [infinite, scaled, monotone] =
        ["eval_metric=mape early_stopping_rounds=5", "scale_pos_weight=5", "monotone_constraints=1,0"]
            .map(params);
    for (trainer, expected) in [
        (Trainer::new(&high, &data).resume(&low), "the quantiles [0.1], and this training has [0.9]"),
        (Trainer::new(&infinite, &data).validate("own", &data), "mape of \"own\", which is inf"),
        (
            Trainer::new(&scaled, &data).host_objective(|_, _, _, _| Ok(())),
            "no effect on an objective of your own",
        ),
        (Trainer::new(&monotone, &data), "2 monotone_constraints, and only 1 features"),
    ] {
        assert_error!(trainer.train(&Alone, gpu()), error if error.to_string().contains(expected));
    }
    Ok(())
}
