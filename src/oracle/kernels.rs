//! Each kernel beside its right answer. Every function returns how many values differ.

use crate::{
    Element, ElementType, Gpu, ReduceOp, Result,
    tree::{
        BinMatrix, Gradients, HistogramBuilder, Leaves, NodeRange, NodeSplits, Partitioner, RowSet, Split,
        SplitOptions, SplitSearch,
    },
};

use super::{
    count_wrong, mix,
    numbers::{self, from_bits, to_bits, with_element},
    scene::{Rule, Scene},
};

/// `Gpu::record_fold` on `len` elements that start `offsets` into their buffers.
pub fn fold(gpu: &Gpu, element: ElementType, op: ReduceOp, len: usize, offsets: [usize; 2]) -> Result<usize> {
    fn typed<T: Element>(gpu: &Gpu, op: ReduceOp, len: usize, [to, from]: [usize; 2]) -> Result<usize> {
        let (element, edges) = (T::TYPE, numbers::edges(T::TYPE));
        let rounds = element.is_float() && !matches!(op, ReduceOp::Min | ReduceOp::Max);
        let value = |rank, index| {
            if rounds {
                numbers::tame(element, op, 2, rank, index)
            } else {
                numbers::wild(element, &edges, rank, index)
            }
        };
        let upload = |rank, len| {
            gpu.upload(&(0..len).map(|index| from_bits::<T>(value(rank, index))).collect::<Vec<_>>())
        };
        let (mut dst, src) = (upload(0, to + len + 3)?, upload(1, from + len)?);
        gpu.submit(|encoder| gpu.record_fold(encoder, dst.view_mut(to..to + len)?, src.view(from..)?, op))?;
        let expected = |index| match (to..to + len).contains(&index) && op != ReduceOp::Local {
            true => numbers::reduce(element, op, &[value(0, index), value(1, index - to + from)]),
            false => value(0, index),
        };
        Ok(dst
            .to_vec()?
            .into_iter()
            .enumerate()
            .filter(|&(index, actual)| !numbers::same(element, to_bits(actual), expected(index)))
            .count())
    }
    with_element!(element, T => typed::<T>(gpu, op, len, offsets))
}

/// Compares a partitioned row set with the stable answer. Unless `stable`, each child may be in any
/// order.
pub fn compare_partition(
    mut ids: Vec<u32>,
    children: &[NodeRange],
    mut expected: (Vec<u32>, Vec<NodeRange>),
    stable: bool,
) -> usize {
    for child in expected.1.iter().filter(|_| !stable) {
        ids[child.positions()].sort_unstable();
        expected.0[child.positions()].sort_unstable();
    }
    count_wrong(&ids, &expected.0) + count_wrong(children, &expected.1)
}

pub fn partition(
    gpu: &Gpu,
    scene: &Scene,
    matrix: &BinMatrix,
    nodes: usize,
    stable: bool,
    on_device: bool,
) -> Result<usize> {
    let (mut ids, (ranges, splits, words)) = (scene.shuffled(), scene.nodes(nodes));
    let mut rows = RowSet::from_ids(gpu, &ids)?;
    let tables = (gpu.upload(&ranges)?, gpu.upload(&splits)?, gpu.upload(&words)?);
    let batch = if on_device {
        NodeSplits::device(&tables.0, &tables.1, &tables.2)
    } else {
        NodeSplits::host(&ranges, &splits, &words)
    };
    let children = if stable { Partitioner::stable(matrix) } else { Partitioner::atomic(matrix) }
        .partition(&mut rows, batch)?;
    let expected = scene.partition(&mut ids, &ranges, &splits, &words);
    Ok(compare_partition(rows.ids().to_vec()?, &children, (ids, expected), stable))
}

/// One whole level. The counts are for the histograms, the search, the subtraction and the leaves.
pub fn level(gpu: &Gpu, scene: &Scene, matrix: &BinMatrix, nodes: usize, rule: Rule) -> Result<[usize; 4]> {
    let (mut ids, ranges, pairs) = (scene.shuffled(), scene.nodes(nodes).0, scene.gradients());
    let mask_words = scene.features().div_ceil(32);
    let masks: Vec<_> =
        (0..(nodes * mask_words) as u64).map(|word| (mix(word) | mix(!word)) as u32).collect();
    let options = SplitOptions::default().l1(rule[0]).l2(rule[1]).min_child_weight(rule[2]).min_gain(rule[3]);

    let (mut builder, mut search, mut leaves) =
        (HistogramBuilder::new(matrix)?, SplitSearch::new(matrix, options)?, Leaves::new(gpu));
    let (mut rows, mut gradients) = (RowSet::from_ids(gpu, &ids)?, Gradients::new(gpu.upload(&pairs)?)?);
    let (device_ranges, device_masks, node_len) =
        (gpu.upload(&ranges)?, gpu.upload(&masks)?, builder.node_len());
    let (mut parents, mut lighter, mut both) =
        (gpu.zeros(nodes * node_len)?, gpu.zeros(nodes * node_len)?, gpu.zeros(2 * nodes * node_len)?);
    let (mut splits, mut weights, mut children) =
        (gpu.zeros(nodes)?, gpu.zeros(2 * nodes)?, gpu.zeros(2 * nodes)?);
    let (mut predictions, mut leaf_of_row) = (gpu.upload(&vec![0.7f32; scene.rows])?, gpu.zeros(scene.rows)?);
    let leaf_ids = gpu.upload(&(1..=2 * nodes as u32).collect::<Vec<_>>())?;
    gpu.submit(|encoder| {
        gradients.record_local_scale(encoder)?;
        builder.record(encoder, &rows, &gradients, &device_ranges, &mut parents)?;
        search.record(encoder, &gradients, &parents, &device_masks, &mut splits, &mut weights)?;
        Partitioner::atomic(matrix).record(
            encoder,
            &mut rows,
            NodeSplits::device(&device_ranges, &splits, None),
            &mut children,
        )?;
        builder.record_lighter(encoder, &rows, &gradients, &children, &splits, &mut lighter)?;
        builder.record_children(encoder, &splits, &parents, &lighter, &mut both)?;
        leaves.record_assign(encoder, &rows, &children, &leaf_ids, &mut leaf_of_row)?;
        leaves.record_add(encoder, &rows, &children, &weights, 0.3, &mut predictions)
    })?;

    let units = gradients.units()?;
    let right_parents = scene.histograms(&ids, &ranges, &pairs, units);
    let best = |(node, histogram)| {
        scene.best_split(histogram, units, rule, |feature| {
            masks[node * mask_words + feature / 32] >> (feature % 32) & 1 == 1
        })
    };
    let (right_splits, right_weights): (Vec<Split>, Vec<[f32; 2]>) =
        right_parents.chunks(node_len).enumerate().map(best).unzip();
    let right_children = scene.partition(&mut ids, &ranges, &right_splits, &[]);
    let (mut right_predictions, mut right_leaves) = (vec![0.7; scene.rows], vec![0; scene.rows]);
    for (leaf, (child, weight)) in (1..).zip(right_children.iter().zip(right_weights.as_flattened())) {
        for &row in &ids[child.positions()] {
            right_predictions[row as usize] += 0.3 * weight;
            right_leaves[row as usize] = leaf;
        }
    }
    Ok([
        count_wrong(&parents.to_vec()?, &right_parents),
        count_wrong(&splits.to_vec()?, &right_splits)
            + count_wrong(&weights.to_vec()?, right_weights.as_flattened()),
        count_wrong(&both.to_vec()?, &scene.histograms(&ids, &right_children, &pairs, units)),
        count_wrong(&predictions.to_vec()?, &right_predictions)
            + count_wrong(&leaf_of_row.to_vec()?, &right_leaves),
    ])
}
