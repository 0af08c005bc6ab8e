//! Gradient pairs, and the fixed-point scale in which histograms sum them.

use super::{matrix::PAIR_BYTES, variant};
use crate::{DeviceBuffer, Error, Gpu, Result, ViewMut, error::check_limit, gpu::Span};

/// With more rows, fewer than 22 bits would be left for one gradient.
const MAX_JOB_ROWS: u64 = 1 << 40;

/// One `[gradient, hessian]` pair a row, with the scale that turns them into `i64`.
///
/// The scale is a power of two. It depends only on the largest magnitudes and on the number of rows
/// in the whole job, so not on how rows are sharded, and no sum can overflow. Whenever the pairs
/// change, call [`record_bounds`](Self::record_bounds), submit, and all-reduce
/// [`bounds_mut`](Self::bounds_mut) with [`Max`](crate::ReduceOp::Max). Ranks would otherwise sum in
/// different units, so where `job_rows` is more than this rank's rows, kernels refuse to be recorded between
/// `record_bounds` and `bounds_mut`. See
/// [`HistogramBuilder`](super::HistogramBuilder) for an example.
#[derive(Debug)]
pub struct Gradients {
    pairs: DeviceBuffer<[f32; 2]>,
    bounds: DeviceBuffer<u32>,
    row_bits: u32,
    /// Other ranks have rows too.
    sharded: bool,
    /// The bounds are this rank's own, and have not been handed out to be all-reduced.
    local_bounds: bool,
}

impl Gradients {
    /// `job_rows` is the number of rows on all ranks together, and must be the same on each.
    ///
    /// # Errors
    /// [`LimitExceeded`](crate::Error::LimitExceeded) if `job_rows` is fewer than the pairs, or over
    /// 2^40.
    pub fn new(pairs: DeviceBuffer<[f32; 2]>, job_rows: u64) -> Result<Self> {
        check_limit("the number of rows in the job", job_rows, MAX_JOB_ROWS)?;
        check_limit("this rank's share of `job_rows`", pairs.len() as u64, job_rows)?;
        let (row_bits, sharded) = (job_rows.next_power_of_two().ilog2(), job_rows > pairs.len() as u64);
        Ok(Self { bounds: pairs.gpu().zeros(2)?, pairs, row_bits, sharded, local_bounds: false })
    }

    /// The pairs, for your objective's shader to bind and write.
    pub fn pairs(&self) -> &DeviceBuffer<[f32; 2]> {
        &self.pairs
    }

    /// The pairs, to write from the host.
    pub fn pairs_mut(&mut self) -> ViewMut<'_, [f32; 2]> {
        (&mut self.pairs).into()
    }

    /// The largest magnitudes of a gradient and of a hessian, as the bits of `f32`.
    pub fn bounds_mut(&mut self) -> ViewMut<'_, u32> {
        self.local_bounds = false;
        (&mut self.bounds).into()
    }

    /// Records finding this rank's bounds. A NaN or an infinity is reported at the next wait, as
    /// [`BadGradient`](crate::Error::BadGradient).
    ///
    /// # Errors
    /// See the [module](super).
    pub fn record_bounds(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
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
        })?;
        self.local_bounds = self.sharded;
        Ok(())
    }

    /// Waits, and returns what 1 stands for in a histogram's gradient sums and hessian sums.
    ///
    /// # Errors
    /// As [`Gpu::synchronize`].
    pub fn units(&self) -> Result<[f64; 2]> {
        let bounds = self.bounds.to_vec()?;
        Ok([0, 1].map(|i| 2f64.powi((bounds[i] >> 23).max(1) as i32 - 188 + self.row_bits as i32)))
    }

    /// The bounds' binding, and the bits that a row count takes.
    pub(super) fn scale(&self, gpu: &Gpu) -> Result<(Span<'_>, u32)> {
        gpu.check_owns("the buffer of gradient pairs", self.pairs.gpu())?;
        if self.local_bounds {
            return Err(Error::invalid(
                "other ranks have rows too, so all-reduce `bounds_mut()` with Max after `record_bounds`, or their histograms will be in other units",
            ));
        }
        Ok((self.bounds.span(), self.row_bits))
    }

    pub(super) fn window(&self, first_row: usize, rows: usize) -> (Span<'_>, u32) {
        self.pairs.gpu().window(
            self.pairs.span().part(first_row as u64 * PAIR_BYTES, rows as u64 * PAIR_BYTES),
            PAIR_BYTES,
        )
    }
}
