//! A job's exact quantiles, from counts alone.
//!
//! Each rank sorts its own values of a feature. All ranks then narrow the same buckets of keys, a few bits in each
//! round, by all-reducing how many values each part has. They keep every bucket while there are few, and after
//! that only those that hold a quantile. Counts add up alike however the rows are sharded, and so do the cuts.

use std::{num::NonZero, ops::Range, thread};

use super::{
    Ranks,
    ranks::{Peers, describe},
};
use crate::{
    Error, ReduceOp, Result,
    error::{check_limit, reserve},
    tree::{
        Cuts, Floats,
        cuts::{MAX_CATEGORIES, categorical_flags, from_key, is_category, value_key},
        floats::Order,
    },
};

/// The bits of a key that one round settles. Fewer would take more rounds, and more would send more counts.
const ROUND_BITS: u32 = 2;
const PARTS: usize = 1 << ROUND_BITS;

const MAX_BINS: usize = 1 << 24;

/// Features go in groups. Where they can, a group's sorted values number at most this, and so do its buckets.
const GROUP_ITEMS: usize = 32 << 20;
const GROUP_FEATURES: Range<usize> = 8..1024;

/// The keys that share their leading bits.
struct Bucket {
    least_key: u32,
    /// Its values' places in the order of the whole job, and in this rank's.
    job: Range<u64>,
    own: Range<usize>,
}

struct Column {
    keys: Vec<u32>,
    /// The number of values in the job.
    total: u64,
    max_bins: usize,
    buckets: Vec<Bucket>,
    /// No bucket that holds a value has been dropped.
    complete: bool,
}

impl Column {
    /// Appends this rank's count for each part of each bucket.
    fn count(&self, shift: u32, counts: &mut Vec<u64>) {
        for bucket in &self.buckets {
            let mut rest = &self.keys[bucket.own.clone()];
            for part in 0..PARTS as u32 {
                let count = rest.partition_point(|key| (key - bucket.least_key) >> shift <= part);
                counts.push(count as u64);
                rest = &rest[count..];
            }
        }
    }

    /// Takes its own share from the front of both lists.
    fn narrow(&mut self, shift: u32, counts: &mut impl Iterator<Item = (u64, u64)>) {
        let mut parts = Vec::with_capacity(self.buckets.len());
        for bucket in &self.buckets {
            let (mut job, mut own) = (bucket.job.start, bucket.own.start);
            for (part, (own_count, job_count)) in (0..).zip(counts.take(PARTS)) {
                let ends = (job + job_count, own + own_count as usize);
                if job_count > 0 {
                    parts.push(Bucket {
                        least_key: bucket.least_key | part << shift,
                        job: job..ends.0,
                        own: own..ends.1,
                    });
                }
                (job, own) = ends;
            }
        }
        self.complete &= parts.len() <= self.max_bins;
        parts.retain(|bucket| self.complete || self.quantiles_in(bucket) > 0);
        self.buckets = parts;
    }

    /// Quantile `k` is the value in place `k * total / max_bins`, rounded down. Quantile 0 is the least value.
    fn quantiles_in(&self, bucket: &Bucket) -> u128 {
        let before = |place: u64| (u128::from(place) * self.max_bins as u128).div_ceil(self.total.into());
        before(bucket.job.end) - before(bucket.job.start)
    }

    /// Once each bucket is one value. Each starts a bin, and one that is several quantiles has that bin to itself.
    fn bounds(&self) -> Vec<f32> {
        let mut bounds = Vec::new();
        for bucket in &self.buckets {
            let value = from_key(bucket.least_key);
            bounds.extend((bucket.job.start > 0).then_some(value));
            if !self.complete && self.quantiles_in(bucket) > 1 && bucket.job.end < self.total {
                bounds.push(value.next_up() + 0.0);
            }
        }
        bounds.dedup();
        bounds.extend((self.total > 0).then_some(f32::INFINITY));
        bounds
    }
}

/// Calls `visit` with the row, the feature and the value of each value of `features` that is not missing.
fn for_each_value(floats: &Floats<'_>, features: Range<usize>, mut visit: impl FnMut(usize, usize, f32)) {
    let mut visit = |row, feature, value: f32| {
        if !value.is_nan() {
            visit(row, feature, value);
        }
    };
    match floats.shape.order {
        Order::RowMajor => {
            (floats.values.chunks_exact(floats.shape.features).enumerate()).for_each(|(row, values)| {
                features.clone().for_each(|feature| visit(row, feature, values[feature]))
            })
        }
        Order::ColumnMajor => features.for_each(|feature| {
            let values = &floats.values[feature * floats.rows()..][..floats.rows()];
            values.iter().enumerate().for_each(|(row, &value)| visit(row, feature, value));
        }),
        Order::Csr { row_ptrs } => row_ptrs.windows(2).enumerate().for_each(|(row, bounds)| {
            let (columns, values) =
                (&floats.columns[bounds[0]..bounds[1]], &floats.values[bounds[0]..bounds[1]]);
            let first = columns.partition_point(|&column| (column as usize) < features.start);
            let entries = columns[first..].iter().map(|&column| column as usize).zip(&values[first..]);
            entries
                .take_while(|&(column, _)| column < features.end)
                .for_each(|(column, &value)| visit(row, column, value));
        }),
    }
}

fn sorted_keys(floats: &Floats<'_>, features: Range<usize>, categorical: &[bool]) -> Result<Vec<Vec<u32>>> {
    let (mut columns, mut bad) = (vec![Vec::new(); features.len()], None);
    if !matches!(floats.shape.order, Order::Csr { .. }) {
        columns.iter_mut().try_for_each(|keys| reserve(keys, floats.rows()))?;
    }
    for_each_value(floats, features.clone(), |row, feature, value| {
        if categorical[feature] && !is_category(value) {
            bad.get_or_insert(Error::BadCategory { row, feature, value });
        }
        columns[feature - features.start].push(value_key(value));
    });
    columns.iter_mut().for_each(|keys| keys.sort_unstable());
    bad.map_or(Ok(columns), Err)
}

fn sorted_keys_on_all_cores(
    floats: &Floats<'_>,
    features: Range<usize>,
    categorical: &[bool],
) -> Result<Vec<Vec<u32>>> {
    let share = features.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
    thread::scope(|scope| {
        let start = |first: usize| {
            let own = first..features.end.min(first + share);
            thread::Builder::new()
                .name("ringfold cuts".into())
                .spawn_scoped(scope, move || sorted_keys(floats, own, categorical))
        };
        let mut columns = Vec::new();
        for sorter in features.clone().step_by(share).map(start).collect::<Vec<_>>() {
            columns.extend(sorter?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(columns)
    })
}

fn narrow_to_values(peers: Peers<'_>, columns: &mut [Column]) -> Result<()> {
    let mut totals: Vec<_> = columns.iter().map(|column| column.keys.len() as u64).collect();
    peers.all_reduce(&mut totals, ReduceOp::Sum)?;
    for (column, total) in columns.iter_mut().zip(totals) {
        column.total = total;
        column.buckets.push(Bucket { least_key: 0, job: 0..total, own: 0..column.keys.len() });
    }
    for shift in (0..32 / ROUND_BITS).rev().map(|round| round * ROUND_BITS) {
        let mut own = Vec::new();
        columns.iter().for_each(|column| column.count(shift, &mut own));
        let mut job = own.clone();
        peers.all_reduce(&mut job, ReduceOp::Sum)?;
        let mut counts = own.into_iter().zip(job);
        columns.iter_mut().for_each(|column| column.narrow(shift, &mut counts));
    }
    Ok(())
}

impl Cuts {
    /// Cuts for a whole job, from each rank's own rows. Every rank calls it, and gets the same cuts. They do not
    /// depend on the number of ranks, or on which rank has which rows.
    ///
    /// A numeric feature with at most `max_bins` different values gets a bin for each. Otherwise its bins start at
    /// its exact quantiles, and there are at most `max_bins`. With 255, bins and a missing value fit in a byte.
    /// The features in `categorical` get a bin for each category that occurs.
    ///
    /// It runs on the host's cores. Ranks send each other only counts, however many rows they have.
    ///
    /// ```
    /// use ringfold::tree::{Cuts, Floats};
    /// let shards: [&[f32]; 2] = [&[5.0, 1.0, 4.0], &[2.0, f32::NAN, 6.0, 3.0]];
    /// let cuts = ringfold::run_threads(2, |comm| {
    ///     Cuts::quantiles(comm, Floats::row_major(shards[comm.rank()], 1), 3, &[])
    /// })?;
    /// assert_eq!(cuts[0].values(), [3.0, 5.0, f32::INFINITY]);
    /// # Ok::<(), ringfold::Error>(())
    /// ```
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
        let (peers, features) = (ranks.host(), floats.shape.features);
        let flags = peers.agree(floats.check().and_then(|()| match max_bins {
            1..=MAX_BINS => categorical_flags(categorical, features),
            _ => Err(Error::invalid(format!("max_bins is {max_bins}, and must be from 1 to {MAX_BINS}"))),
        }))?;
        let categorical: Vec<_> = (0..features).filter(|&feature| flags[feature]).collect();
        peers.check_same(&[
            ("the number of features", features.to_string()),
            ("max_bins", max_bins.to_string()),
            ("the categorical features", describe(&categorical)),
        ])?;
        let per_feature = (floats.values.len() / features.max(1)).max(8 * max_bins);
        let mut group = [(GROUP_ITEMS / per_feature).clamp(GROUP_FEATURES.start, GROUP_FEATURES.end) as u64];
        peers.all_reduce(&mut group, ReduceOp::Min)?;

        let (mut cut_ptrs, mut values) = (vec![0], Vec::new());
        for first in (0..features).step_by(group[0] as usize) {
            let own = first..features.min(first + group[0] as usize);
            let sorted = peers.agree(sorted_keys_on_all_cores(&floats, own.clone(), &flags))?;
            let column = |(keys, feature): (_, usize)| {
                let max_bins = if flags[feature] { MAX_CATEGORIES } else { max_bins };
                Column { keys, total: 0, max_bins, buckets: Vec::new(), complete: true }
            };
            let mut columns: Vec<_> = sorted.into_iter().zip(own.clone()).map(column).collect();
            narrow_to_values(peers, &mut columns)?;
            for (feature, column) in own.zip(columns) {
                match (flags[feature], column.complete) {
                    (false, _) => values.extend(column.bounds()),
                    (true, true) => {
                        values.extend(column.buckets.iter().map(|bucket| from_key(bucket.least_key)))
                    }
                    (true, false) => {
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
