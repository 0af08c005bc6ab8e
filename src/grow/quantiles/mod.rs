//! A job's exact quantiles, from counts alone.
//!
//! Each rank sorts its own values of a feature. All ranks then narrow the same buckets of keys, a few bits in each
//! round, by all-reducing the weight of each part. Whole numbers add up alike however the rows are sharded, and so the
//! cuts do not depend on that.

mod column;
mod sorted;

use std::ops::Range;

use self::{
    column::{Column, ROUND_BITS},
    sorted::{Rules, Shard},
};
use super::{
    Ranks,
    ranks::{Peers, describe},
};
use crate::{
    Error, Poller, ReduceOp, Result,
    error::{check_len, check_limit},
    tree::{
        Batches, Cuts, Floats,
        cuts::{MAX_CATEGORIES, categorical_flags},
    },
};

const MAX_BINS: usize = 1 << 24;

/// Features go in groups that take about this many words on a rank. Each group takes a pass over the rows.
const GROUP_WORDS: u64 = 128 << 20;

/// `lengths` are the most values that any rank has of each feature, and `totals` the job's.
fn groups(lengths: &[u64], totals: &[u64], max_bins: usize, value_words: u64) -> Vec<Range<usize>> {
    let (mut groups, mut words) = (Vec::<Range<usize>>::new(), 0);
    for (feature, (length, total)) in lengths.iter().zip(totals).enumerate() {
        let own = value_words * length + 32 * (1 + total.min(&(max_bins as u64)));
        match groups.last_mut() {
            Some(group) if words + own <= GROUP_WORDS => (group.end, words) = (feature + 1, words + own),
            _ => {
                groups.push(feature..feature + 1);
                words = own;
            }
        }
    }
    groups
}

fn narrow_to_values(peers: &Peers<impl Poller>, columns: &mut [&mut Column]) -> Result<()> {
    let (mut lens, mut weights) = (Vec::new(), Vec::new());
    for shift in (0..32 / ROUND_BITS).rev().map(|round| round * ROUND_BITS) {
        columns.iter().for_each(|column| column.count(shift, &mut lens, &mut weights));
        peers.all_reduce(&mut weights, ReduceOp::Sum)?;
        let mut counts = lens.drain(..).zip(weights.drain(..));
        columns.iter_mut().for_each(|column| column.narrow(shift, &mut counts));
    }
    Ok(())
}

pub(super) fn check_weights(weights: &[f32], rows: usize) -> Result<()> {
    check_len("the list of weights", weights.len(), rows)?;
    match weights.iter().position(|weight| !(0.0..f32::INFINITY).contains(weight)) {
        Some(row) => Err(Error::invalid(format!(
            "row {row} has the weight {}, which must be finite and at least 0",
            weights[row]
        ))),
        None => Ok(()),
    }
}

impl Cuts {
    /// Cuts for a whole job, from each rank's own rows. Every rank calls it, and gets the same cuts. They do not
    /// depend on the number of ranks, or on which rank has which rows.
    ///
    /// A numeric feature with at most `max_bins` different values gets a bin for each. Otherwise it gets
    /// `max_bins`: one for each value that is common enough, and the rest at the exact quantiles of the other values.
    /// With 255, bins and a missing value fit in a byte.
    /// The features in `categorical` get a bin for each category that occurs.
    ///
    /// It runs on the host's cores. Ranks send each other only counts, however many rows they have.
    ///
    /// # Errors
    /// [`Error::BadCategory`], [`Error::BadCsr`] or [`Error::InvalidArgument`] on a rank with bad input, and then
    /// [`Error::PeerRefused`] with the same cause on the others. [`Error::ModelMismatch`] if their arguments differ,
    /// and [`Error::BadCuts`] past 65,536 categories in a feature. After any of these, the communicator still works.
    pub fn quantiles(
        ranks: &impl Ranks,
        floats: Floats<'_>,
        max_bins: usize,
        categorical: &[usize],
    ) -> Result<Self> {
        Self::from_batches(ranks, &floats, None, max_bins, categorical)
    }

    /// Like [`quantiles`](Self::quantiles), with a weight for each of this rank's rows. A row of weight 0 has no effect,
    /// and a whole number acts as that many copies.
    ///
    /// ```
    /// use ringfold::{grow::Alone, tree::{Cuts, Floats}};
    /// let rows = Floats::row_major(&[1.0, 2.0, 3.0, 4.0], 1);
    /// let cuts = Cuts::weighted_quantiles(&Alone, rows, &[3.0, 1.0, 1.0, 1.0], 2, &[])?;
    /// assert_eq!(cuts.values(), [2.0, f32::INFINITY]);
    /// # Ok::<(), ringfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// Those of `quantiles`, also for a weight that is negative or not finite, or a list of another length than the rows.
    pub fn weighted_quantiles(
        ranks: &impl Ranks,
        floats: Floats<'_>,
        weights: &[f32],
        max_bins: usize,
        categorical: &[usize],
    ) -> Result<Self> {
        Self::from_batches(ranks, &floats, Some(weights), max_bins, categorical)
    }

    /// Like [`quantiles`](Self::quantiles) or [`weighted_quantiles`](Self::weighted_quantiles), for rows that come in batches. The cuts
    /// are those of the same rows in one slice.
    ///
    /// It reads the source once, and then once for each group of features. A group takes 512 MiB of host memory, or what one feature
    /// needs if that is more: 4 bytes per value, or 12 with weights.
    pub fn from_batches(
        ranks: &impl Ranks,
        batches: &dyn Batches,
        weights: Option<&[f32]>,
        max_bins: usize,
        categorical: &[usize],
    ) -> Result<Self> {
        let (peers, features) = (&ranks.peers(), batches.features());
        let check = || {
            let shard = Shard::new(batches)?;
            weights.map_or(Ok(()), |weights| check_weights(weights, shard.source.rows))?;
            match max_bins {
                1..=MAX_BINS => Ok((shard, categorical_flags(categorical, features)?)),
                _ => Err(Error::invalid(format!("max_bins is {max_bins}, and must be from 1 to {MAX_BINS}"))),
            }
        };
        let (shard, flags) = peers.agree(check())?;
        let categorical: Vec<_> = (0..features).filter(|&feature| flags[feature]).collect();
        peers.check_same(&[
            ("the number of features", features.to_string()),
            ("max_bins", max_bins.to_string()),
            ("the categorical features", describe(&categorical)),
            ("whether rows have weights", weights.is_some().to_string()),
        ])?;
        let weights = weights.map(|weights| peers.whole_weights(weights)).transpose()?;
        let rules = Rules { weights: weights.as_deref(), categorical: &flags };
        let (mut longest, mut all) = (shard.lengths.clone(), shard.lengths.clone());
        peers.all_reduce(&mut longest, ReduceOp::Max)?;
        peers.all_reduce(&mut all, ReduceOp::Sum)?;

        let (mut cut_ptrs, mut values) = (vec![0], Vec::new());
        for group in groups(&longest, &all, max_bins, if weights.is_some() { 3 } else { 1 }) {
            let sorted = peers.agree(shard.sort(group.clone(), rules))?;
            let mut totals: Vec<_> = sorted.iter().map(|own| own.weight(0..own.keys.len())).collect();
            peers.all_reduce(&mut totals, ReduceOp::Sum)?;
            let column = |((sorted, total), feature): (_, usize)| {
                Column::new(sorted, total, if flags[feature] { MAX_CATEGORIES } else { max_bins })
            };
            let mut columns: Vec<_> = sorted.into_iter().zip(totals).zip(group.clone()).map(column).collect();
            let mut unsettled: Vec<_> = columns.iter_mut().collect();
            while !unsettled.is_empty() {
                narrow_to_values(peers, &mut unsettled)?;
                unsettled.retain_mut(|column| column.try_again());
            }
            for (feature, column) in group.zip(columns) {
                match (flags[feature], column.distinct()) {
                    (false, _) => values.extend(column.bounds()),
                    (true, Some(categories)) => values.extend(categories),
                    (true, None) => {
                        let problem =
                            format!("would have more than the limit of {MAX_CATEGORIES} categories");
                        return Err(Error::BadCuts { feature, problem });
                    }
                }
                check_limit("the number of bins", values.len() as u64, i32::MAX as u64)?;
                cut_ptrs.push(values.len() as u32);
            }
        }
        Self::new(&cut_ptrs, &values, &categorical)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_passes_over_sparse_rows_depend_on_their_values_and_not_on_their_features() {
        let passes = |features, length| groups(&vec![length; features], &vec![length; features], 255, 1);
        assert_eq!([100_000, 1_000_000].map(|features| passes(features, 10).len()), [1, 3]);
        assert_eq!(passes(14, 20_000_000), [0..6, 6..12, 12..14]);
        assert_eq!(passes(2, 1 << 30), [0..1, 1..2]);
    }
}
