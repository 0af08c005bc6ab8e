//! Sums with no rounding, so that they do not depend on the order of their terms.

use super::Peers;
use crate::{Poller, ReduceOp, Result};

/// As in `shaders/metric.wgsl`: a part for every eight exponents, and then the numbers of infinities, of NaNs and of terms.
const PARTS: usize = 35;
const INFINITIES: usize = 32;
const NANS: usize = 33;
const TERMS: usize = 34;

/// One rank's sum of up to 2³² terms, with no rounding. [`Peers::totals`] gives its value over the job, which
/// does not depend on how the terms are ordered or sharded.
///
/// ```
/// use ringfold::grow::{Alone, ExactSum, Ranks};
/// let sum = ExactSum::from_iter([1e30f32, 1.0, -1e30]);
/// assert_eq!(Alone.peers().totals(&[sum])?, [1.0]);
/// # Ok::<(), ringfold::Error>(())
/// ```
// Part `k` counts units of 2^(8k - 150), and a term is under 2³¹ of them.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct ExactSum([i64; PARTS]);

impl Default for ExactSum {
    fn default() -> Self {
        Self([0; PARTS])
    }
}

impl ExactSum {
    /// Adds a term. One that is NaN or minus infinity makes the sum NaN.
    pub fn add(&mut self, term: f32) {
        let (exponent, fraction) = (term.abs().to_bits() >> 23, i64::from(term.to_bits() & 0x7f_ffff));
        let whole = if exponent == 0 { fraction << 1 } else { (fraction | 1 << 23) << (exponent % 8) };
        self.0[TERMS] += 1;
        match term {
            f32::INFINITY => self.0[INFINITIES] += 1,
            _ if !term.is_finite() => self.0[NANS] += 1,
            _ => self.0[exponent as usize / 8] += if term < 0.0 { -whole } else { whole },
        }
    }

    /// Adds the leading 48 bits of a term in the range of `f32`. That is all of a product of two.
    pub fn add_wide(&mut self, term: f64) {
        let high = term as f32;
        self.add(high);
        if high.is_finite() {
            self.add((term - f64::from(high)) as f32);
        }
    }

    pub(super) fn terms(&self) -> i64 {
        self.0[TERMS]
    }
}

impl FromIterator<f32> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f32>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add(term));
        sum
    }
}

impl FromIterator<f64> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f64>>(terms: I) -> Self {
        let mut sum = Self::default();
        terms.into_iter().for_each(|term| sum.add_wide(term));
        sum
    }
}

impl<M: Poller> Peers<M> {
    /// Each sum's value over all ranks.
    pub fn totals(&self, sums: &[ExactSum]) -> Result<Vec<f64>> {
        // In halves, the parts of any number of ranks fit.
        let mut halves: Vec<_> =
            sums.iter().flat_map(|sum| sum.0).flat_map(|part| [part & 0xffff_ffff, part >> 32]).collect();
        self.all_reduce(&mut halves, ReduceOp::Sum)?;
        let total = |halves: &[i64]| {
            let part = |k: usize| (i128::from(halves[2 * k]) + (i128::from(halves[2 * k + 1]) << 32)) as f64;
            match (part(NANS), part(INFINITIES)) {
                (0.0, 0.0) => (0..INFINITIES).map(|k| libm::ldexp(part(k), 8 * k as i32 - 150)).sum(),
                (0.0, _) => f64::INFINITY,
                _ => f64::NAN,
            }
        };
        Ok(halves.chunks(2 * PARTS).map(total).collect())
    }

    /// This rank's weights as whole numbers, in the finest unit in which the job's sum cannot overflow. The unit is a
    /// power of two, and only 0 becomes 0. Weights are finite, and at least 0.
    pub fn whole_weights(&self, weights: &[f32]) -> Result<Vec<u64>> {
        let mut exponent =
            [weights.iter().map(|weight| u64::from(weight.abs().to_bits() >> 23)).max().unwrap_or(0)];
        let mut rows = [weights.iter().filter(|&&weight| weight > 0.0).count() as u64];
        self.all_reduce(&mut exponent, ReduceOp::Max)?;
        self.all_reduce(&mut rows, ReduceOp::Sum)?;
        let scale =
            libm::ldexp(1.0, 63 - rows[0].next_power_of_two().ilog2() as i32 - (exponent[0] as i32 - 126));
        Ok(weights.iter().map(|&weight| (f64::from(weight) * scale).ceil() as u64).collect())
    }
}
