//! Commands that bind callers' buffers, kept for as long as those repeat.

use std::{
    collections::{HashMap, VecDeque, hash_map::Entry},
    hash::Hash,
};

use crate::Result;

/// What has been made for each of the latest buffers `B`, by the details `D` of their use. Commands keep buffers
/// alive, so it has few.
pub(super) struct Kept<B, D, V> {
    most: usize,
    latest: VecDeque<(B, HashMap<D, V>)>,
}

impl<B: PartialEq, D: Eq + Hash, V: Clone> Kept<B, D, V> {
    pub(super) fn new(most: usize) -> Self {
        Self { most, latest: VecDeque::new() }
    }

    pub(super) fn get(&mut self, buffers: B, details: D, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let place = self.latest.iter().position(|kept| kept.0 == buffers).unwrap_or_else(|| {
            self.latest.truncate(self.most - 1);
            self.latest.push_front((buffers, HashMap::new()));
            0
        });
        Ok(match self.latest[place].1.entry(details) {
            Entry::Occupied(kept) => kept.get().clone(),
            Entry::Vacant(empty) => empty.insert(make()?).clone(),
        })
    }
}
