//! Gradient pairs, and the fixed-point scale in which histograms sum them.

use wgpu::BufferUsages;

use super::{
    kernels::{self, MeasureParams},
    matrix::PAIR_BYTES,
};
use crate::{
    DeviceBuffer, Gpu, ReduceOp, Result, ViewMut,
    error::check_limit,
    gpu::{Commands, Grid, Span},
};

/// As in `shaders/shared/scale.wgsl`.
const ROW_PART_BITS: u32 = 20;
pub(crate) const MAX_JOB_ROWS: u64 = 1 << 40;

/// As in `unit_powers` of `shaders/shared/fixed_point.wgsl`.
const UNIT_BIAS: u32 = 188;

/// What 1 stands for in sums of gradients and of hessians, from a scale's words.
pub(crate) fn units_of(words: &[u32]) -> Result<[f64; 2]> {
    let job_rows = u64::from(words[2]) + (u64::from(words[3]) << ROW_PART_BITS);
    check_limit("the number of rows in the job", job_rows, MAX_JOB_ROWS)?;
    let row_bits = job_rows.next_power_of_two().ilog2();
    Ok([0, 1].map(|i| 2f64.powi(((words[i] >> 23).max(1) + row_bits) as i32 - UNIT_BIAS as i32)))
}

/// A number of rows, as a scale holds it.
pub(crate) fn row_words(rows: u64) -> [u32; 2] {
    [(rows % (1 << ROW_PART_BITS)) as u32, (rows >> ROW_PART_BITS) as u32]
}

/// Checks `pairs`, and raises the bounds of `scale` to theirs.
pub(crate) fn measure(commands: &mut Commands<'_>, pairs: Span<'_>, scale: Span<'_>) -> Result<()> {
    let (gpu, rows) = (commands.gpu, pairs.len / PAIR_BYTES);
    let step = gpu.max_binding_bytes() / PAIR_BYTES;
    let [rows_low, rows_high] = row_words(rows);
    (0..rows).step_by(step as usize).try_for_each(|first_row| {
        let count = step.min(rows - first_row);
        let (own, gradients_at) =
            gpu.window(pairs.part(first_row * PAIR_BYTES, count * PAIR_BYTES), PAIR_BYTES);
        commands.dispatch(
            &kernels::measure(gpu.tuning()),
            MeasureParams {
                first_row: first_row as u32,
                rows: count as u32,
                gradients_at,
                rows_low,
                rows_high,
            },
            &[("fault", gpu.fault_record()), ("gradients", own), ("scale", scale)],
            Grid::covering(count, kernels::stream_block(gpu.tuning()), 2u32),
        )
    })
}

/// One `[gradient, hessian]` pair a row, with the scale that turns them into `i64`.
///
/// The scale is a power of two. It depends only on the largest magnitudes and on the number of rows
/// in the whole job, so not on how rows are sharded, and no sum can overflow. Set it whenever the pairs
/// change: with [`share_scale`](Self::share_scale) if histograms will be all-reduced, and otherwise with
/// [`record_local_scale`](Self::record_local_scale).
#[derive(Debug)]
pub struct Gradients {
    pairs: DeviceBuffer<[f32; 2]>,
    /// `Scale` in `shaders/shared/scale.wgsl`. It stays on the device, so setting it waits for nothing.
    scale: DeviceBuffer<u32>,
    has_scale: bool,
    /// Whether the scale is from this rank's pairs alone.
    is_local: bool,
}

impl Gradients {
    /// This rank's pairs, with no scale yet.
    pub fn new(pairs: DeviceBuffer<[f32; 2]>) -> Result<Self> {
        Ok(Self {
            scale: pairs.gpu().zeros_with(4, BufferUsages::UNIFORM)?,
            pairs,
            has_scale: false,
            is_local: false,
        })
    }

    /// Pairs of ones for `rows` rows, whose scale is already set, with the unit 1. Their histograms count rows.
    /// They can be all-reduced and subtracted like any others.
    pub fn ones(gpu: &Gpu, rows: usize) -> Result<Self> {
        let mut this = Self::new(gpu.zeros(rows)?)?;
        let ones = vec![[1.0; 2]; rows.min(1 << 20)];
        for first in (0..rows).step_by(1 << 20) {
            let count = ones.len().min(rows - first);
            this.pairs.view_mut(first..first + count)?.write(&ones[..count])?;
        }
        // In a job of one row, these bounds give the unit 1.
        this.scale.write(&[UNIT_BIAS << 23, UNIT_BIAS << 23, 1, 0])?;
        Ok(Self { has_scale: true, ..this })
    }

    /// The pairs, for your objective's shader to bind and write.
    pub fn pairs(&self) -> &DeviceBuffer<[f32; 2]> {
        &self.pairs
    }

    /// The pairs, to write from the host.
    pub fn pairs_mut(&mut self) -> ViewMut<'_, [f32; 2]> {
        (&mut self.pairs).into()
    }

    /// Records setting the scale from this rank's pairs alone. A NaN or an infinity is reported at the next
    /// wait, as [`BadGradient`](crate::Error::BadGradient).
    pub fn record_local_scale(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        self.record_measure(encoder)?;
        (self.has_scale, self.is_local) = (true, true);
        Ok(())
    }

    /// Sets one scale for all ranks, from their pairs as submitted work leaves them. Every rank calls it, and
    /// `all_reduce` must all-reduce, among them, whatever it is given. Each call counts their rows again, so
    /// the ranks may differ from call to call. Bad pairs are reported as by
    /// [`record_local_scale`](Self::record_local_scale), and a job of over 2^40 rows by its histograms.
    pub fn share_scale(
        &mut self,
        mut all_reduce: impl FnMut(ViewMut<'_, u32>, ReduceOp) -> Result<()>,
    ) -> Result<()> {
        (self.has_scale, self.is_local) = (false, false);
        self.pairs.gpu().run(|encoder| self.record_measure(encoder))?;
        all_reduce(self.scale.view_mut(..2)?, ReduceOp::Max)?;
        all_reduce(self.scale.view_mut(2..)?, ReduceOp::Sum)?;
        self.has_scale = true;
        Ok(())
    }

    pub(super) fn has_local_scale(&self) -> bool {
        self.is_local
    }

    fn record_measure(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        self.pairs.gpu().record(encoder, |commands| {
            commands.clear_words(self.scale.span());
            measure(commands, self.pairs.span(), self.scale.span())
        })
    }

    /// Waits, and returns what 1 stands for in a histogram's gradient sums and hessian sums.
    pub fn units(&self) -> Result<[f64; 2]> {
        self.scale(self.pairs.gpu())?;
        units_of(&self.scale.to_vec()?)
    }

    /// The scale's binding.
    pub(super) fn scale(&self, gpu: &Gpu) -> Result<Span<'_>> {
        gpu.check_owns("the buffer of gradient pairs", self.pairs.gpu())?;
        if !self.has_scale {
            bail!("the gradients have no scale yet; call `share_scale` or `record_local_scale`");
        }
        Ok(self.scale.span())
    }

    pub(super) fn window(&self, first_row: usize, rows: usize) -> (Span<'_>, u32) {
        self.pairs.gpu().window(
            self.pairs.span().part(first_row as u64 * PAIR_BYTES, rows as u64 * PAIR_BYTES),
            PAIR_BYTES,
        )
    }
}

/// A pair in whole units, as `shaders/shared/fixed_point.wgsl` rounds it.
pub(crate) fn quantise(pair: [f32; 2], units: [f64; 2]) -> [f64; 2] {
    let [gradient, hessian] = [0, 1].map(|i| (f64::from(pair[i]) / units[i]).round());
    [gradient, if pair[1] > 0.0 { hessian.max(1.0) } else { hessian }]
}
