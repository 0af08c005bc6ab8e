//! Exact quantiles of groups of values, over all ranks.
//!
//! Each pass settles some bits of every group's answer, from the job's weight in each part of the keys that are left.
//! Those are whole numbers, so the answers do not depend on how the values are sharded.

use crate::{Poller, ReduceOp, Result, grow::Peers};

/// With more groups than this, a pass settles 4 bits and not 8, so that its table stays small.
const FEW_GROUPS: usize = 2048;

/// A number that orders as the value does.
pub(super) fn key(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    if value < 0.0 { !bits } else { bits | 1 << 31 }
}

fn value(key: u32) -> f32 {
    f32::from_bits(if key >> 31 == 1 { key << 1 >> 1 } else { !key })
}

/// One rank's values.
pub(super) struct Grouped<'a> {
    pub keys: &'a [u32],
    /// Each value's group, unless there is only one.
    pub group_of: Option<&'a [u32]>,
    pub groups: usize,
    /// From [`Peers::whole_weights`].
    pub weights: Option<&'a [u64]>,
}

impl Grouped<'_> {
    /// Each group's quantile, unless it has no weight. As in XGBoost, that is the first value at which the weight reaches
    /// the share `alpha`. With no weights, it lies between the values around the place `alpha * (n + 1)`.
    pub(super) fn quantiles(&self, peers: &Peers<impl Poller>, alpha: f32) -> Result<Vec<Option<f32>>> {
        let alpha = f64::from(alpha);
        if self.weights.is_some() {
            let found = self.select(peers, |total| (alpha * total as f64).ceil() as u64)?;
            return Ok(found.into_iter().map(|(total, value)| (total > 0).then_some(value)).collect());
        }
        let place = |total: u64| alpha * (total + 1) as f64;
        let below = self.select(peers, |total| place(total) as u64)?;
        let above = self.select(peers, |total| place(total) as u64 + 1)?;
        let between = |((total, below), (_, above)): ((u64, f32), (u64, f32))| {
            let [below, above] = [below, above].map(f64::from);
            (total > 0).then(|| (below + place(total).fract() * (above - below)) as f32)
        };
        Ok(below.into_iter().zip(above).map(between).collect())
    }

    /// Each group's weight, and the first value at which the weight so far reaches `place` of that.
    fn select(&self, peers: &Peers<impl Poller>, place: impl Fn(u64) -> u64) -> Result<Vec<(u64, f32)>> {
        let bits = if self.groups <= FEW_GROUPS { 8 } else { 4 };
        let mut table = vec![0u64; self.groups << bits];
        let mut prefixes = vec![0u32; self.groups];
        let mut totals = Vec::new();
        let mut places = Vec::new();
        for shift in (0..32).step_by(bits).rev() {
            table.fill(0);
            for (index, &key) in self.keys.iter().enumerate() {
                let group = self.group_of.map_or(0, |groups| groups[index] as usize);
                let part = (key >> shift).wrapping_sub(prefixes[group] << bits) as usize;
                if part < 1 << bits {
                    table[(group << bits) + part] += self.weights.map_or(1, |weights| weights[index]);
                }
            }
            peers.all_reduce(&mut table, ReduceOp::Sum)?;
            if totals.is_empty() {
                totals.extend(table.chunks(1 << bits).map(|parts| parts.iter().sum::<u64>()));
                places.extend(totals.iter().map(|&total| place(total).max(1).min(total)));
            }
            for ((parts, prefix), place) in table.chunks(1 << bits).zip(&mut prefixes).zip(&mut places) {
                let mut part = 0;
                while parts[part] < *place {
                    *place -= parts[part];
                    part += 1;
                }
                *prefix = *prefix << bits | part as u32;
            }
        }
        Ok(totals.into_iter().zip(prefixes.into_iter().map(value)).collect())
    }
}
