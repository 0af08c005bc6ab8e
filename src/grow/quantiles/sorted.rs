//! One rank's values of a feature, in order.

use std::{num::NonZero, ops::Range, thread};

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
        let share = features.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
        thread::scope(|scope| {
            let start = |first: usize| {
                let own = first..features.end.min(first + share);
                thread::Builder::new()
                    .name("ringfold cuts".into())
                    .spawn_scoped(scope, move || self.sort_here(own, lengths))
            };
            let mut columns = Vec::new();
            for sorter in features.clone().step_by(share).map(start).collect::<Vec<_>>() {
                columns.extend(sorter?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
            }
            Ok(columns)
        })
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
