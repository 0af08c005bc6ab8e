//! A squared-error booster. `docs/boosting.md` walks through it.
//!
//! A tree is a full binary heap: level `d` is entries `2^d..2^(d + 1)`, and node `i` has children `2i`
//! and `2i + 1`. A node that does not split passes its rows to its left child. So every size is known
//! in advance, and nothing has to be read back while a tree grows.

use std::ops::Range;

use ringfold::{
    Communicator, DeviceBuffer, DeviceCommunicator, Error, Gpu, ReduceOp, Result,
    tree::{
        BinMatrix, Gradients, HistogramBuilder, Leaves, NodeRange, NodeSplits, Partitioner, RowSet, Split,
        SplitOptions, SplitSearch,
    },
    wgpu::CommandEncoder,
};

use crate::{case::Case, squared_error::SquaredError};

#[derive(Clone, Copy)]
pub struct Settings {
    pub rounds: u32,
    pub max_depth: u32,
    pub eta: f32,
    pub base_score: f32,
    pub options: SplitOptions,
}

impl Settings {
    pub fn read(case: &Case) -> Result<Self> {
        let missing = |name| Error::other(format!("the case has no `{name}`, so it is not one for training"));
        let number = |name| case.setting::<f32>(name)?.ok_or_else(|| missing(name));
        let whole = |name| case.setting::<u32>(name)?.ok_or_else(|| missing(name));
        let options =
            SplitOptions::default().l2(number("lambda")?).min_child_weight(number("min_child_weight")?);
        let this = Self {
            rounds: whole("rounds")?,
            max_depth: whole("max_depth")?,
            eta: number("eta")?,
            base_score: number("base_score")?,
            options,
        };
        if !(1..=20).contains(&this.max_depth) {
            return Err(Error::other(format!("max_depth is {}, and must be from 1 to 20", this.max_depth)));
        }
        Ok(this)
    }
}

pub struct Booster {
    gpu: Gpu,
    /// `None` for a rank that is alone, whose whole tree then goes in one submission.
    device: Option<DeviceCommunicator>,
    settings: Settings,
    objective: SquaredError,
    builder: HistogramBuilder,
    search: SplitSearch,
    partitioner: Partitioner,
    leaves: Leaves,
    rows: RowSet,
    gradients: Gradients,
    /// The most nodes whose histograms fit in one buffer, on every rank.
    batch: usize,
    histograms: DeviceBuffer<i64>,
    parents: DeviceBuffer<i64>,
    lighter: DeviceBuffer<i64>,
    ranges: DeviceBuffer<NodeRange>,
    weights: DeviceBuffer<f32>,
    /// The latest tree.
    pub splits: DeviceBuffer<Split>,
    pub predictions: DeviceBuffer<f32>,
}

impl Booster {
    pub fn new(
        comm: &Communicator,
        gpu: &Gpu,
        matrix: &BinMatrix,
        labels: &[f32],
        settings: Settings,
    ) -> Result<Self> {
        let builder = HistogramBuilder::new(matrix)?;
        let (leaf_count, mut batch) = (1 << settings.max_depth, [builder.max_nodes() as u64]);
        comm.all_reduce(&mut batch, ReduceOp::Min)?;
        let batch = (batch[0] as usize).min(leaf_count / 2);

        let (rows, gradients) = (RowSet::new(gpu, labels.len())?, Gradients::new(gpu.zeros(labels.len())?)?);
        let (predictions, labels) =
            (gpu.upload(&vec![settings.base_score; labels.len()])?, gpu.upload(labels)?);
        let mut ranges = gpu.zeros(2 * leaf_count)?;
        ranges.view_mut(1..2)?.write(&[rows.root()])?;
        Ok(Self {
            gpu: gpu.clone(),
            device: (comm.size() > 1).then(|| comm.device(gpu)),
            // Inside `submit`, wgpu's complaints come back as errors.
            objective: gpu.submit(|_| Ok(SquaredError::new(gpu, &predictions, &labels, &gradients)))?,
            search: SplitSearch::new(matrix, settings.options)?,
            partitioner: Partitioner::atomic(matrix),
            leaves: Leaves::new(gpu),
            histograms: gpu.zeros(batch * builder.node_len())?,
            parents: gpu.zeros(batch * builder.node_len())?,
            lighter: gpu.zeros(batch / 2 * builder.node_len())?,
            weights: gpu.zeros(2 * leaf_count)?,
            splits: gpu.zeros(leaf_count)?,
            settings,
            builder,
            rows,
            gradients,
            batch,
            ranges,
            predictions,
        })
    }

    /// Grows one tree, and adds it to the predictions.
    pub fn round(&mut self) -> Result<()> {
        self.gpu.clone().submit(|encoder| {
            self.objective.record(encoder);
            self.rows.record_reset(encoder)?;
            match &mut self.device {
                None => self.gradients.record_local_scale(encoder)?,
                Some(device) => {
                    submit_so_far(&self.gpu, encoder);
                    self.gradients.share_scale(|words, op| device.all_reduce(words, op))?;
                }
            }
            (0..self.settings.max_depth).try_for_each(|depth| self.grow_level(encoder, 1 << depth))?;

            let leaves = 1 << self.settings.max_depth..;
            let (ranges, weights) = (self.ranges.view(leaves.clone())?, self.weights.view(leaves)?);
            self.leaves.record_add(
                encoder,
                &self.rows,
                ranges,
                weights,
                self.settings.eta,
                &mut self.predictions,
            )
        })
    }

    /// Splits the level that has `count` nodes.
    fn grow_level(&mut self, encoder: &mut CommandEncoder, count: usize) -> Result<()> {
        if count > 1 && count <= self.batch {
            self.search_by_subtraction(encoder, count / 2..count)?;
        } else {
            for first in (count..2 * count).step_by(self.batch) {
                self.search_directly(encoder, first..(first + self.batch).min(2 * count))?;
            }
        }
        let (level, children) = self.ranges.view_mut(count..4 * count)?.split_at(count)?;
        let nodes = NodeSplits::device(&level, self.splits.view(count..2 * count)?, None);
        self.partitioner.record(encoder, &mut self.rows, nodes, children)
    }

    fn search_directly(&mut self, encoder: &mut CommandEncoder, nodes: Range<usize>) -> Result<()> {
        let ranges = self.ranges.view(nodes.clone())?;
        let mut histograms = self.histograms.view_mut(..nodes.len() * self.builder.node_len())?;
        self.builder.record(encoder, &self.rows, &self.gradients, ranges, &mut histograms)?;
        if let Some(device) = &mut self.device {
            submit_so_far(&self.gpu, encoder);
            device.all_reduce(histograms, ReduceOp::Sum)?;
        }
        self.record_search(encoder, nodes)
    }

    /// Sums and all-reduces only the lighter child of each of `parents`.
    fn search_by_subtraction(&mut self, encoder: &mut CommandEncoder, parents: Range<usize>) -> Result<()> {
        std::mem::swap(&mut self.parents, &mut self.histograms);
        let (nodes, len) = (2 * parents.start..2 * parents.end, parents.len() * self.builder.node_len());
        let (children, splits) = (self.ranges.view(nodes.clone())?, self.splits.view(parents)?);
        let mut lighter = self.lighter.view_mut(..len)?;
        self.builder.record_lighter(encoder, &self.rows, &self.gradients, children, splits, &mut lighter)?;
        if let Some(device) = &mut self.device {
            submit_so_far(&self.gpu, encoder);
            device.all_reduce(lighter, ReduceOp::Sum)?;
        }
        let (parents, lighter) = (self.parents.view(..len)?, self.lighter.view(..len)?);
        self.builder.record_children(
            encoder,
            splits,
            parents,
            lighter,
            self.histograms.view_mut(..2 * len)?,
        )?;
        self.record_search(encoder, nodes)
    }

    fn record_search(&mut self, encoder: &mut CommandEncoder, nodes: Range<usize>) -> Result<()> {
        let histograms = self.histograms.view(..nodes.len() * self.builder.node_len())?;
        let weights = self.weights.view_mut(2 * nodes.start..2 * nodes.end)?;
        self.search.record(encoder, &self.gradients, histograms, None, self.splits.view_mut(nodes)?, weights)
    }
}

/// A collective sees only submitted work.
fn submit_so_far(gpu: &Gpu, encoder: &mut CommandEncoder) {
    let recorded = std::mem::replace(encoder, gpu.device().create_command_encoder(&Default::default()));
    gpu.queue().submit([recorded.finish()]);
}

/// The root mean squared error over all ranks' rows.
pub fn rmse(comm: &Communicator, predictions: &[f32], labels: &[f32]) -> Result<f64> {
    let squares = predictions
        .iter()
        .zip(labels)
        .map(|(&prediction, &label)| (f64::from(prediction) - f64::from(label)).powi(2));
    let mut sums = [squares.sum(), labels.len() as f64];
    comm.all_reduce(&mut sums, ReduceOp::Sum)?;
    Ok((sums[0] / sums[1]).sqrt())
}
