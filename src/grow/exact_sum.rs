//! Sums of `f32` with no rounding, so that they do not depend on the order of their terms.

use crate::{Poller, ReduceOp, Result, grow::ranks::Peers};

/// As in `shaders/metric.wgsl`: a part for every eight exponents, and then the numbers of infinities, of NaNs and of terms.
const PARTS: usize = 35;
const INFINITIES: usize = 32;
const NANS: usize = 33;
const TERMS: usize = 34;

/// Part `k` counts units of 2^(8k - 150). A term is under 2³¹ of them, so one rank's 2³² rows cannot overflow it.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct ExactSum([i64; PARTS]);

impl ExactSum {
    pub(super) fn terms(&self) -> i64 {
        self.0[TERMS]
    }
}

impl FromIterator<f32> for ExactSum {
    fn from_iter<I: IntoIterator<Item = f32>>(terms: I) -> Self {
        let mut parts = [0; PARTS];
        for term in terms {
            let (exponent, fraction) = (term.abs().to_bits() >> 23, i64::from(term.to_bits() & 0x7f_ffff));
            let whole = if exponent == 0 { fraction << 1 } else { (fraction | 1 << 23) << (exponent % 8) };
            parts[TERMS] += 1;
            match term {
                f32::INFINITY => parts[INFINITIES] += 1,
                _ if !term.is_finite() => parts[NANS] += 1,
                _ => parts[exponent as usize / 8] += if term < 0.0 { -whole } else { whole },
            }
        }
        Self(parts)
    }
}

/// Each sum's value over all ranks.
pub(super) fn totals(peers: &Peers<impl Poller>, sums: &[ExactSum]) -> Result<Vec<f64>> {
    // In halves, the parts of any number of ranks fit.
    let mut halves: Vec<_> =
        sums.iter().flat_map(|sum| sum.0).flat_map(|part| [part & 0xffff_ffff, part >> 32]).collect();
    peers.all_reduce(&mut halves, ReduceOp::Sum)?;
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
