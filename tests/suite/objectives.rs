//! Objectives and metrics on the device, against XGBoost's.

use ringfold::{
    Communicator, Error, Gpu, Result,
    grow::{Alone, GrowOptions, Grower, Labels, Metric, Objective},
    oracle::mix,
    tree::{BinMatrix, Cuts, Floats, SplitOptions},
};

use crate::{case::Case, cases, support::*};

/// Each objective of `cases/objectives.safetensors`, with its metrics there.
fn objectives() -> [(&'static str, Objective, &'static [Metric]); 7] {
    use Metric::*;
    [
        ("reg:squarederror", Objective::SquaredError, &[Loss, Rmsle, Mae, Mape]),
        ("binary:logistic", Objective::Logistic, &[Loss, Error, Rmse]),
        ("multi:softprob", Objective::Softmax { classes: 3 }, &[Loss, Error]),
        ("count:poisson", Objective::Poisson { max_delta_step: 0.7 }, &[Loss, Mae]),
        ("reg:gamma", Objective::Gamma, &[Loss, Rmse, Rmsle, Mae, Mape]),
        ("reg:tweedie", Objective::Tweedie { variance_power: 1.3 }, &[Loss]),
        ("reg:pseudohubererror", Objective::PseudoHuber { slope: 2.5 }, &[Loss, Mae]),
    ]
}

/// All ranks' margins, row after row, and each round's metrics.
fn train(
    comm: &Communicator,
    gpu: &Gpu,
    case: &Case,
    (name, objective, metrics): (&str, Objective, &[Metric]),
) -> Result<(Vec<f32>, Vec<f64>)> {
    let (values, weights) = (case.tensor::<f32>("values", None)?, case.tensor::<f32>("weight", None)?);
    let (own, classes) = (uneven(weights.len(), comm), objective.classes());
    let floats = Floats::row_major(&values[6 * own.start..6 * own.end], 6);
    let matrix = BinMatrix::from_floats(gpu, &Cuts::quantiles(comm, floats, 1000, &[])?, floats)?;
    let step = if let Objective::Poisson { max_delta_step } = objective { max_delta_step } else { 0.0 };
    let options = GrowOptions::default().max_depth(3).split(SplitOptions::default().max_delta_step(step));
    let mut grower = Grower::new(comm, &matrix, options)?;
    let labels = case.tensor::<f32>(&format!("{name}/label"), None)?;
    let mut labels = Labels::new(gpu, objective, &labels[own.clone()], Some(&weights[own.clone()]))?;
    let (mut margins, mut pairs) =
        (gpu.upload(&vec![0.5; classes * own.len()])?, gpu.zeros(classes * own.len())?);
    for _ in 0..4 {
        gpu.submit(|encoder| labels.record_pairs(encoder, &margins, &mut pairs))?;
        for rows in (0..classes).map(|class| class * own.len()..(class + 1) * own.len()) {
            grower.grow(pairs.view(rows.clone())?, margins.view_mut(rows)?)?;
        }
        gpu.submit(|encoder| {
            metrics.iter().try_for_each(|&metric| labels.record_metric(encoder, metric, &margins))
        })?;
    }
    Ok((gather(comm, &margins.to_vec()?, classes)?, labels.read_metrics(comm)?))
}

/// A hash of every objective's results on one rank, once they are known to be XGBoost's.
fn checked_bits() -> Result<String> {
    let (case, mut all) = (cases::read("objectives"), Vec::new());
    for run in objectives() {
        let (name, classes) = (run.0, run.1.classes());
        let (margins, metrics) =
            job().run_threads(1, |comm| train(comm, gpu(), &case, run.clone()))?.remove(0);
        let theirs = case.tensor::<f32>(&format!("{name}/margin"), Some(margins.len()))?;
        for (index, margin) in margins.iter().enumerate() {
            let theirs = theirs[index % classes * (margins.len() / classes) + index / classes];
            assert!((margin - theirs).abs() < 2e-6, "{name}, margin {index}: {margin} against {theirs}");
        }
        for (index, theirs) in
            case.tensor::<f32>(&format!("{name}/metrics"), Some(metrics.len()))?.into_iter().enumerate()
        {
            assert!(
                (metrics[index] / f64::from(theirs) - 1.0).abs() < 2e-6,
                "{name}, metric {index}: {} against {theirs}",
                metrics[index]
            );
        }
        all.push((margins, metrics));
    }
    let bytes = format!("{all:?}");
    Ok(bytes.bytes().fold(0, |hash, byte| mix(hash ^ u64::from(byte))).to_string())
}

/// Other drivers run this too, so the one hash holds them all to the same bits.
#[test]
fn every_objective_and_metric_is_xgboosts_with_the_same_bits_on_every_driver() -> Result<()> {
    assert_eq!(checked_bits()?, "15111826142346528748");
    Ok(())
}

#[test]
fn margins_and_metrics_do_not_depend_on_the_ranks() -> Result<()> {
    let case = cases::read("objectives");
    for run in objectives() {
        let alone = job().run_threads(1, |comm| train(comm, gpu(), &case, run.clone()))?;
        let together =
            job().run_threads(4, |comm| train(comm, every_path()[comm.rank() % 3], &case, run.clone()))?;
        assert!(together.iter().all(|own| *own == alone[0]), "{}", run.0);
    }
    Ok(())
}

fn pairs_and_metric(
    gpu: &Gpu,
    labels: &mut Labels,
    margins: &[f32],
    metric: Metric,
) -> Result<(Vec<[f32; 2]>, f64)> {
    let (on_device, mut pairs) = (gpu.upload(&[&[9.0], margins].concat())?, gpu.zeros(margins.len() + 1)?);
    gpu.submit(|encoder| {
        labels.record_pairs(encoder, on_device.view(1..)?, pairs.view_mut(1..)?)?;
        labels.record_metric(encoder, metric, on_device.view(1..)?)
    })?;
    Ok((pairs.view(1..)?.to_vec()?, labels.read_metrics(&Alone)?[0]))
}

/// In the smallest bindings, the first takes several runs of rows, and the second several runs of classes.
#[test]
fn softmax_is_right_past_a_binding() -> Result<()> {
    for (rows, classes) in [(30_001, 3), (7, 9000)] {
        let margins: Vec<_> =
            (0..(rows * classes) as u64).map(|index| mix(index) as i16 as f32 / 4000.0).collect();
        let labels: Vec<_> = (0..rows as u64).map(|row| (mix(!row) % classes as u64) as f32).collect();
        let gpu = every_path()[2];
        let (pairs, loss) = pairs_and_metric(
            gpu,
            &mut Labels::new(gpu, Objective::Softmax { classes }, &labels, None)?,
            &margins,
            Metric::Loss,
        )?;
        let mut right_loss = 0.0;
        for (row, &label) in labels.iter().enumerate() {
            let odds = |class: usize| f64::from(margins[class * rows + row]).exp();
            let total: f64 = (0..classes).map(odds).sum();
            right_loss -= (odds(label as usize) / total).ln() / rows as f64;
            for class in 0..classes {
                let (chance, [gradient, hessian]) =
                    (odds(class) / total, pairs[class * rows + row].map(f64::from));
                assert!(
                    (gradient + f64::from(label == class as f32) - chance).abs() < 1e-6,
                    "row {row}, class {class}"
                );
                assert!((hessian - 2.0 * chance * (1.0 - chance)).abs() < 1e-6, "row {row}, class {class}");
            }
        }
        assert!((loss / right_loss - 1.0).abs() < 1e-6, "{loss} against {right_loss}");
    }
    Ok(())
}

#[test]
fn a_metric_loses_no_small_term_beside_large_ones() -> Result<()> {
    // A sum in `f32`, or in any one unit of 64 bits, would drop the thousandths.
    let margins: Vec<f32> = [1e9].into_iter().chain([1.0 / 1024.0; 8191]).collect();
    let mut labels = Labels::new(gpu(), Objective::SquaredError, &[0.0; 8192], None)?;
    assert_eq!(
        pairs_and_metric(gpu(), &mut labels, &margins, Metric::Mae)?.1,
        (1e9 + 8191.0 / 1024.0) / 8192.0
    );
    Ok(())
}

#[test]
fn a_bad_margin_is_never_hidden_and_a_row_of_no_weight_has_no_effect() -> Result<()> {
    for (name, objective, _) in objectives().into_iter().filter(|run| run.1.classes() == 1) {
        let mut labels = Labels::new(gpu(), objective, &[1.0; 2], Some(&[2.0, 0.0]))?;
        let (pairs, loss) = pairs_and_metric(gpu(), &mut labels, &[f32::NAN, 0.0], Metric::Loss)?;
        assert!(pairs[0][0].is_nan() && loss.is_nan(), "{name}");
        let (pairs, loss) = pairs_and_metric(gpu(), &mut labels, &[0.25, f32::NAN], Metric::Loss)?;
        assert!(pairs[1] == [0.0; 2] && loss.is_finite(), "{name}: {pairs:?}, {loss}");
    }
    let mut labels = Labels::new(gpu(), Objective::Softmax { classes: 2 }, &[1.0], None)?;
    assert!(pairs_and_metric(gpu(), &mut labels, &[f32::NAN, 0.0], Metric::Error)?.1.is_nan());
    Ok(())
}

#[test]
fn a_metric_whose_encoder_was_never_submitted_is_an_error() -> Result<()> {
    let mut labels = Labels::new(gpu(), Objective::SquaredError, &[3.0], None)?;
    labels.record_metric(
        &mut gpu().device().create_command_encoder(&Default::default()),
        Metric::Mae,
        &gpu().zeros(1)?,
    )?;
    assert!(labels.read_metrics(&Alone).unwrap_err().to_string().contains("not submitted"));
    assert_eq!(pairs_and_metric(gpu(), &mut labels, &[1.0], Metric::Mae)?.1, 2.0);
    Ok(())
}

#[test]
fn an_objective_in_wgsl_may_call_the_exact_functions() -> Result<()> {
    let source =
        "fn pair(margin: f32, label: f32) -> vec2<f32> { return vec2(exact_exp(margin), exact_log(label)); }";
    let mut labels = Labels::new(gpu(), Objective::Wgsl(source.into()), &[2.0, 1.0], Some(&[1.0, 4.0]))?;
    let found = pairs_and_metric(gpu(), &mut labels, &[1.0, 0.0], Metric::Mae)?;
    assert_eq!(found, (vec![[std::f32::consts::E, std::f32::consts::LN_2], [4.0, 0.0]], 1.0));
    Ok(())
}

#[test]
fn bad_labels_weights_and_settings_are_named() -> Result<()> {
    let bad: [(_, &[f32], Option<&[f32]>, _); 11] = [
        (Objective::SquaredError, &[0.0, f32::NAN], None, "row 1 has the label NaN"),
        (Objective::Logistic, &[-1.0], None, "from 0 to 1"),
        (Objective::Softmax { classes: 3 }, &[0.0, 3.0], None, "from 0 to 2"),
        (Objective::Softmax { classes: 1 }, &[], None, "at least 2"),
        (Objective::Gamma, &[0.0], None, "over 0"),
        (Objective::Poisson { max_delta_step: 0.7 }, &[-1.0], None, "at least 0"),
        (Objective::Tweedie { variance_power: 2.0 }, &[], None, "variance_power is 2"),
        (Objective::PseudoHuber { slope: 0.0 }, &[], None, "slope is 0"),
        (Objective::SquaredError, &[0.0], Some(&[-1.0]), "row 0 has the weight -1"),
        (Objective::SquaredError, &[0.0], Some(&[]), "has 0 elements, and needs 1"),
        (
            Objective::Wgsl("fn pair(margin: f32, label: f32) -> vec2<f32> { return vec2(oops); }".into()),
            &[],
            None,
            "line 1: no definition in scope for identifier: `oops`",
        ),
    ];
    for (objective, labels, weights, message) in bad {
        let error = Labels::new(gpu(), objective, labels, weights).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    let mut labels = Labels::new(gpu(), Objective::Softmax { classes: 2 }, &[1.0], None)?;
    assert_error!(
        pairs_and_metric(gpu(), &mut labels, &[0.0; 2], Metric::Rmse),
        Error::InvalidArgument { .. }
    );
    assert_error!(pairs_and_metric(gpu(), &mut labels, &[0.0], Metric::Loss), Error::LengthMismatch { .. });
    Ok(())
}

/// All ranks' margins, row after row.
fn gather(comm: &Communicator, margins: &[f32], classes: usize) -> Result<Vec<f32>> {
    let (rows, mut all) = (margins.len() / classes, Vec::new());
    let by_row: Vec<_> =
        (0..margins.len()).map(|index| margins[index % classes * rows + index / classes]).collect();
    comm.all_gather_v(&by_row, &mut all).map(|_| all)
}
