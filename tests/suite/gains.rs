//! Small trees whose right answer can be worked out by hand, or was XGBoost 3.4.1's.

use ringfold::{
    Error, Result,
    grow::{Alone, GrowOptions, Grower},
    oracle::table::{Column, Order, Table},
    tree::{BinMatrix, Condition, Cuts, Floats, SplitOptions, Tree},
};

use crate::support::*;

/// A tree on one feature and its margins, which are the same on 1 rank and on 3 that have each kernel shape.
fn grow(values: &[f32], pairs: &[[f32; 2]], options: &GrowOptions) -> Result<(Tree, Vec<f32>)> {
    let run = |comm: &ringfold::Communicator| {
        let (own, gpu) = (uneven(values.len(), comm), every_path()[comm.rank()]);
        let floats = Floats::row_major(&values[own.clone()], 1);
        let matrix = BinMatrix::from_floats(gpu, &Cuts::quantiles(comm, floats, 255, &[])?, floats)?;
        let (mut margins, mut all) = (gpu.zeros(own.len())?, Vec::new());
        let tree =
            Grower::new(comm, &matrix, options.clone())?.grow(&gpu.upload(&pairs[own])?, &mut margins)?;
        comm.all_gather_v(&margins.to_vec()?, &mut all).map(|_| (tree, all))
    };
    let all = [outcomes(&job(), 1, run), outcomes(&job(), 3, run)].concat();
    assert!(all.iter().all(|outcome| outcome.as_ref().ok() == all[0].as_ref().ok()));
    all[0].clone()
}

fn stump(split: SplitOptions) -> GrowOptions {
    GrowOptions::default().max_depth(1).learning_rate(1.0).split(split)
}

/// The root's threshold, where missing values go, and its gain.
fn root(values: &[f32], labels: &[f32], split: SplitOptions) -> Option<(f32, bool, f32)> {
    let pairs: Vec<_> = labels.iter().map(|label| [-label, 1.0]).collect();
    let branch = grow(values, &pairs, &stump(split)).unwrap().0.nodes[0].branch.clone()?;
    let Condition::Less { threshold, .. } = branch.condition else { panic!() };
    Some((threshold, branch.default_left, branch.gain))
}

fn counting(rows: usize) -> Vec<f32> {
    (0..rows).map(|row| row as f32).collect()
}

#[test]
fn a_step_is_found_on_labels_of_any_size() {
    for level in [0.0, 1e3, 1e4, -1e6, 1e7] {
        let labels: Vec<_> = (0..200).map(|row| level + f32::from(row >= 60)).collect();
        let (threshold, _, gain) = root(&counting(200), &labels, SplitOptions::default().l2(0.0)).unwrap();
        assert!(
            threshold == 60.0 && (gain - 60.0 * 140.0 / 200.0).abs() < 1e-4,
            "{level}: {threshold}, {gain}"
        );
    }
}

#[test]
fn equal_labels_are_never_split() {
    for (rows, label) in [(4, 7.3), (200, 7.3), (999, 12_345.678), (20_001, -7.654_321e8), (777, 3.3e15)] {
        assert_eq!(
            root(&counting(rows), &vec![label; rows], SplitOptions::default().l2(0.0)),
            None,
            "{label}"
        );
    }
}

#[test]
fn a_limit_that_never_binds_changes_nothing() -> Result<()> {
    let table = Table { rows: 3000, columns: vec![Column::Smooth, Column::Gappy], seed: 1 };
    let encoded = table.encode(0..table.rows, Order::RowMajor);
    let matrix = BinMatrix::from_floats(
        gpu(),
        &Cuts::quantiles(&Alone, encoded.floats(), 255, &[])?,
        encoded.floats(),
    )?;
    for split in [SplitOptions::default(), SplitOptions::default().l1(0.5).l2(0.0)] {
        let grow = |split| {
            Grower::new(&Alone, &matrix, GrowOptions::default().split(split))?
                .grow(&gpu().upload(&table.pairs())?, &mut gpu().zeros(3000)?)
        };
        assert!(grow(split)?.nodes.len() > 60 && grow(split)? == grow(split.max_delta_step(1e30))?);
    }
    Ok(())
}

#[test]
fn ties_go_as_in_xgboost() {
    let (defaults, nan) = (SplitOptions::default(), f32::NAN);
    let choice = |values: &[f32], labels: &[f32]| root(values, labels, defaults).map(|root| (root.0, root.1));
    // With missing rows on the left, the highest bin.
    assert_eq!(choice(&[0.0, 1.0, 2.0, 3.0, 4.0, nan], &[-1.0, 0.0, 0.0, 1.0, 1.0, -1.0]), Some((3.0, true)));
    // With them on the right, the lowest.
    assert_eq!(
        choice(&[0.0, 1.0, 2.0, 3.0, 4.0, nan], &[1.0, 1.0, 0.0, 0.0, -1.0, -1.0]),
        Some((2.0, false))
    );
    // Any that has them on the right goes first.
    assert_eq!(choice(&[0.0, 1.0, 2.0, nan], &[-1.0, 0.0, 1.0, 0.0]), Some((1.0, false)));
    assert_eq!(choice(&[0.0, 1.0, 2.0, nan], &[0.0, 0.0, 1.0, 0.0]), Some((2.0, true)));
}

#[test]
fn a_gain_must_reach_gamma_and_be_over_a_millionth() {
    let gain = |label: f32, gamma| {
        root(&[0.0, 1.0], &[-label, label], SplitOptions::default().min_gain(gamma)).map(|root| root.2)
    };
    assert_eq!([gain(2.0, 4.0), gain(2.0, 4f32.next_up())], [Some(4.0), None]);
    assert_eq!([gain(0.0011, 0.0), gain(0.0009, 0.0)].map(|gain| gain.is_some()), [true, false]);
}

#[test]
fn an_outlier_leaves_the_other_rows_right_or_names_the_range() -> Result<()> {
    let values: Vec<_> = (0..=100_000).map(|row| f32::from(row == 70_000)).collect();
    let with = |outlier| {
        let pairs: Vec<_> =
            values.iter().map(|&value| if value == 0.0 { [1.1, 1.0] } else { outlier }).collect();
        grow(&values, &pairs, &GrowOptions::default().max_depth(1)).map(|grown| grown.1[0])
    };
    for outlier in [[-1e13, 1e15], [1.0, 1e15], [-1e13, 1.0], [-1e9, 1e9]] {
        let margin = with(outlier)?;
        assert!((margin + 0.33 * 100_000.0 / 100_001.0).abs() < 2e-5, "{outlier:?}: {margin}");
    }
    assert_error!(with([-1e19, 1e25]), Error::InvalidArgument { reason, .. } if reason.contains("hessians from 1e0 to 1e25"));
    // These would hide the split, and leave a root whose own weight is right.
    for hessian in [1e22, 1e25, 1e30, 1e38] {
        assert_error!(with([1.0, hessian]), Error::InvalidArgument { reason, .. } if reason.contains("that range"));
    }
    assert_error!(with([-1e18, 1.0]), Error::InvalidArgument { reason, .. } if reason.contains("from 1.1e0 to 1e18"));
    Ok(())
}

#[test]
fn rows_that_log_loss_has_settled_are_no_error() -> Result<()> {
    let pairs: Vec<_> = (0..20_000).map(|row| if row < 50 { [-0.5, 0.25] } else { [1e-17, 1e-16] }).collect();
    let values: Vec<_> = (0..20_000).map(|row| f32::from(row >= 50)).collect();
    for l2 in [0.0, 1.0] {
        let margins = grow(&values, &pairs, &stump(SplitOptions::default().l2(l2).min_child_weight(0.0)))?.1;
        assert!((margins[0] - 25.0 / (12.5 + l2)).abs() < 1e-6);
    }
    Ok(())
}
