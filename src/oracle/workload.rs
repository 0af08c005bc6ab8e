//! One level of a tree over a dense `u8` matrix. The criterion benchmarks use it too.

use crate::{
    DeviceBuffer, Error, Gpu, Result,
    tree::{
        BinMatrix, Gradients, HistogramBuilder, NodeRange, NodeSplits, Partitioner, RowSet, Split,
        SplitOptions, SplitSearch,
    },
    wgpu::CommandEncoder,
};

use super::{
    count_wrong, growth,
    kernels::compare_partition,
    mix,
    scene::{Rule, Scene},
};

/// Every node splits its first feature in half.
const SPLIT_COND: i32 = 127;

const DEFAULT_RULE: Rule = [0.0, 1.0, 1.0, 0.0];

pub fn scene(rows: usize, features: usize) -> Scene {
    Scene::new(rows, &vec![256; features], 0, 1)
}

/// The margins after one tree of the grower's default options and this `depth`, from margins of 0.
pub fn margins_after_round(scene: &Scene, depth: u32) -> Vec<f32> {
    let pairs = scene.gradients();
    let units = growth::units(&pairs);
    let mut ids: Vec<_> = (0..scene.rows as u32).collect();
    let mut margins = vec![0.0; scene.rows];
    let mut nodes = vec![(NodeRange::from(0..scene.rows as u32), 0)];
    while let Some((range, level)) = nodes.pop() {
        let histogram = scene.histograms(&ids, &[range], &pairs, units);
        let (split, _) = scene.best_split(&histogram, units, DEFAULT_RULE, |_| level < depth);
        if split.is_none() {
            ids[range.positions()].iter().for_each(|&row| margins[row as usize] = 0.3 * split.weight);
        } else {
            nodes.extend(
                scene
                    .partition(&mut ids, &[range], &[split], &[])
                    .into_iter()
                    .map(|child| (child, level + 1)),
            );
        }
    }
    margins
}

/// A level's nodes. Each holds rows from all over the matrix, in order, as after real splits.
pub struct Level<'a> {
    gpu: &'a Gpu,
    scene: &'a Scene,
    host_ids: Vec<u32>,
    host_ranges: Vec<NodeRange>,
    ids: DeviceBuffer<u32>,
    rows: RowSet,
    ranges: DeviceBuffer<NodeRange>,
    splits: DeviceBuffer<Split>,
    children: DeviceBuffer<NodeRange>,
}

impl<'a> Level<'a> {
    /// With `one_node`, the same rows in the same order form a single node.
    pub fn new(gpu: &'a Gpu, scene: &'a Scene, depth: u32, one_node: bool) -> Result<Self> {
        let mut members = vec![Vec::new(); 1 << depth];
        (0..scene.rows as u32).for_each(|row| members[mix(row.into()) as usize % (1 << depth)].push(row));
        let host_ids = members.concat();
        let lens = if one_node { vec![scene.rows] } else { members.iter().map(Vec::len).collect() };
        let host_ranges: Vec<NodeRange> = lens
            .iter()
            .scan(0, |end, &len| Some((std::mem::replace(end, *end + len as u32)..*end).into()))
            .collect();
        Ok(Self {
            gpu,
            scene,
            ids: gpu.upload(&host_ids)?,
            rows: RowSet::from_buffer(gpu.upload(&host_ids)?)?,
            ranges: gpu.upload(&host_ranges)?,
            splits: gpu.upload(&vec![Split::numeric(0, SPLIT_COND, false); lens.len()])?,
            children: gpu.zeros(2 * lens.len())?,
            host_ids,
            host_ranges,
        })
    }

    pub fn reset(&mut self) -> Result<()> {
        self.gpu.submit(|encoder| {
            encoder.copy_buffer_to_buffer(self.ids.raw(), 0, self.rows.ids().raw(), 0, self.ids.raw().size());
            Ok(())
        })
    }

    pub fn partition(&mut self, encoder: &mut CommandEncoder, partitioner: &mut Partitioner) -> Result<()> {
        partitioner.record(
            encoder,
            &mut self.rows,
            NodeSplits::device(&self.ranges, &self.splits, None),
            &mut self.children,
        )
    }

    pub fn wrong_rows(&self, stable: bool) -> Result<usize> {
        let mut ids = self.host_ids.clone();
        let expected = self.scene.partition(&mut ids, &self.host_ranges, &self.splits.to_vec()?, &[]);
        let children = self.children.to_vec()?;
        Ok(compare_partition(self.rows.ids().to_vec()?, &children, (ids, expected), stable))
    }
}

/// What a level needs for its histograms and its split search.
pub struct Histograms {
    pairs: Vec<[f32; 2]>,
    gradients: Gradients,
    builder: HistogramBuilder,
    search: SplitSearch,
    sums: DeviceBuffer<i64>,
    weights: DeviceBuffer<f32>,
}

impl Histograms {
    pub fn new(level: &Level<'_>, matrix: &BinMatrix) -> Result<Self> {
        let (gpu, pairs, nodes) = (level.gpu, level.scene.gradients(), level.ranges.len());
        let mut gradients = Gradients::new(gpu.upload(&pairs)?)?;
        gpu.submit(|encoder| gradients.record_local_scale(encoder))?;
        let (builder, search) =
            (HistogramBuilder::new(matrix)?, SplitSearch::new(matrix, SplitOptions::default())?);
        if nodes > builder.max_nodes() {
            let most = builder.max_nodes();
            return Err(Error::other(format!(
                "the number of histograms in one call is {nodes}, over the limit of {most}"
            )));
        }
        Ok(Self {
            sums: gpu.zeros(nodes * builder.node_len())?,
            weights: gpu.zeros(2 * nodes)?,
            pairs,
            gradients,
            builder,
            search,
        })
    }

    pub fn build(&mut self, encoder: &mut CommandEncoder, level: &Level<'_>) -> Result<()> {
        self.builder.record(encoder, &level.rows, &self.gradients, &level.ranges, &mut self.sums)
    }

    /// Makes every node empty.
    pub fn clear(&mut self, encoder: &mut CommandEncoder) -> Result<()> {
        encoder.clear_buffer(self.sums.raw(), 0, None);
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        8 * self.sums.len()
    }

    pub fn wrong_splits(&self, level: &Level<'_>) -> Result<usize> {
        let units = self.gradients.units()?;
        let best = |histogram| level.scene.best_split(histogram, units, DEFAULT_RULE, |_| true).0;
        let expected: Vec<_> = self.sums.to_vec()?.chunks(self.builder.node_len()).map(best).collect();
        Ok(count_wrong(&level.splits.to_vec()?, &expected))
    }

    pub fn search(&mut self, encoder: &mut CommandEncoder, level: &mut Level<'_>) -> Result<()> {
        self.search.record(encoder, &self.gradients, &self.sums, None, &mut level.splits, &mut self.weights)
    }

    pub fn wrong_sums(&self, level: &Level<'_>) -> Result<usize> {
        let expected =
            level.scene.histograms(&level.host_ids, &level.host_ranges, &self.pairs, self.gradients.units()?);
        Ok(count_wrong(&self.sums.to_vec()?, &expected))
    }
}
