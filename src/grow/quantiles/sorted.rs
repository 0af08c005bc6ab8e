//! One rank's values of a feature, in order.

use std::ops::Range;

use rayon::{ThreadPoolBuilder, prelude::*};

use crate::{
    Error, Result,
    error::reserve,
    tree::{
        Floats,
        cuts::{is_category, value_key},
        floats::Order,
    },
};

/// One rank's rows.
#[derive(Clone, Copy)]
pub(super) struct Shard<'a> {
    pub floats: Floats<'a>,
    /// In the job's fixed-point unit.
    pub weights: Option<&'a [u64]>,
    pub categorical: &'a [bool],
}

#[derive(Clone, Default)]
pub(super) struct Sorted {
    pub keys: Vec<u32>,
    /// The weight of the keys up to each. It is empty if each weighs 1.
    weights: Vec<u64>,
}

impl Sorted {
    pub(super) fn weight(&self, keys: Range<usize>) -> u64 {
        let before = |key: usize| self.weights.get(key.wrapping_sub(1)).copied().unwrap_or(key as u64);
        before(keys.end) - before(keys.start)
    }

    /// `weights` has each key's own until now.
    fn sort(&mut self) {
        if self.weights.is_empty() {
            return self.keys.sort_unstable();
        }
        let mut pairs: Vec<_> = self.keys.drain(..).zip(self.weights.drain(..)).collect();
        pairs.sort_unstable_by_key(|&(key, _)| key);
        for (key, weight) in pairs {
            self.keys.push(key);
            self.weights.push(self.weights.last().unwrap_or(&0) + weight);
        }
    }
}

impl Shard<'_> {
    /// At least as many as each feature has values.
    pub(super) fn lengths(&self) -> Vec<u64> {
        let features = self.floats.shape.features;
        if !matches!(self.floats.shape.order, Order::Csr { .. }) {
            return vec![self.floats.rows() as u64; features];
        }
        let mut lengths = vec![0; features];
        self.floats.for_each_value(0..features, |_, feature, _| lengths[feature] += 1);
        lengths
    }

    /// It uses all cores.
    pub(super) fn sort(&self, features: Range<usize>, lengths: &[u64]) -> Result<Vec<Sorted>> {
        // The global pool's threads may all be blocked in collectives.
        let pool =
            ThreadPoolBuilder::new().thread_name(|_| "ringfold cuts".into()).build().map_err(Error::other)?;
        let share = features.len().div_ceil(pool.current_num_threads());
        let sort = |first: usize| self.sort_here(first..features.end.min(first + share), lengths);
        let parts: Vec<_> =
            pool.install(|| features.clone().into_par_iter().step_by(share).map(sort).collect());
        Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn sort_here(&self, features: Range<usize>, lengths: &[u64]) -> Result<Vec<Sorted>> {
        let (mut columns, mut bad) = (vec![Sorted::default(); features.len()], None);
        for (column, &len) in columns.iter_mut().zip(&lengths[features.clone()]) {
            reserve(&mut column.keys, len as usize)?;
            reserve(&mut column.weights, self.weights.map_or(0, |_| len as usize))?;
        }
        self.floats.for_each_value(features.clone(), |row, feature, value| {
            if self.categorical[feature] && !is_category(value) {
                bad.get_or_insert(Error::BadCategory { row, feature, value });
            }
            let (column, weight) =
                (&mut columns[feature - features.start], self.weights.map(|weights| weights[row]));
            if weight != Some(0) {
                column.keys.push(value_key(value));
                column.weights.extend(weight);
            }
        });
        columns.iter_mut().for_each(Sorted::sort);
        bad.map_or(Ok(columns), Err)
    }
}
