//! A set of rows' labels and weights on the device, with their objective.

use super::{
    Metric, Objective,
    kernels::{self, METRIC_ROWS, RowsParams, WORKGROUP_SIZE},
};
use crate::{
    DeviceBuffer, Error, Gpu, Result, View, ViewMut,
    error::check_len,
    gpu::{Commands, Grid, Kernel, Recording, Span},
    grow::{ExactSum, Ranks, kept::Kept},
    tree::matrix::PAIR_BYTES,
};

/// `Softmax` in `shaders/shared/rows_in_classes.wgsl`.
const SOFTMAX_BYTES: u64 = 20;

/// Runs of rows start on multiples of this, where a binding may.
const ROW_ALIGNMENT: u64 = 64;

/// A thread loops over this many classes at most.
const MAX_CLASSES_AT_ONCE: u64 = 4096;

/// An exponential costs about as much as going through this many values.
const ROW_COST: u64 = 16;

/// A buffer of metrics has this many.
const SUMS_IN_BUFFER: usize = 64;

/// One rank's labels and weights for a set of rows. It records their objective's gradient pairs, and metrics, with the
/// same bits on every driver. Margins and pairs are laid out class after class.
///
/// It holds on to the buffers of its latest calls, and creates nothing while those repeat.
#[derive(derive_more::Debug)]
#[debug("Labels of {} rows, for {:?}", rows.labels.len(), rows.objective)]
pub struct Labels {
    pairs: Kept<[wgpu::Buffer; 2], [u64; 2], Recording>,
    metrics: Kept<wgpu::Buffer, (u64, Metric, usize), Recording>,
    /// The metrics that have been recorded and not read, and their sums. Those of others are 0.
    waiting: Vec<Metric>,
    sums: Vec<DeviceBuffer<ExactSum>>,
    /// The sum of the weights, and the part of the loss that no margin changes.
    constants: [ExactSum; 2],
    rows: Rows,
}

struct Rows {
    objective: Objective,
    labels: DeviceBuffer<f32>,
    weights: Option<DeviceBuffer<f32>>,
    softmax: DeviceBuffer<u32>,
    /// The most rows in one dispatch.
    run_rows: u64,
}

impl Labels {
    /// With no weights, each row has the weight 1. A row of weight 0 has no effect, but needs a label like any other.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument), with the row, for a label that the objective cannot take or a weight
    /// that is negative or not finite; [`Device`](crate::Error::Device) for WGSL that does not compile.
    pub fn new(gpu: &Gpu, objective: Objective, labels: &[f32], weights: Option<&[f32]>) -> Result<Self> {
        objective.check(labels, weights)?;
        let weight = |row: usize| weights.map_or(1.0, |weights| weights[row]);
        let has_factorials = matches!(objective, Objective::Poisson { .. });
        let factorials = (0..labels.len())
            .filter(|_| has_factorials)
            .map(|row| libm::lgammaf(labels[row] + 1.0) * weight(row));
        let run_rows = (gpu.max_binding_bytes() / SOFTMAX_BYTES / ROW_ALIGNMENT).max(1) * ROW_ALIGNMENT;
        let softmax_rows = if objective.classes() > 1 { run_rows.min(labels.len() as u64) } else { 0 };
        let rows = Rows {
            labels: gpu.upload(labels)?,
            weights: weights.map(|weights| gpu.upload(weights)).transpose()?,
            softmax: gpu.zeros((softmax_rows * SOFTMAX_BYTES / 4) as usize)?,
            run_rows,
            objective,
        };
        if let Objective::Wgsl(_) = rows.objective {
            let explain = |error| match error {
                Error::Device { message } => Error::Device {
                    message: format!(
                        "{message} (an objective defines `fn pair(margin: f32, label: f32) -> vec2<f32>`, and no name of its kernel's)"
                    ),
                },
                other => other,
            };
            gpu.pipeline(&kernels::objective(&rows.objective).variant).map_err(explain)?;
        }
        Ok(Self {
            pairs: Kept::new(1),
            metrics: Kept::new(1),
            waiting: Vec::new(),
            sums: Vec::new(),
            constants: [(0..labels.len()).map(weight).collect(), factorials.collect()],
            rows,
        })
    }

    /// Records writing each row's gradient and hessian for each class, times its weight.
    pub fn record_pairs<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        margins: impl Into<View<'a, f32>>,
        pairs: impl Into<ViewMut<'a, [f32; 2]>>,
    ) -> Result<()> {
        let (rows, gpu, pairs) = (&self.rows, self.rows.labels.gpu(), pairs.into());
        let margins = rows.margins(margins.into())?;
        check_len("the buffer of gradient pairs", pairs.len(), rows.len())?;
        let pairs = pairs.storage(gpu, "the buffer of gradient pairs")?;
        let buffers = [margins, pairs].map(|span| span.buffer.clone());
        let make = || gpu.prepare(|commands| rows.write_pairs(commands, margins, pairs));
        gpu.replay(encoder, &[self.pairs.get(buffers, [margins.offset, pairs.offset], make)?])
    }

    /// Records measuring `margins`. The sum stays on the device until [`read_metrics`](Self::read_metrics).
    pub fn record_metric<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        metric: Metric,
        margins: impl Into<View<'a, f32>>,
    ) -> Result<()> {
        let (rows, gpu, place) = (&self.rows, self.rows.labels.gpu(), self.waiting.len());
        rows.objective.check_metric(metric)?;
        let margins = rows.margins(margins.into())?;
        if place == self.sums.len() * SUMS_IN_BUFFER {
            self.sums.push(gpu.zeros(SUMS_IN_BUFFER)?);
        }
        let bytes = size_of::<ExactSum>() as u64;
        let sum =
            self.sums[place / SUMS_IN_BUFFER].span().part((place % SUMS_IN_BUFFER) as u64 * bytes, bytes);
        let make = || gpu.prepare(|commands| rows.add_errors(commands, metric, margins, sum));
        gpu.replay(
            encoder,
            &[self.metrics.get(margins.buffer.clone(), (margins.offset, metric, place), make)?],
        )?;
        self.waiting.push(metric);
        Ok(())
    }

    /// Waits, and returns the metrics that have been recorded since the last call, over all ranks' rows. Every rank calls it, once it has
    /// submitted the same metrics. Rows are summed with no rounding, so the values do not depend on how they are sharded.
    ///
    /// With no weight at all, a metric is NaN.
    pub fn read_metrics(&mut self, ranks: &impl Ranks) -> Result<Vec<f64>> {
        let (peers, objective, waiting) =
            (ranks.peers(), &self.rows.objective, std::mem::take(&mut self.waiting));
        let read = self.rows.take_sums(&self.sums, waiting.len()).inspect_err(|_| {
            // They may not be 0.
            (self.sums, self.metrics) = (Vec::new(), Kept::new(1));
        });
        let sums = peers.agree(read)?;
        peers.check_same(&[
            ("the objective", format!("{:?}", objective.in_shader())),
            ("the metrics", format!("{waiting:?}")),
        ])?;
        let totals = peers.totals(&[&self.constants[..], &sums].concat())?;
        let value = |(&metric, &sum): (&Metric, &f64)| {
            let mean = (sum + if metric == Metric::Loss { totals[1] } else { 0.0 }) / totals[0];
            if objective.has_root(metric) { mean.sqrt() } else { mean }
        };
        Ok(waiting.iter().zip(&totals[2..]).map(value).collect())
    }
}

/// Rows and classes that one dispatch takes.
#[derive(Clone, Copy)]
struct Block {
    first_row: u64,
    rows: u64,
    first_class: u64,
    classes: u64,
}

impl Rows {
    fn len(&self) -> usize {
        self.labels.len().saturating_mul(self.objective.classes())
    }

    fn margins<'a>(&self, margins: View<'a, f32>) -> Result<Span<'a>> {
        check_len("the buffer of margins", margins.len(), self.len())?;
        margins.storage(self.labels.gpu(), "the buffer of margins")
    }

    /// Reads the first `count`, and leaves them 0.
    fn take_sums(&self, buffers: &[DeviceBuffer<ExactSum>], count: usize) -> Result<Vec<ExactSum>> {
        let gpu = self.labels.gpu();
        let spans: Vec<_> =
            buffers[..count.div_ceil(SUMS_IN_BUFFER)].iter().map(DeviceBuffer::span).collect();
        let mut sums: Vec<ExactSum> = bytemuck::pod_collect_to_vec(&gpu.run_and_read(&[], &spans)?);
        sums.truncate(count);
        if let Some(index) = sums.iter().position(|sum| sum.terms() != self.labels.len() as i64) {
            bail!("metric {index} of these {count} was recorded, but its encoder was not submitted");
        }
        let clear = |commands: &mut Commands<'_>| {
            spans.iter().for_each(|&span| commands.clear_words(span));
            Ok(sums)
        };
        gpu.run(|encoder| gpu.record(encoder, clear))
    }

    /// Each run of rows, as its blocks.
    fn runs(&self) -> impl Iterator<Item = Vec<Block>> {
        let (all_rows, all_classes) = (self.labels.len() as u64, self.objective.classes() as u64);
        let fitting = (self.labels.gpu().max_binding_bytes() / PAIR_BYTES / all_rows.max(1))
            .clamp(1, MAX_CLASSES_AT_ONCE);
        (0..all_rows).step_by(self.run_rows as usize).map(move |first_row| {
            let rows = self.run_rows.min(all_rows - first_row);
            let block = |first_class| Block {
                first_row,
                rows,
                first_class,
                classes: fitting.min(all_classes - first_class),
            };
            (0..all_classes).step_by(fitting as usize).map(block).collect()
        })
    }

    /// The binding of a block's values, which have `bytes` each, and where they start in it.
    fn window<'a>(&self, values: Span<'a>, bytes: u64, block: Block) -> (Span<'a>, u32) {
        let step = self.labels.len() as u64;
        let own = values.part(
            bytes * (block.first_class * step + block.first_row),
            bytes * ((block.classes - 1) * step + block.rows),
        );
        self.labels.gpu().window(own, bytes)
    }

    fn dispatch(
        &self,
        commands: &mut Commands<'_>,
        (kernel, task): (&Kernel<RowsParams>, u32),
        block: Block,
        margins: Span<'_>,
        (results, results_at): (Span<'_>, u32),
    ) -> Result<()> {
        let (margins, margins_at) = self.window(margins, 4, block);
        let params = RowsParams {
            rows: block.rows as u32,
            first_class: block.first_class as u32,
            classes: block.classes as u32,
            class_step: self.labels.len() as u32,
            margins_at,
            results_at,
            has_weights: self.weights.is_some().into(),
            setting: self.objective.in_shader().1.to_bits(),
            task,
        };
        let [labels, weights] = [&self.labels, self.weights.as_ref().unwrap_or(&self.labels)]
            .map(|per_row| per_row.span().part(4 * block.first_row, 4 * block.rows));
        let bindings = [
            ("margins", margins),
            ("labels", labels),
            ("weights", weights),
            ("softmax", self.softmax.span()),
            ("results", results),
        ];
        let workgroup_rows =
            if kernel.variant.entry_point == "metric" { METRIC_ROWS } else { WORKGROUP_SIZE };
        commands.dispatch(
            kernel,
            params,
            &bindings,
            Grid::covering(block.rows, workgroup_rows, ROW_COST * block.classes),
        )
    }

    /// With several classes, fills `softmax` for a run of rows.
    fn normalise(&self, commands: &mut Commands<'_>, run: &[Block], margins: Span<'_>) -> Result<()> {
        let stages = (0..2).filter(|_| self.objective.classes() > 1);
        (stages.flat_map(|stage| run.iter().map(move |&block| (stage, block)))).try_for_each(
            |(stage, block)| {
                self.dispatch(commands, (&kernels::softmax(), stage), block, margins, (margins.part(0, 0), 0))
            },
        )
    }

    fn write_pairs(&self, commands: &mut Commands<'_>, margins: Span<'_>, pairs: Span<'_>) -> Result<()> {
        let kernel = kernels::objective(&self.objective);
        self.runs().try_for_each(|run| {
            self.normalise(commands, &run, margins)?;
            run.iter().try_for_each(|&block| {
                self.dispatch(commands, (&kernel, 0), block, margins, self.window(pairs, PAIR_BYTES, block))
            })
        })
    }

    fn add_errors(
        &self,
        commands: &mut Commands<'_>,
        metric: Metric,
        margins: Span<'_>,
        sum: Span<'_>,
    ) -> Result<()> {
        let (kernel, sum) = (kernels::metric(&self.objective), commands.gpu.window(sum, 4));
        self.runs().try_for_each(|run| {
            self.normalise(commands, &run, margins)?;
            self.dispatch(commands, (&kernel, metric as u32), Block { classes: 1, ..run[0] }, margins, sum)
        })
    }
}
