//! Both partition kernels.

use proptest::prelude::*;
use ringfold::{
    Error, Gpu, Result,
    oracle::{
        kernels,
        scene::{Layout, Scene},
    },
    tree::{BinLayout, BinMatrix, NodeRange, NodeSplits, Partitioner, RowSet, Split},
};

use crate::support::*;

const DENSE: BinLayout = BinLayout::Dense { missing: None };

fn ranges<const N: usize>(bounds: [(u32, u32); N]) -> [NodeRange; N] {
    bounds.map(|(begin, end)| NodeRange { begin, end })
}

fn both_kernels(matrix: &BinMatrix) -> [Partitioner; 2] {
    [Partitioner::atomic(matrix), Partitioner::stable(matrix)]
}

/// Each child's rows, sorted.
fn children_of(gpu: &Gpu, matrix: &BinMatrix, ranges: &[NodeRange], splits: &[Split]) -> Vec<Vec<u32>> {
    let [atomic, stable] = both_kernels(matrix).map(|mut partitioner| {
        let mut rows = RowSet::new(gpu, matrix.rows()).unwrap();
        let children = partitioner.partition(&mut rows, NodeSplits::host(ranges, splits, &[0b0101])).unwrap();
        let ids = rows.ids().to_vec().unwrap();
        children
            .iter()
            .map(|child| {
                ids[child.positions()]
                    .iter()
                    .copied()
                    .collect::<std::collections::BTreeSet<_>>()
                    .into_iter()
                    .collect()
            })
            .collect::<Vec<_>>()
    });
    assert_eq!(atomic, stable);
    stable
}

#[test]
fn each_kind_of_split_in_each_layout() {
    // Feature 1 owns bins 2..6, and its values are 0, missing, 3, 1, 2.
    let cuts = [0, 2, 6];
    for gpu in every_path() {
        for matrix in [
            BinMatrix::upload(
                gpu,
                BinLayout::Dense { missing: Some(9) },
                5,
                &cuts,
                &[0u8, 0, 1, 9, 9, 3, 0, 1, 1, 2],
            ),
            BinMatrix::upload(
                gpu,
                BinLayout::ColumnMajor { missing: Some(9) },
                5,
                &cuts,
                &[0u16, 1, 9, 0, 1, 0, 9, 3, 1, 2],
            ),
            BinMatrix::upload(
                gpu,
                BinLayout::Sparse { stride: 2 },
                5,
                &cuts,
                &[0u32, 2, 1, 6, 5, 6, 0, 3, 1, 4],
            ),
        ]
        .map(Result::unwrap)
        {
            for (split, left) in [
                (Split::numeric(1, 3, false), vec![0, 3]),
                (Split::numeric(1, 3, true), vec![0, 1, 3]),
                (Split::numeric(1, -1, true), vec![1]),
                (Split::numeric(1, -1, false), vec![]),
                (Split::numeric(1, 5, true), vec![0, 1, 2, 3, 4]),
                (Split::categorical(1, 0, false), vec![2, 3]),
                (Split::NONE, vec![0, 1, 2, 3, 4]),
            ] {
                let right = (0..5).filter(|row| !left.contains(row)).collect();
                assert_eq!(
                    children_of(gpu, &matrix, &ranges([(0, 5)]), &[split]),
                    [left, right],
                    "{matrix:?} {split:?}"
                );
            }
        }
    }
}

#[test]
fn no_rows_no_nodes_and_empty_nodes() {
    for gpu in every_path() {
        let none = BinMatrix::upload::<u8>(gpu, DENSE, 0, &[0, 4], &[]).unwrap();
        assert_eq!(
            children_of(gpu, &none, &ranges([(0, 0); 2]), &[Split::numeric(0, 1, true); 2]),
            vec![Vec::<u32>::new(); 4]
        );
        let some = BinMatrix::upload(gpu, DENSE, 4, &[0, 4], &[3u8, 0, 3, 0]).unwrap();
        assert!(children_of(gpu, &some, &[], &[]).is_empty());
        let children =
            children_of(gpu, &some, &ranges([(3, 3), (2, 4), (4, 4)]), &[Split::numeric(0, 1, true); 3]);
        assert_eq!(children, [vec![], vec![], vec![3], vec![2], vec![], vec![]]);
    }
}

#[test]
fn a_feature_of_65_537_bins() {
    let bins = [65_536u32, 0, 65_535, 65_536];
    for layout in [DENSE, BinLayout::Sparse { stride: 1 }] {
        let matrix = BinMatrix::upload(gpu(), layout, 4, &[0, 65_537], &bins).unwrap();
        assert_eq!(
            children_of(gpu(), &matrix, &ranges([(0, 4)]), &[Split::numeric(0, 65_535, true)]),
            [[1, 2], [0, 3]]
        );
    }
}

#[test]
fn two_different_partitions_in_one_encoder() {
    let (gpu, scene) = (gpu(), Scene::new(5000, &[30, 200], 4, 1));
    let matrix = scene.upload(gpu, Layout::Dense, 8).unwrap();
    for (mut partitioner, stable) in both_kernels(&matrix).into_iter().zip([false, true]) {
        let mut runs = [3, 40].map(|nodes| {
            (scene.nodes(nodes), RowSet::new(gpu, 5000).unwrap(), gpu.zeros(2 * nodes).unwrap())
        });
        gpu.submit(|encoder| {
            runs.iter_mut().try_for_each(|((ranges, splits, words), rows, children)| {
                partitioner.record(encoder, rows, NodeSplits::host(ranges, splits, words), children)
            })
        })
        .unwrap();
        for ((ranges, splits, words), rows, children) in runs {
            let mut ids: Vec<_> = (0..5000).collect();
            let expected = scene.partition(&mut ids, &ranges, &splits, &words);
            assert_eq!(
                kernels::compare_partition(
                    rows.ids().to_vec().unwrap(),
                    &children.to_vec().unwrap(),
                    (ids, expected),
                    stable
                ),
                0
            );
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn partitions_equal_the_standard_librarys(
        rows in prop_oneof![0usize..70, 2000usize..40_000],
        widths in prop::collection::vec(0u32..50, 1..6),
        (nodes, missing_one_in, seed, on_device) in (prop_oneof![1usize..5, 1usize..300], 0u64..4, any::<u64>(), any::<bool>()),
        (layout, bits) in (prop::sample::select(&Layout::ALL[..]), prop::sample::select(&[8u32, 16, 32][..])),
    ) {
        let scene = Scene::new(rows, &widths, missing_one_in, seed);
        for (gpu, stable) in every_path().into_iter().flat_map(|gpu| [(gpu, false), (gpu, true)]) {
            prop_assert_eq!(kernels::partition(gpu, &scene, &scene.upload(gpu, layout, bits)?, nodes, stable, on_device)?, 0);
        }
    }
}

#[test]
fn a_matrix_that_is_already_on_the_device_may_span_bindings() {
    let (gpu, scene) = (every_path()[2], Scene::new(50_001, &[9; 7], 3, 2));
    let adopt = |layout| {
        let (layout, bins) = scene.encode::<u8>(layout);
        BinMatrix::from_buffer(layout, scene.rows, &scene.cut_ptrs, &gpu.upload(&bins)?)
    };
    assert_eq!(kernels::partition(gpu, &scene, &adopt(Layout::Dense).unwrap(), 9, true, false).unwrap(), 0);
    assert_error!(adopt(Layout::ColumnMajor), Error::LimitExceeded { .. });

    // This one fits in a binding, though its gradients would not.
    let narrow = Scene::new(50_001, &[9; 3], 3, 2);
    let (layout, bins) = narrow.encode::<u8>(Layout::ColumnMajor);
    let matrix =
        BinMatrix::from_buffer(layout, narrow.rows, &narrow.cut_ptrs, &gpu.upload(&bins).unwrap()).unwrap();
    assert_eq!(kernels::level(gpu, &narrow, &matrix, 5, [0.0; 4]).unwrap(), [0; 4]);
    let endless = BinLayout::Sparse { stride: usize::MAX };
    assert_error!(
        BinMatrix::from_buffer(endless, 0, &[0], &gpu.zeros::<u16>(0).unwrap()),
        Error::LimitExceeded { .. }
    );
}

#[test]
fn overlapping_device_ranges_do_not_harm_the_other_nodes() {
    let (gpu, scene) = (fresh_gpu(), Scene::new(65_536, &[9], 0, 1));
    let (nodes, splits) =
        (ranges([(0, 32_768), (0, 32_768), (32_768, 65_536)]), [Split::numeric(0, 3, true); 3]);
    let (device_nodes, device_splits) = (gpu.upload(&nodes).unwrap(), gpu.upload(&splits).unwrap());
    let mut ids: Vec<_> = (0..65_536).collect();
    let expected = scene.partition(&mut ids, &nodes[2..], &splits, &[]);
    for (mut partitioner, stable) in
        both_kernels(&scene.upload(&gpu, Layout::Dense, 8).unwrap()).into_iter().zip([false, true])
    {
        let (mut rows, mut children) = (RowSet::new(&gpu, scene.rows).unwrap(), gpu.zeros(6).unwrap());
        let batch = NodeSplits::device(&device_nodes, &device_splits, None);
        gpu.submit(|encoder| partitioner.record(encoder, &mut rows, batch, &mut children)).unwrap();
        assert_error!(gpu.synchronize(), Error::NodeOverlap { node: 0, other: 1, .. });
        let (actual, children) = (rows.ids().to_vec().unwrap(), children.to_vec().unwrap());
        assert_eq!(
            kernels::compare_partition(actual, &children[4..], (ids.clone(), expected.clone()), stable),
            0
        );
    }
}

#[test]
fn eleven_million_rows_under_default_limits() {
    let (gpu, scene) = (baseline().open().unwrap(), Scene::new(11_000_000, &[256; 28], 0, 3));
    let matrix = scene.upload(&gpu, Layout::Dense, 8).unwrap();
    let (nodes, splits) = (
        ranges([(0, 3_000_000), (3_000_000, 11_000_000)]),
        [Split::numeric(0, 99, true), Split::numeric(27, 27 * 256 + 9, true)],
    );
    let mut ids: Vec<_> = (0..11_000_000).collect();
    let expected = scene.partition(&mut ids, &nodes, &splits, &[]);
    for (mut partitioner, stable) in both_kernels(&matrix).into_iter().zip([false, true]) {
        let mut rows = RowSet::new(&gpu, scene.rows).unwrap();
        let children = partitioner.partition(&mut rows, NodeSplits::host(&nodes, &splits, &[])).unwrap();
        assert_eq!(
            kernels::compare_partition(
                rows.ids().to_vec().unwrap(),
                &children,
                (ids.clone(), expected.clone()),
                stable
            ),
            0
        );
    }
}

#[test]
fn bad_matrices_are_refused_at_upload() {
    let upload = |layout, cuts: &[u32], bins: &[u8]| BinMatrix::upload(gpu(), layout, 2, cuts, bins);
    let sparse = BinLayout::Sparse { stride: 2 };
    assert_error!(upload(DENSE, &[0, 5, 3], &[0; 4]), Error::CutsDecrease { feature: 1, from: 5, to: 3, .. });
    assert_error!(upload(DENSE, &[], &[]), Error::InvalidArgument { .. });
    assert_error!(upload(DENSE, &[0, 2, 4], &[0; 3]), Error::LengthMismatch { actual: 3, expected: 4, .. });
    assert_error!(
        upload(DENSE, &[0, 2, 4], &[0, 0, 0, 2]),
        Error::BinOutOfRange { row: 1, column: 1, bin: 2, bins: 2, .. }
    );
    assert_error!(
        upload(BinLayout::ColumnMajor { missing: None }, &[0, 2, 4], &[0, 7, 0, 0]),
        Error::BinOutOfRange { row: 1, column: 0, .. }
    );
    assert_error!(
        upload(BinLayout::Dense { missing: Some(256) }, &[0, 2], &[0; 2]),
        Error::LimitExceeded { value: 256, limit: 255, .. }
    );
    assert_error!(upload(DENSE, &[0, u32::MAX], &[0; 2]), Error::LimitExceeded { .. });
    assert_error!(
        upload(sparse, &[0, 2, 4], &[0, 2, 3, 1]),
        Error::UnsortedRow { row: 1, previous: 3, bin: 1, .. }
    );
    assert_error!(upload(sparse, &[0, 2, 4], &[0, 1, 4, 4]), Error::UnsortedRow { row: 0, .. });
    assert_error!(upload(sparse, &[0, 2, 4], &[4, 2, 4, 4]), Error::UnsortedRow { row: 0, .. });
    assert_error!(upload(sparse, &[0, 2, 4], &[0, 5, 4, 4]), Error::BinOutOfRange { bin: 5, .. });
    assert_error!(RowSet::from_ids(gpu(), &[3, 1, 3]), Error::InvalidArgument { .. });
    assert_error!(RowSet::new(gpu(), usize::MAX), Error::LimitExceeded { .. });
}

#[test]
fn bad_nodes_get_the_same_error_from_the_host_and_from_the_device() {
    let gpu = fresh_gpu();
    let matrix = BinMatrix::upload(&gpu, DENSE, 6, &[0, 40], &[3u8, 0, 3, 0, 3, 0]).unwrap();
    let good = Split::numeric(0, 1, true);
    for (mut partitioner, on_device) in [false, true]
        .into_iter()
        .flat_map(|on_device| both_kernels(&matrix).map(|kernel| (kernel, on_device)))
    {
        // Node 0 is good, and is partitioned only if the host could not know about node 1.
        let mut run = |second: (u32, u32), split: Split| {
            let (mut rows, nodes, splits) = (RowSet::new(&gpu, 6)?, ranges([(4, 6), second]), [good, split]);
            let tables = (gpu.upload(&nodes)?, gpu.upload(&splits)?, gpu.upload(&[0u32; 2])?);
            let batch = if on_device {
                NodeSplits::device(&tables.0, &tables.1, &tables.2)
            } else {
                NodeSplits::host(&nodes, &splits, &[0; 2])
            };
            let outcome = partitioner.partition(&mut rows, batch);
            assert_eq!(
                rows.ids().to_vec()?,
                if on_device && second.1 != 5 { [0, 1, 2, 3, 5, 4] } else { [0, 1, 2, 3, 4, 5] }
            );
            outcome
        };
        assert_error!(
            run((0, 4), Split::numeric(1, 0, true)),
            Error::FeatureOutOfRange { node: 1, feature: 1, features: 1, .. }
        );
        assert_error!(
            run((0, 4), Split::categorical(0, 1, true)),
            Error::CategoriesOutOfRange { node: 1, end: 3, words: 2, .. }
        );
        assert_error!(
            run((0, 4), Split::categorical(0, u32::MAX, true)),
            Error::CategoriesOutOfRange { node: 1, .. }
        );
        assert_error!(run((0, 4), Split { flags: 4, ..good }), Error::UnknownFlags { node: 1, flags: 4, .. });
        assert_error!(run((0, 7), good), Error::NodeOutOfRange { node: 1, begin: 0, end: 7, rows: 6, .. });
        assert_error!(run((3, 2), good), Error::NodeOutOfRange { node: 1, .. });
        assert_error!(run((0, 5), good), Error::NodeOverlap { node: 0, other: 1, .. });
    }
}

#[test]
fn bad_row_ids_and_bins_are_reported_and_no_row_is_lost() {
    let gpu = fresh_gpu();
    let matrix = BinMatrix::from_buffer(DENSE, 3, &[0, 4], &gpu.upload(&[3u8, 0, 4]).unwrap()).unwrap();
    for mut partitioner in both_kernels(&matrix) {
        let mut run = |mut rows: RowSet, after: [u32; 2]| {
            let outcome = partitioner.partition(
                &mut rows,
                NodeSplits::host(&ranges([(0, 2)]), &[Split::numeric(0, 1, false)], &[]),
            );
            assert_eq!(rows.ids().to_vec().unwrap(), after);
            outcome
        };
        let on_device = |ids: &[u32]| RowSet::from_buffer(gpu.upload(ids).unwrap()).unwrap();
        assert_error!(
            run(RowSet::from_ids(&gpu, &[3, 1]).unwrap(), [3, 1]),
            Error::RowOutOfRange { row: 3, rows: 3, .. }
        );
        assert_error!(
            run(on_device(&[u32::MAX, 1]), [1, u32::MAX]),
            Error::RowOutOfRange { row: 0xffff_ffff, rows: 3, .. }
        );
        assert_error!(
            run(on_device(&[2, 1]), [1, 2]),
            Error::BinOutOfRange { row: 2, column: 0, bin: 4, bins: 4, .. }
        );
        assert_error!(run(RowSet::new(gpu_of(1), 2).unwrap(), [0, 1]), Error::ForeignBuffer { .. });
    }
}
