//! One rank's values of a feature, in order.

use std::ops::Range;

use rayon::{ThreadPoolBuilder, prelude::*};

use crate::{
    Error, Result,
    error::reserve,
    tree::{
        Batches, Floats,
        batches::Surveyed,
        cuts::{is_category, value_key},
        floats::Order,
    },
};

/// One rank's rows.
pub(super) struct Shard<'a> {
    pub source: Surveyed<'a>,
    /// At least as many as each feature has values.
    pub lengths: Vec<u64>,
}

/// How a shard's values count.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    /// In the job's unit.
    pub weights: Option<&'a [u64]>,
    pub categorical: &'a [bool],
}

#[derive(Clone, Default)]
pub(super) struct Sorted {
    pub keys: Vec<u32>,
    /// The weight of the keys up to each. It is empty if each weighs 1. Until they are sorted, weighted values are
    /// here alone, each as its key above its row.
    weights: Vec<u64>,
}

impl Sorted {
    pub(super) fn weight(&self, keys: Range<usize>) -> u64 {
        let before = |key: usize| self.weights.get(key.wrapping_sub(1)).copied().unwrap_or(key as u64);
        before(keys.end) - before(keys.start)
    }

    fn sort(&mut self, weights: Option<&[u64]>) {
        let Some(weights) = weights else { return self.keys.sort_unstable() };
        self.weights.sort_unstable();
        let mut total = 0;
        for entry in &mut self.weights {
            self.keys.push((*entry >> 32) as u32);
            total += weights[*entry as u32 as usize];
            *entry = total;
        }
    }
}

impl<'a> Shard<'a> {
    pub(super) fn new(batches: &'a dyn Batches) -> Result<Self> {
        let mut lengths = Vec::new();
        let source = Surveyed::new(batches, |floats| {
            if let Order::Csr { .. } = floats.shape.order {
                lengths.resize(batches.features(), 0);
                floats.for_each_value(0..lengths.len(), |_, feature, _| lengths[feature] += 1);
            }
        })?;
        lengths.resize(batches.features(), source.rows as u64);
        Ok(Self { source, lengths })
    }

    /// It reads the source once, and uses all cores.
    pub(super) fn sort(&self, features: Range<usize>, rules: Rules<'_>) -> Result<Vec<Sorted>> {
        // The global pool's threads may all be blocked in collectives.
        let pool =
            ThreadPoolBuilder::new().thread_name(|_| "ringfold cuts".into()).build().map_err(Error::other)?;
        let mut columns = vec![Sorted::default(); features.len()];
        for (column, &len) in columns.iter_mut().zip(&self.lengths[features.clone()]) {
            reserve(&mut column.keys, len as usize)?;
            reserve(&mut column.weights, rules.weights.map_or(0, |_| len as usize))?;
        }
        let share = features.len().div_ceil(pool.current_num_threads());
        self.source.for_each(|floats| {
            let gather = |(part, own)| rules.gather(floats, features.start + part * share, own);
            let outcomes: Vec<_> =
                pool.install(|| columns.par_chunks_mut(share).enumerate().map(gather).collect());
            outcomes.into_iter().collect()
        })?;
        pool.install(|| columns.par_iter_mut().for_each(|column| column.sort(rules.weights)));
        Ok(columns)
    }
}

impl Rules<'_> {
    /// `columns` are those of the features from `first` on.
    fn gather(self, floats: Floats<'_>, first: usize, columns: &mut [Sorted]) -> Result<()> {
        let mut bad = None;
        floats.for_each_value(first..first + columns.len(), |row, feature, value| {
            if self.categorical[feature] && !is_category(value) {
                bad.get_or_insert(Error::BadCategory { row, feature, value });
            }
            let (column, key) = (&mut columns[feature - first], value_key(value));
            match self.weights.map(|weights| weights[row]) {
                None => column.keys.push(key),
                Some(0) => {}
                Some(_) => column.weights.push(u64::from(key) << 32 | row as u64),
            }
        });
        bad.map_or(Ok(()), Err)
    }
}
