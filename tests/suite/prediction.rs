//! Forests that callers build, and their predictions.

use proptest::prelude::*;
use ringfold::{
    Error, Result,
    grow::{Alone, GrowOptions, Grower},
    oracle::{
        mix,
        table::{Column, Order, Table},
        training,
    },
    tree::{
        BinLayout, BinMatrix, Cuts, Floats, Forest, HostPredictor, Leaves, Node, Predictor, RowSet, Tree,
    },
};

use crate::support::*;

/// Its nodes are in no useful order, and one is never reached. `chain` makes each split's left child a leaf.
fn random_tree(cuts: &Cuts, splits: usize, chain: bool, seed: u64) -> Tree {
    let mut draws = (0..).map(|index| mix(seed ^ mix(index)));
    let mut below = |limit: usize| draws.next().unwrap() as usize % limit;
    let (mut nodes, mut leaves) = (vec![Node::leaf(1e-40), Node::leaf(f32::NAN)], vec![0]);
    for _ in 0..splits {
        let (place, feature) =
            (if chain { leaves.len() - 1 } else { below(leaves.len()) }, below(cuts.features()));
        let (own, first) = (cuts.feature(feature), nodes.len() as u32);
        nodes[leaves.swap_remove(place)] = if cuts.is_categorical(feature) {
            let right = own.iter().rev().filter(|_| below(3) == 0).chain(own.first()).map(|&cut| cut as u32);
            Node::categorical(feature as u32, right.collect(), true, [first + 1, first])
        } else {
            let threshold = own.get(below(own.len() + 1)).copied().unwrap_or(f32::NEG_INFINITY);
            Node::numeric(feature as u32, threshold, below(2) == 0, [first + 1, first])
        };
        nodes.extend(
            [(); 2].map(|()| Node::leaf((below(2000) as f32 - 1e3) * 0.5f32.powi(below(150) as i32))),
        );
        leaves.extend([first as usize + 1, first as usize]);
    }
    Tree::new(nodes)
}

fn cuts_of(table: &Table) -> Result<Cuts> {
    Cuts::quantiles(&Alone, table.encode(0..table.rows, Order::Csr).floats(), 20, &table.categorical())
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_forest_gives_the_hosts_margins_and_leaves(
        (columns, seed, order) in (any_columns(), any::<u64>(), prop::sample::select(&Order::ALL[..])),
        (classes, sizes) in (1usize..4, prop::collection::vec(prop_oneof![0usize..4, 0usize..1200], 0..12)),
    ) {
        // Few rows leave some of the predicted rows' categories unseen.
        let table = Table { rows: 60, columns, seed };
        let (cuts, mut forest) = (cuts_of(&table)?, Forest::new(table.columns.len(), &[0.5, -0.0, 1e-41][..classes])?);
        for (index, splits) in (0..).zip(sizes) {
            forest.push(random_tree(&cuts, splits, false, seed ^ index), mix(index) as usize % classes)?;
        }
        for gpu in every_path() {
            prop_assert_eq!(training::prediction(gpu, &table, &cuts, order, &forest)?, 0);
        }
        // With this many rows, it starts threads.
        let (rows, trees) = (0..20_001, 0..forest.trees().len());
        let (encoded, predictor) = (table.encode(rows.clone(), order), HostPredictor::new(&forest)?);
        let (mut margins, mut leaves) = (forest.base_margins().repeat(rows.len()), vec![0; rows.len() * trees.len()]);
        predictor.add(encoded.floats(), trees.clone(), &mut margins)?;
        predictor.leaves(encoded.floats(), trees.clone(), &mut leaves)?;
        let by_row = |runs: &[u32], width: usize| Vec::from_iter((0..runs.len()).map(|at| runs[at % width * rows.len() + at / width]));
        prop_assert!(bytemuck::cast_slice::<f32, u32>(&margins) == by_row(bytemuck::cast_slice(&table.margins(&forest, rows.clone())), classes));
        prop_assert!(leaves == by_row(&table.leaves(&forest, rows.clone()), trees.len()));
    }
}

/// One thread would take these past the 65,535 turns at which lavapipe 22 ends its loops.
#[test]
fn many_trees_of_the_greatest_depth() -> Result<()> {
    let chain = |depth: u32| {
        let level = |level: u32| {
            [
                Node::numeric(level % 4000, f32::NEG_INFINITY, false, [2 * level + 1, 2 * level + 2]),
                Node::leaf(0.0),
            ]
        };
        Tree::new((0..depth).flat_map(level).chain([Node::leaf(1.0)]).collect())
    };
    let mut forest = Forest::new(4000, &[0.0])?;
    assert_error!(forest.push(chain(1025), 0), Error::BadTree { problem, .. } if problem.contains("limit of 1024"));
    (0..70).try_for_each(|_| forest.push(chain(1024), 0))?;
    let table = Table { rows: 9, columns: vec![Column::Constant; 4000], seed: 0 };
    for (gpu, order) in every_path().into_iter().zip([Order::Csr, Order::RowMajor, Order::Csr]) {
        let (encoded, mut predictor, mut margins) =
            (table.encode(0..9, order), Predictor::new(gpu, &forest), gpu.zeros(9)?);
        let matrix = BinMatrix::from_floats(gpu, &cuts_of(&table)?, encoded.floats())?;
        gpu.submit(|encoder| predictor.record_add(encoder, &matrix, &mut margins))?;
        assert_eq!([predictor.margins(encoded.floats())?, margins.to_vec()?], [[70.0; 9]; 2]);
    }
    Ok(())
}

#[test]
fn rows_past_one_batch_keep_their_places() -> Result<()> {
    let table = Table { rows: 40_000, columns: Column::ALL.to_vec(), seed: 6 };
    let (cuts, mut forest) = (cuts_of(&table)?, Forest::new(9, &[1.0, 2.0])?);
    (0..4)
        .try_for_each(|index| forest.push(random_tree(&cuts, 30, index == 0, index), index as usize % 2))?;
    for order in Order::ALL {
        let (encoded, mut predictor) =
            (table.encode(0..table.rows, order), Predictor::new(every_path()[2], &forest));
        assert!(predictor.margins(encoded.floats())? == table.margins(&forest, 0..table.rows));
        assert!(predictor.leaves(encoded.floats())? == table.leaves(&forest, 0..table.rows));
    }
    Ok(())
}

#[test]
fn bad_trees_are_named() -> Result<()> {
    let (leaf, split) = (Node::leaf(0.0), |children| Node::numeric(0, 1.0, true, children));
    let mut forest = Forest::new(2, &[0.0])?;
    forest.push(Tree::new(vec![leaf.clone()]), 0)?;
    for (nodes, message) in [
        (vec![], "node 0 of tree 1 does not exist: the tree has 0 nodes"),
        (vec![split([1, 2]), leaf.clone()], "node 2 of tree 1 does not exist"),
        (vec![split([1, 2]), leaf.clone(), split([0, 3]), leaf.clone()], "node 0 of tree 1 is reached twice"),
        (vec![split([1, 1]), leaf.clone()], "reached twice"),
        (vec![Node::numeric(2, 1.0, true, [1, 2])], "splits on feature 2, and there are 2"),
        (vec![Node::numeric(1, f32::NAN, true, [1, 2])], "the threshold NaN"),
        (vec![Node::categorical(1, vec![1 << 24], true, [1, 2])], "the category 16777216"),
        (vec![Node::leaf(f32::INFINITY)], "the value inf"),
    ] {
        let error = forest.push(Tree::new(nodes), 0).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
    assert_error!(forest.push(Tree::new(vec![leaf]), 1), Error::InvalidArgument { .. });
    assert_error!(Forest::new(2, &[]), Error::InvalidArgument { .. });
    assert_eq!(forest.trees().len(), 1);
    forest.truncate(0);
    assert_eq!(forest, Forest::new(2, &[0.0])?);
    Ok(())
}

#[test]
fn rows_that_a_forest_cannot_decide_are_named() -> Result<()> {
    let stump = |root| {
        let mut forest = Forest::new(1, &[0.0])?;
        forest.push(Tree::new(vec![root, Node::leaf(1.0), Node::leaf(2.0)]), 0)?;
        Ok::<_, Error>(Predictor::new(gpu(), &forest))
    };
    let mut sets = stump(Node::categorical(0, vec![3], false, [1, 2]))?;
    assert_eq!(sets.margins(Floats::row_major(&[3.0, 4.0, f32::NAN, -0.0], 1))?, [2.0, 1.0, 2.0, 1.0]);
    assert_error!(
        sets.margins(Floats::row_major(&[3.0, 3.5], 1)),
        Error::BadCategory { row: 1, value: 3.5, .. }
    );
    assert_error!(sets.leaves(Floats::row_major(&[3.0, 3.0], 2)), Error::InvalidArgument { .. });

    let matrix =
        BinMatrix::from_floats(gpu(), &Cuts::new(&[0, 2], &[1.0, 2.0], &[])?, Floats::row_major(&[1.2], 1))?;
    for (mut predictor, message) in [
        (sets, "make numeric"),
        (stump(Node::numeric(0, 2.0, true, [1, 2]))?, "inside a bin"),
        (stump(Node::numeric(0, 1.5, true, [1, 2]))?, "inside a bin"),
    ] {
        let outcome = gpu().submit(|encoder| predictor.record_add(encoder, &matrix, &mut gpu().zeros(1)?));
        assert_error!(outcome, Error::BadTree { problem, .. } if problem.contains(message));
    }
    Ok(())
}

#[test]
fn a_grown_tree_is_refused_on_bins_that_lack_its_cuts() -> Result<()> {
    let (gpu, floats) = (gpu(), Floats::row_major(&[10.0, 20.0, 30.0, 40.0], 1));
    let matrix = BinMatrix::from_floats(gpu, &Cuts::quantiles(&Alone, floats, 9, &[])?, floats)?;
    let (pairs, mut margins) = (gpu.upload(&[[1.0; 2], [1.0; 2], [-1.0, 1.0], [-1.0, 1.0]])?, gpu.zeros(4)?);
    let mut forest = Forest::new(1, &[0.0])?;
    forest.push(Grower::new(&Alone, &matrix, GrowOptions::default())?.grow(&pairs, &mut margins)?, 0)?;
    let bare = BinMatrix::upload(gpu, BinLayout::Dense { missing: None }, 4, &[0, 4], &[0u8, 1, 2, 3])?;
    let outcome = gpu.submit(|encoder| Predictor::new(gpu, &forest).record_add(encoder, &bare, &mut margins));
    assert_error!(outcome, Error::BadTree { problem, .. } if problem.contains("with_cuts"));
    Ok(())
}

#[test]
fn a_margin_that_overflows_is_an_error() -> Result<()> {
    let (gpu, mut forest) = (fresh_gpu(), Forest::new(1, &[3e38])?);
    forest
        .push(Tree::new(vec![Node::numeric(0, 1.0, true, [1, 2]), Node::leaf(0.0), Node::leaf(3e38)]), 0)?;
    let margins = Predictor::new(&gpu, &forest).margins(Floats::row_major(&[0.0, 2.0], 1));
    assert_error!(margins, Error::InvalidArgument { reason, .. } if reason.contains("row 1 with a margin"));

    let rows = RowSet::new(&gpu, 1)?;
    for (weight, rate) in [(3e38, 10.0), (f32::NAN, 1.0), (1.0, f32::INFINITY)] {
        let (ranges, weights) = (gpu.upload(&[rows.root()])?, gpu.upload(&[weight])?);
        let added = gpu.submit(|encoder| {
            Leaves::new(&gpu).record_add(encoder, &rows, &ranges, &weights, rate, &mut gpu.zeros(1)?)
        });
        assert_error!(added.and_then(|()| gpu.synchronize()), Error::InvalidArgument { .. });
    }
    Ok(())
}

/// Numeric trees that are nearly full have a kernel of their own, for dense floats.
#[test]
fn full_trees_of_every_depth_agree_with_a_plain_walk_on_awkward_values() -> Result<()> {
    let awkward =
        [0.0, -0.0, 1e-40, -1e-40, 1.0, -2.5, f32::MAX, f32::MIN, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];
    let pick = |seed: u64, among: usize| awkward[ringfold::oracle::mix(seed) as usize % among];
    let values: Vec<_> = (0..3 * 500).map(|index| pick(index, 11)).collect();
    for depth in 2..=11 {
        let mut forest = Forest::new(3, &[-0.0])?;
        for tree in 0..depth + 3 {
            let node = |index: u32| match u64::from(tree << 16 | index) {
                _ if index + 1 >= 1 << (depth - tree % 2) || (index, tree) == (4, 1) => {
                    Node::leaf((index + tree) as f32 / 7.0)
                }
                seed => {
                    Node::numeric(index % 3, pick(!seed, 10), seed % 5 < 2, [2 * index + 1, 2 * index + 2])
                }
            };
            forest.push(Tree::new((0..(2 << depth) - 1).map(node).collect()), 0)?;
        }
        let leaf = |tree: &Tree, row: &[f32]| {
            let mut node = &tree.nodes[0];
            while let Some(branch) = &node.branch {
                let ringfold::tree::Condition::Less { threshold, .. } = branch.condition else {
                    unreachable!()
                };
                let value = row[branch.feature as usize];
                let left = if value.is_nan() { branch.default_left } else { value.min(f32::MAX) < threshold };
                node = &tree.nodes[branch.children[usize::from(!left)] as usize];
            }
            node.value
        };
        let right: Vec<f32> =
            values.chunks(3).map(|row| forest.trees().map(|(tree, _)| leaf(tree, row)).sum()).collect();
        for gpu in every_path() {
            assert!(
                Predictor::new(gpu, &forest).margins(Floats::row_major(&values, 3))? == right,
                "depth {depth}"
            );
        }
    }
    Ok(())
}
