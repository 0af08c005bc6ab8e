//! Histograms, the split search and leaves.

use proptest::prelude::*;
use ringfold::{
    AdapterClass, Error, Gpu, Result,
    grow::{Alone, GrowOptions, Grower},
    oracle::{
        kernels,
        scene::{Layout, Scene},
    },
    tree::{
        BinLayout, BinMatrix, Gradients, HistogramBuilder, NodeRange, RowSet, Split, SplitOptions,
        SplitSearch,
    },
};

use crate::{heap_tree::HeapTree, support::*};

const DEFAULTS: [f32; 4] = [0.0, 1.0, 1.0, 1e-6];

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_level_equals_the_hosts(
        rows in prop_oneof![0usize..70, 2000usize..40_000],
        widths in prop::collection::vec(0u32..50, 1..6),
        (nodes, missing_one_in, seed) in (1usize..20, 0u64..4, any::<u64>()),
        (layout, bits) in (prop::sample::select(&Layout::ALL[..]), prop::sample::select(&[8u32, 16, 32][..])),
        rule in prop::sample::select(&[DEFAULTS, [0.0; 4], [2.5, 0.1, 30.0, 0.5]][..]),
    ) {
        let scene = Scene::new(rows, &widths, missing_one_in, seed);
        for gpu in every_path() {
            prop_assert_eq!(kernels::level(gpu, &scene, &scene.upload(gpu, layout, bits)?, nodes, rule)?, [0; 4]);
        }
    }
}

#[test]
fn wide_features_and_many_features() {
    for (rows, widths, layout) in [
        (3000, vec![65_537, 3], Layout::Dense),
        (3000, vec![700, 1, 0, 1020, 1021, 5], Layout::Dense),
        (1200, vec![2; 2500], Layout::Dense),
        (200, vec![2; 2500], Layout::Sparse),
    ] {
        let scene = Scene::new(rows, &widths, 7, 4);
        for gpu in &every_path()[..2] {
            assert_eq!(
                kernels::level(gpu, &scene, &scene.upload(gpu, layout, 32).unwrap(), 2, DEFAULTS).unwrap(),
                [0; 4],
                "{} features",
                widths.len()
            );
        }
    }
}

/// The root's histogram, in the gradients' own units, and its split.
fn root(gpu: &Gpu, matrix: &BinMatrix, pairs: &[[f32; 2]], measure: bool) -> Result<(Vec<f64>, Split)> {
    let (rows, mut gradients) = (RowSet::new(gpu, matrix.rows())?, Gradients::new(gpu.upload(pairs)?)?);
    let (mut builder, mut search) =
        (HistogramBuilder::new(matrix)?, SplitSearch::new(matrix, SplitOptions::default())?);
    let (range, mut sums, mut split) =
        (gpu.upload(&[rows.root()])?, gpu.zeros(builder.node_len())?, gpu.zeros(1)?);
    if !measure {
        // A scale for earlier, smaller pairs.
        gradients.pairs_mut().write(&vec![[1e-3; 2]; pairs.len()])?;
        gpu.submit(|encoder| gradients.record_local_scale(encoder))?;
        gradients.pairs_mut().write(pairs)?;
    }
    gpu.submit(|encoder| {
        if measure {
            gradients.record_local_scale(encoder)?;
        }
        builder.record(encoder, &rows, &gradients, &range, &mut sums)?;
        search.record(encoder, &gradients, &sums, None, &mut split, &mut gpu.zeros(2)?)
    })?;
    let units = gradients.units()?;
    Ok((
        sums.to_vec()?
            .into_iter()
            .zip(units.into_iter().cycle())
            .map(|(sum, unit)| sum as f64 * unit)
            .collect(),
        split.to_vec()?[0],
    ))
}

#[test]
fn a_shared_scale_is_that_of_all_the_rows_on_one_rank() {
    // The count carries from its low part into its high one, and crosses a power of two.
    let shards = [vec![[0.25, 3.0]; (1 << 20) + 5], vec![], vec![[-70.0, 1.0]; (1 << 20) - 1]];
    job().run_threads(3, |comm| {
        let device = comm.device(gpu());
        let mut gradients = Gradients::new(gpu().upload(&shards[comm.rank()])?)?;
        assert_error!(gradients.units(), Error::InvalidArgument { reason, .. } if reason.contains("share_scale"));
        for _ in 0..2 {
            gradients.share_scale(|words, op| device.all_reduce(words, op))?;
            // 70 < 2^7 and 3 < 2^2, in up to 2^22 rows.
            assert_eq!(gradients.units()?, [7, 2].map(|bits| 2f64.powi(bits + 22 - 62)));
        }
        Ok(())
    }).unwrap();
}

fn dense(gpu: &Gpu, cuts: &[u32], bins: &[u8]) -> BinMatrix {
    BinMatrix::upload(gpu, BinLayout::Dense { missing: Some(255) }, bins.len() / (cuts.len() - 1), cuts, bins)
        .unwrap()
}

#[test]
fn ties_go_as_in_xgboost() {
    // Feature 0 is all missing and feature 1 constant. Features 2 and 3 split alike, at any bin up to 38.
    let matrix = dense(gpu(), &[0, 2, 4, 44, 84], &[255, 1, 0, 0, 255, 1, 39, 39, 255, 1, 255, 255]);
    let (_, split) = root(gpu(), &matrix, &[[4.0, 1.0], [-4.0, 1.0], [0.0, 0.0]], true).unwrap();
    assert_eq!(
        split,
        Split { gain: 16.0, left_hessian: 1.0, right_hessian: 1.0, ..Split::numeric(2, 4, false) }
    );
    let (_, split) = root(gpu(), &matrix, &[[4.0, 1.0], [-4.0, 1.0], [1.0, 1.0]], true).unwrap();
    assert_eq!((split.feature, split.split_cond, split.default_left()), (2, 42, true));
    let (sums, split) = root(gpu(), &matrix, &[[0.0; 2]; 3], true).unwrap();
    assert!(split.is_none() && split.weight == 0.0 && sums.iter().all(|&sum| sum == 0.0));
}

#[test]
fn the_largest_sums_do_not_overflow() {
    let (largest, rows) = (2.0 - f32::EPSILON, 1 << 16);
    let (sums, _) =
        root(gpu(), &dense(gpu(), &[0, 1], &vec![0; rows]), &vec![[-largest, largest]; rows], true).unwrap();
    assert_eq!(sums, [-1.0, 1.0, -1.0, 1.0].map(|sign| sign * f64::from(largest) * rows as f64));
}

#[test]
fn bad_input_is_named() {
    let gpu = &baseline().open().unwrap();
    let (matrix, ones) = (dense(gpu, &[0, 2], &[0, 1]), [[1.0; 2]; 2]);
    assert_error!(
        root(gpu, &matrix, &[[1.0, 1.0], [f32::NAN, 1.0]], true),
        Error::BadGradient { row: 1, problem: "not finite", .. }
    );
    assert_error!(
        root(gpu, &matrix, &[[1.0, f32::INFINITY], [1.0, 1.0]], true),
        Error::BadGradient { row: 0, .. }
    );
    assert_error!(root(gpu, &matrix, &ones, false), Error::BadGradient { problem, .. } if problem.contains("scale"));
    assert_error!(root(gpu, &matrix, &[[3e30, 1.0], [-3e30, 1.0]], true), Error::InvalidArgument { reason, .. } if reason.contains("overflows"));
    assert_error!(root(gpu, &matrix, &ones[..1], true), Error::LengthMismatch { .. });
    let adopt = |layout, cuts: &[u32], bins: &[u8]| {
        BinMatrix::from_buffer(layout, 2, cuts, &gpu.upload(bins).unwrap()).unwrap()
    };
    assert_error!(
        root(gpu, &adopt(BinLayout::Dense { missing: None }, &[0, 2], &[0, 2]), &ones, true),
        Error::BinOutOfRange { row: 1, bin: 2, .. }
    );
    assert_error!(
        root(gpu, &adopt(BinLayout::Sparse { stride: 2 }, &[0, 1, 2], &[0, 1, 1, 0]), &ones, true),
        Error::UnsortedRow { row: 1, .. }
    );
    assert_error!(HistogramBuilder::new(&dense(gpu, &[0, 9_000_000], &[0])), Error::LimitExceeded { what, .. } if what.contains("one node's histogram"));
    assert_error!(SplitSearch::new(&matrix, SplitOptions::default().l2(-1.0)), Error::InvalidArgument { .. });

    assert!(root(gpu, &matrix, &ones, true).is_ok(), "a fault is reported once");
}

#[test]
fn a_tree_is_one_submission_and_a_level_at_most_7_dispatches() -> Result<()> {
    let scene = Scene::new(20_000, &[16; 28], 0, 5);
    for class in [AdapterClass::Software, AdapterClass::Hardware] {
        let gpu = builder().class(class).open()?;
        let (matrix, mut gradients) =
            (scene.upload(&gpu, Layout::Dense, 8)?, Gradients::new(gpu.upload(&scene.gradients())?)?);
        let mut dispatches = |depth| {
            let (mut tree, mut margins) = (HeapTree::new(&gpu, &matrix, depth)?, gpu.zeros(scene.rows)?);
            let mut grower = Grower::new(&Alone, &matrix, GrowOptions::default().max_depth(depth))?;
            let mut grown = gpu.zeros(scene.rows)?;
            let before = gpu.stats().dispatches;
            grower.grow(gradients.pairs(), &mut grown)?;
            let by_grower = gpu.stats().dispatches - before;

            gpu.submit(|encoder| tree.record(encoder, &mut gradients, 0.3, &mut margins))?;
            assert!(margins.to_vec()? == grown.to_vec()?, "the grower and the kernels alone grow one tree");
            let before = gpu.stats();
            gpu.submit(|encoder| tree.record(encoder, &mut gradients, 0.3, &mut margins))?;
            let after = gpu.stats();
            assert_eq!(
                (after.submissions, after.buffers, after.readbacks),
                (before.submissions + 1, before.buffers, before.readbacks),
                "a tree allocates and reads nothing"
            );
            Ok::<_, Error>([after.dispatches - before.dispatches, by_grower])
        };
        let (one, two, ten, eleven) = (dispatches(1)?, dispatches(2)?, dispatches(10)?, dispatches(11)?);
        assert_eq!(two[0] - one[0], eleven[0] - ten[0], "2 nodes cost what 1,024 do");
        assert!(
            two[0] - one[0] <= 7 && eleven[1] - ten[1] <= 7,
            "{class:?}: {one:?} {two:?} {ten:?} {eleven:?}"
        );
    }
    Ok(())
}

#[test]
fn histograms_may_start_at_any_pair_of_their_buffers() {
    let scene = Scene::new(3000, &[40, 7, 300], 5, 2);
    for gpu in every_path() {
        let matrix = scene.upload(gpu, Layout::Dense, 16).unwrap();
        let mut builder = HistogramBuilder::new(&matrix).unwrap();
        let (len, pairs) = (builder.node_len(), scene.gradients());
        let (rows, mut gradients) =
            (RowSet::new(gpu, 3000).unwrap(), Gradients::new(gpu.upload(&pairs).unwrap()).unwrap());
        let ranges: [NodeRange; 3] = [rows.root(), (0..2000).into(), (2000..3000).into()];
        let (on_device, parent_split) = (gpu.upload(&ranges).unwrap(), gpu.upload(&[Split::NONE]).unwrap());
        let mut sums = [len, len, 2 * len].map(|len| gpu.upload(&vec![-1; len + 3]).unwrap());
        let (mut splits, mut weights) = (gpu.zeros(2).unwrap(), gpu.zeros(4).unwrap());
        gpu.submit(|encoder| {
            let [parent, lighter, both] = &mut sums;
            gradients.record_local_scale(encoder)?;
            let odd =
                builder.record(encoder, &rows, &gradients, on_device.view(..1)?, parent.view_mut(1..=len)?);
            assert_error!(odd, Error::Misaligned { .. });
            builder.record(encoder, &rows, &gradients, on_device.view(..1)?, parent.view_mut(2..len + 2)?)?;
            builder.record_lighter(
                encoder,
                &rows,
                &gradients,
                on_device.view(1..)?,
                &parent_split,
                lighter.view_mut(..len)?,
            )?;
            builder.record_children(
                encoder,
                &parent_split,
                parent.view(2..len + 2)?,
                lighter.view(..len)?,
                both.view_mut(2..2 * len + 2)?,
            )?;
            let mut search = SplitSearch::new(&matrix, SplitOptions::default())?;
            search.record(encoder, &gradients, both.view(2..2 * len + 2)?, None, &mut splits, &mut weights)
        })
        .unwrap();
        let (ids, units): (Vec<_>, _) = ((0..3000).collect(), gradients.units().unwrap());
        let expected = scene.histograms(&ids, &ranges[1..], &pairs, units);
        assert_eq!(sums[2].to_vec().unwrap(), [&[-1, -1], &expected[..], &[-1]].concat());
        let best = expected.chunks(len).map(|sums| scene.best_split(sums, units, DEFAULTS, |_| true).0);
        assert!(best.eq(splits.to_vec().unwrap()));
    }
}

/// Each width has its own variant or its own runs of columns, and a driver must compile them all.
#[test]
fn every_width_up_to_130_features_is_summed() -> Result<()> {
    let gpu = every_path()[0];
    for features in 1..=130 {
        let scene = Scene::new(3, &vec![5; features], 0, features as u64);
        let (rows, pairs) = (RowSet::new(gpu, scene.rows)?, scene.gradients());
        let mut gradients = Gradients::new(gpu.upload(&pairs)?)?;
        let mut builder = HistogramBuilder::new(&scene.upload(gpu, Layout::Dense, 8)?)?;
        let (root, mut sums) = (gpu.upload(&[rows.root()])?, gpu.zeros(builder.node_len())?);
        gpu.submit(|encoder| {
            gradients.record_local_scale(encoder)?;
            builder.record(encoder, &rows, &gradients, &root, &mut sums)
        })?;
        let expected = scene.histograms(&[0, 1, 2], &[rows.root()], &pairs, gradients.units()?);
        assert!(sums.to_vec()? == expected, "{features} features");
    }
    Ok(())
}
