//! A whole tree from the kernels alone, in one submission, with nothing read back.
//!
//! The tree is a full binary heap: level `d` is entries `2^d..2^(d + 1)`, and node `i` has the children `2i` and
//! `2i + 1`. A node that does not split passes its rows to its left child. So every size is known in advance.

use ringfold::{
    DeviceBuffer, Gpu, Result,
    tree::{
        BinLayout, BinMatrix, Gradients, HistogramBuilder, Leaves, NodeRange, NodeSplits, Partitioner,
        RowSet, Split, SplitOptions, SplitSearch,
    },
    wgpu::CommandEncoder,
};

/// The kernels and the buffers for trees of one depth.
#[derive(Debug)]
pub struct HeapTree {
    builder: HistogramBuilder,
    search: SplitSearch,
    partitioner: Partitioner,
    leaves: Leaves,
    rows: RowSet,
    histograms: DeviceBuffer<i64>,
    parents: DeviceBuffer<i64>,
    lighter: DeviceBuffer<i64>,
    ranges: DeviceBuffer<NodeRange>,
    weights: DeviceBuffer<f32>,
    splits: DeviceBuffer<Split>,
}

impl HeapTree {
    pub(crate) fn new(gpu: &Gpu, matrix: &BinMatrix, depth: u32) -> Result<Self> {
        let (builder, rows, leaves) =
            (HistogramBuilder::new(matrix)?, RowSet::new(gpu, matrix.rows())?, 1 << depth);
        let mut ranges = gpu.zeros(2 * leaves)?;
        ranges.view_mut(1..2)?.write(&[rows.root()])?;
        Ok(Self {
            search: SplitSearch::new(matrix, SplitOptions::default())?,
            partitioner: Partitioner::atomic(matrix),
            leaves: Leaves::new(gpu),
            histograms: gpu.zeros(leaves / 2 * builder.node_len())?,
            parents: gpu.zeros(leaves / 2 * builder.node_len())?,
            lighter: gpu.zeros(leaves / 4 * builder.node_len())?,
            weights: gpu.zeros(2 * leaves)?,
            splits: gpu.zeros(leaves)?,
            builder,
            rows,
            ranges,
        })
    }

    /// Records growing a tree, and adding it to `margins`.
    pub(crate) fn record(
        &mut self,
        encoder: &mut CommandEncoder,
        gradients: &mut Gradients,
        learning_rate: f32,
        margins: &mut DeviceBuffer<f32>,
    ) -> Result<()> {
        self.rows.record_reset(encoder)?;
        gradients.record_local_scale(encoder)?;
        let leaves = self.splits.len();
        (0..leaves.ilog2()).try_for_each(|depth| self.record_level(encoder, gradients, 1 << depth))?;
        let (ranges, weights) = (self.ranges.view(leaves..)?, self.weights.view(leaves..)?);
        self.leaves.record_add(encoder, &self.rows, ranges, weights, learning_rate, margins)
    }

    /// Splits the level that has `count` nodes.
    fn record_level(
        &mut self,
        encoder: &mut CommandEncoder,
        gradients: &Gradients,
        count: usize,
    ) -> Result<()> {
        std::mem::swap(&mut self.parents, &mut self.histograms);
        let (level, len) = (count..2 * count, count * self.builder.node_len());
        let (ranges, histograms) = (self.ranges.view(level.clone())?, self.histograms.view_mut(..len)?);
        if count == 1 {
            self.builder.record(encoder, &self.rows, gradients, ranges, histograms)?;
        } else {
            let splits = self.splits.view(count / 2..count)?;
            self.builder.record_lighter(
                encoder,
                &self.rows,
                gradients,
                ranges,
                splits,
                self.lighter.view_mut(..len / 2)?,
            )?;
            let (parents, lighter) = (self.parents.view(..len / 2)?, self.lighter.view(..len / 2)?);
            self.builder.record_children(encoder, splits, parents, lighter, histograms)?;
        }
        let (splits, weights) =
            (self.splits.view_mut(level.clone())?, self.weights.view_mut(2 * count..4 * count)?);
        self.search.record(encoder, gradients, self.histograms.view(..len)?, None, splits, weights)?;

        let (ranges, children) = self.ranges.view_mut(count..4 * count)?.split_at(count)?;
        let nodes = NodeSplits::device(&ranges, self.splits.view(level)?, None);
        self.partitioner.record(encoder, &mut self.rows, nodes, children)
    }
}

fn main() -> Result<()> {
    // Every pair of 16 bins, with their product as the label. Margins start at 0.
    let (gpu, bins) = (Gpu::open()?, (0..=255u8).map(|row| [row / 16, row % 16]).collect::<Vec<_>>());
    let matrix =
        BinMatrix::upload(&gpu, BinLayout::Dense { missing: None }, 256, &[0, 16, 32], bins.as_flattened())?;
    let pairs: Vec<_> = bins.iter().map(|&[a, b]| [-f32::from(a * b), 1.0]).collect();
    let (mut gradients, mut margins) = (Gradients::new(gpu.upload(&pairs)?)?, gpu.zeros(256)?);

    let mut tree = HeapTree::new(&gpu, &matrix, 3)?;
    gpu.submit(|encoder| tree.record(encoder, &mut gradients, 1.0, &mut margins))?;
    for (node, split) in
        tree.splits.to_vec()?.iter().enumerate().skip(1).filter(|(_, split)| !split.is_none())
    {
        println!("node {node}: feature {}, global bins up to {} go left", split.feature, split.split_cond);
    }
    println!("15 × 15 is about {}", margins.to_vec()?[255]);
    Ok(())
}
