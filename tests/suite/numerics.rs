//! Gradient pairs at the edges of what `f32` and the fixed-point scale hold.

use ringfold::{
    Error, Gpu, ReduceOp, Result,
    tree::{BinLayout, BinMatrix, Gradients, HistogramBuilder, RowSet, Split, SplitOptions, SplitSearch},
};

use crate::support::*;

struct Root {
    fault: Result<()>,
    sums: Vec<i64>,
    split: Split,
    weights: Vec<f32>,
}

/// One feature of two bins, under the scale that `gradients` has.
fn search_root(gpu: &Gpu, bins: &[u8], gradients: &Gradients, options: SplitOptions) -> Result<Root> {
    let matrix = BinMatrix::upload(gpu, BinLayout::Dense { missing: None }, bins.len(), &[0, 2], bins)?;
    let rows = RowSet::new(gpu, bins.len())?;
    let (range, mut sums) = (gpu.upload(&[rows.root()])?, gpu.zeros(6)?);
    let (mut split, mut weights) = (gpu.zeros(1)?, gpu.zeros(2)?);
    gpu.submit(|encoder| {
        HistogramBuilder::new(&matrix)?.record(encoder, &rows, gradients, &range, &mut sums)?;
        SplitSearch::new(&matrix, options)?.record(encoder, gradients, &sums, None, &mut split, &mut weights)
    })?;
    Ok(Root {
        fault: gpu.synchronize(),
        sums: sums.to_vec()?,
        split: split.to_vec()?[0],
        weights: weights.to_vec()?,
    })
}

fn root(bins: &[u8], pairs: &[[f32; 2]], options: SplitOptions) -> Root {
    let gpu = fresh_gpu();
    let mut gradients = Gradients::new(gpu.upload(pairs).unwrap()).unwrap();
    gpu.submit(|encoder| gradients.record_local_scale(encoder)).unwrap();
    search_root(&gpu, bins, &gradients, options).unwrap()
}

#[test]
fn a_sum_or_a_weight_that_overflows_is_an_error() {
    let defaults = SplitOptions::default();
    for (pairs, options) in [
        (&[[3e38, 0.1]; 2][..], defaults),
        (&[[1e30, 1e-30]; 2], defaults.l2(0.0)),
        (&[[1.0, 3e38]; 2], defaults),
        (&[[1.0, 1e38]; 2], defaults.l2(3e38)),
        // The node's own sums are small, and only a child's weight overflows.
        (&[[1e10, 1e-30], [-1e10, 1e-30]], defaults.l2(0.0).min_child_weight(0.0)),
    ] {
        let Root { fault, split, weights, .. } = root(&[0, 1], pairs, options);
        assert_error!(fault, Error::InvalidArgument { reason, .. } if reason.contains("overflows f32"));
        let written =
            [split.gain, split.weight, split.left_hessian, split.right_hessian, weights[0], weights[1]];
        assert!(split.is_none() && written.iter().all(|value| value.is_finite()), "{pairs:?}: {split:?}");
    }
}

#[test]
fn a_node_without_a_positive_hessian_has_no_weight() {
    for hessians in [[-0.5, -0.499], [0.0, 0.0], [0.5, -0.5], [-3.0, -4.0]] {
        let Root { fault, split, weights, .. } =
            root(&[0, 1], &hessians.map(|hessian| [1.0, hessian]), SplitOptions::default());
        assert!(fault.is_ok() && split.is_none());
        assert_eq!((split.weight, weights), (0.0, vec![0.0; 2]), "{hessians:?}");
    }
}

#[test]
fn a_child_needs_a_positive_hessian() {
    let options = SplitOptions::default().min_child_weight(0.0);
    let with = |hessian| root(&[0, 1, 1], &[[4.0, hessian], [-1.0, 1.0], [-1.0, 1.0]], options).split;
    assert!(with(0.0).is_none());
    assert!(!with(1e-30).is_none());
}

#[test]
fn a_tiny_hessian_counts_for_one_unit() {
    let (mut bins, mut pairs) = (vec![0; 4097], vec![[0.0, 0.25]; 4097]);
    for (hessian, units) in [(1e-16, 1), (f32::from_bits(1), 1), (0.0, 0), (-0.0, 0)] {
        (bins[9], pairs[9]) = (1, [0.0, hessian]);
        assert_eq!(root(&bins, &pairs, SplitOptions::default()).sums[3], units, "{hessian}");
    }
}

#[test]
fn a_scale_shared_in_a_group_can_then_be_shared_in_the_world() {
    job()
        .run_threads(4, |comm| {
            let (gpu, rows) = (gpu_of(comm.rank()), [1, 1, 1000, 1000][comm.rank()]);
            let mut gradients = Gradients::new(gpu.upload(&vec![[1.0; 2]; rows])?)?;
            for (group, total) in [(comm.group(1, 2)?, 2 * rows), (comm.clone(), 2002)] {
                let device = group.device(gpu);
                gradients.share_scale(|words, op| device.all_reduce(words, op))?;
                let mut sums = search_root(gpu, &vec![0; rows], &gradients, SplitOptions::default())?.sums;
                group.all_reduce(&mut sums, ReduceOp::Sum)?;
                assert_eq!(sums[5] as f64 * gradients.units()?[1], total as f64);
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn an_unread_fault_does_not_put_a_rank_out_of_step() {
    job()
        .run_threads(2, |comm| {
            let gpu = fresh_gpu();
            let mut earlier = Gradients::new(gpu.upload(&[[[1.0, f32::NAN][comm.rank()], 1.0]])?)?;
            gpu.submit(|encoder| earlier.record_local_scale(encoder))?;
            let (mut gradients, device) = (Gradients::new(gpu.upload(&[[1.0; 2]])?)?, comm.device(&gpu));
            gradients.share_scale(|words, op| device.all_reduce(words, op))?;
            comm.barrier()?;
            assert_eq!(gpu.synchronize().is_err(), comm.rank() == 1, "the fault is still there to be read");
            assert_eq!(gradients.units()?, [2f64.powi(1 + 1 - 62); 2]);
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_job_has_up_to_2_to_the_40_rows() {
    let gpu = fresh_gpu();
    for (parts, fits) in [([0, 1 << 20], true), ([1, 1 << 20], false)] {
        let mut gradients = Gradients::new(gpu.upload(&[[1.0; 2]]).unwrap()).unwrap();
        // What the all-reduce of so many ranks' counts would give.
        gradients
            .share_scale(|mut words, op| if op == ReduceOp::Sum { words.write(&parts) } else { Ok(()) })
            .unwrap();
        let Root { fault, sums, .. } = search_root(&gpu, &[0], &gradients, SplitOptions::default()).unwrap();
        if fits {
            assert!(fault.is_ok() && sums[5] == 1 << 21);
        } else {
            assert_error!(fault, Error::LimitExceeded { value, .. } if *value == (1 << 40) + 1);
        }
    }
}
