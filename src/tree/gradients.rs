//! Gradient pairs, and the fixed-point scale in which histograms sum them.

use super::{matrix::PAIR_BYTES, variant};
use crate::{DeviceBuffer, Error, Gpu, ReduceOp, Result, ViewMut, error::check_limit, gpu::Span};

/// With more rows, fewer than 22 bits would be left for one gradient.
const MAX_JOB_ROWS: u64 = 1 << 40;

/// Row counts are summed in parts of this many bits, so that those of 4,096 ranks fit in a word.
const PART_BITS: u32 = 20;

/// One `[gradient, hessian]` pair a row, with the scale that turns them into `i64`.
///
/// The scale is a power of two. It depends only on the largest magnitudes and on the number of rows
/// in the whole job, so not on how rows are sharded, and no sum can overflow. Set it whenever the pairs
/// change: with [`share_scale`](Self::share_scale) if histograms will be all-reduced, and otherwise with
/// [`record_local_scale`](Self::record_local_scale).
///
/// ```
/// use ringfold::{Gpu, tree::Gradients};
/// let units = ringfold::run_threads(2, |comm| {
///     let gpu = Gpu::open()?;
///     let pairs = [vec![[0.5, 1.0]], vec![[-300.0, 1.0]; 7]];
///     let (mut gradients, mut device) = (Gradients::new(gpu.upload(&pairs[comm.rank()])?)?, comm.device(&gpu));
///     gradients.share_scale(|words, op| device.all_reduce(words, op))?;
///     gradients.units()
/// })?;
/// assert_eq!(units[0], units[1]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
pub struct Gradients {
    pairs: DeviceBuffer<[f32; 2]>,
    /// The largest magnitudes of a gradient and of a hessian, as the bits of `f32`.
    bounds: DeviceBuffer<u32>,
    /// The rows of all ranks, once they have been counted.
    job_rows: Option<u64>,
    /// The rows that the scale allows for, once there is one.
    scaled_rows: Option<u64>,
}

impl Gradients {
    /// This rank's pairs, with no scale yet.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`].
    pub fn new(pairs: DeviceBuffer<[f32; 2]>) -> Result<Self> {
        Ok(Self { bounds: pairs.gpu().zeros(2)?, pairs, job_rows: None, scaled_rows: None })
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
    /// wait, as [`BadGradient`](Error::BadGradient).
    ///
    /// # Errors
    /// See the [module](super).
    pub fn record_local_scale(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        self.record_bounds(encoder)?;
        self.scaled_rows = Some(self.pairs.len() as u64);
        Ok(())
    }

    /// Sets one scale for all ranks, from their pairs as submitted work leaves them. Every rank calls it, and
    /// `all_reduce` must all-reduce, among them, whatever it is given. The first call also counts their rows,
    /// and waits for that. Bad pairs are reported as by [`record_local_scale`](Self::record_local_scale).
    ///
    /// # Errors
    /// Those of `all_reduce`; [`Error::LimitExceeded`] past 2^40 rows.
    pub fn share_scale(
        &mut self,
        mut all_reduce: impl FnMut(ViewMut<'_, u32>, ReduceOp) -> Result<()>,
    ) -> Result<()> {
        self.scaled_rows = None;
        if self.job_rows.is_none() {
            let rows = self.pairs.len() as u64;
            self.bounds.write(&[(rows % (1 << PART_BITS)) as u32, (rows >> PART_BITS) as u32])?;
            all_reduce((&mut self.bounds).into(), ReduceOp::Sum)?;
            let parts = self.bounds.to_vec()?;
            let total = u64::from(parts[0]) + (u64::from(parts[1]) << PART_BITS);
            check_limit("the number of rows in the job", total, MAX_JOB_ROWS)?;
            self.job_rows = Some(total);
        }
        self.pairs.gpu().submit(|encoder| self.record_bounds(encoder))?;
        all_reduce((&mut self.bounds).into(), ReduceOp::Max)?;
        self.scaled_rows = self.job_rows;
        Ok(())
    }

    fn record_bounds(&self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let (gpu, rows) = (self.pairs.gpu(), self.pairs.len());
        let step = (gpu.max_binding_bytes() / PAIR_BYTES) as usize;
        gpu.record(encoder, |commands| {
            commands.clear_words(self.bounds.span());
            (0..rows).step_by(step).try_for_each(|first_row| {
                let count = step.min(rows - first_row);
                let (pairs, pairs_at) = self.window(first_row, count);
                let (params, threads) = (
                    [first_row as u32, count as u32, pairs_at],
                    variant::strided_threads(gpu.tuning(), count as u64),
                );
                commands.dispatch(
                    &variant::measure(gpu.tuning()),
                    &params,
                    &[gpu.fault_record(), pairs, self.bounds.span()],
                    threads,
                )
            })
        })
    }

    /// Waits, and returns what 1 stands for in a histogram's gradient sums and hessian sums.
    ///
    /// # Errors
    /// As [`Gpu::synchronize`]; [`Error::InvalidArgument`] if no scale has been set.
    pub fn units(&self) -> Result<[f64; 2]> {
        let (_, row_bits) = self.scale(self.pairs.gpu())?;
        let bounds = self.bounds.to_vec()?;
        Ok([0, 1].map(|i| 2f64.powi((bounds[i] >> 23).max(1) as i32 - 188 + row_bits as i32)))
    }

    /// The bounds' binding, and the bits that a row count takes.
    pub(super) fn scale(&self, gpu: &Gpu) -> Result<(Span<'_>, u32)> {
        gpu.check_owns("the buffer of gradient pairs", self.pairs.gpu())?;
        let rows = self.scaled_rows.ok_or_else(|| {
            Error::invalid("the gradients have no scale yet; call `share_scale` or `record_local_scale`")
        })?;
        Ok((self.bounds.span(), rows.next_power_of_two().ilog2()))
    }

    pub(super) fn window(&self, first_row: usize, rows: usize) -> (Span<'_>, u32) {
        self.pairs.gpu().window(
            self.pairs.span().part(first_row as u64 * PAIR_BYTES, rows as u64 * PAIR_BYTES),
            PAIR_BYTES,
        )
    }
}
