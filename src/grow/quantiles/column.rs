//! Finding the values at which one feature's bins start.
//!
//! The job's values, in order and each as long as its weight, lie along a line of *places*. A *pass* aims at one place
//! for each bin, and narrows buckets of keys down to the values there. If it meets a value twice, bins would be lost.
//! So the common values get a bin each, and the next pass spreads the other bins over the places between them.

use std::ops::Range;

use super::sorted::Sorted;
use crate::tree::cuts::from_key;

/// The bits of a key that one round settles. Fewer would take more rounds, and more would send more counts.
pub(super) const ROUND_BITS: u32 = 2;
const PARTS: usize = 1 << ROUND_BITS;

/// The keys that share their leading bits.
#[derive(Clone)]
struct Bucket {
    least_key: u32,
    places: Range<u64>,
    /// Among this rank's keys.
    own: Range<usize>,
}

pub(super) struct Column {
    sorted: Sorted,
    /// The number of places.
    total: u64,
    max_bins: usize,
    /// The values that have a bin to themselves, in order.
    common: Vec<Bucket>,
    buckets: Vec<Bucket>,
    /// The places that the pass aims at, in order. While every value may get a bin, there are none.
    targets: Option<Vec<u64>>,
}

fn hits(targets: &[u64], bucket: &Bucket) -> usize {
    let [first, end] =
        [bucket.places.start, bucket.places.end].map(|place| targets.partition_point(|&at| at < place));
    end - first
}

fn weight(places: &Range<u64>) -> u128 {
    (places.end - places.start).into()
}

impl Column {
    /// `total` is the weight of all ranks' values.
    pub(super) fn new(sorted: Sorted, total: u64, max_bins: usize) -> Self {
        let mut this =
            Self { sorted, total, max_bins, common: Vec::new(), buckets: Vec::new(), targets: None };
        this.start_pass();
        this
    }

    fn start_pass(&mut self) {
        self.buckets = vec![Bucket { least_key: 0, places: 0..self.total, own: 0..self.sorted.keys.len() }];
    }

    /// Appends, for each part of each bucket, this rank's number of keys to `lens` and their weight to `weights`.
    pub(super) fn count(&self, shift: u32, lens: &mut Vec<usize>, weights: &mut Vec<u64>) {
        for bucket in &self.buckets {
            let mut first = bucket.own.start;
            for part in 0..PARTS as u32 {
                let len = self.sorted.keys[first..bucket.own.end]
                    .partition_point(|key| (key - bucket.least_key) >> shift <= part);
                lens.push(len);
                weights.push(self.sorted.weight(first..first + len));
                first += len;
            }
        }
    }

    /// Takes its own share from the front of `counts`: this rank's numbers of keys, and the job's weights.
    pub(super) fn narrow(&mut self, shift: u32, counts: &mut impl Iterator<Item = (usize, u64)>) {
        let wholes = self.buckets.len();
        for whole in 0..wholes {
            let Bucket { least_key, places, own } = self.buckets[whole].clone();
            let (mut place, mut first) = (places.start, own.start);
            for (part, (len, weight)) in (0..).zip(counts.take(PARTS)) {
                if weight > 0 {
                    let least_key = least_key | part << shift;
                    self.buckets.push(Bucket {
                        least_key,
                        places: place..place + weight,
                        own: first..first + len,
                    });
                }
                (place, first) = (place + weight, first + len);
            }
        }
        self.buckets.drain(..wholes);
        if self.targets.is_none() && self.buckets.len() > self.max_bins {
            self.aim();
        }
        if let Some(targets) = &self.targets {
            self.buckets.retain(|bucket| hits(targets, bucket) > 0);
        }
    }

    /// Shares the bins that are left among the stretches between common values, by weight. If there are enough, each
    /// stretch has one to begin with. Within a stretch they are evenly spaced, from its first place.
    fn aim(&mut self) {
        let starts = [0].into_iter().chain(self.common.iter().map(|value| value.places.end));
        let ends = self.common.iter().map(|value| value.places.start).chain([self.total]);
        let stretches: Vec<_> =
            starts.zip(ends).map(|(start, end)| start..end).filter(|own| !own.is_empty()).collect();
        let spare = self.max_bins - self.common.len();
        let least = usize::from(spare >= stretches.len());
        let (shared, all) =
            ((spare - least * stretches.len()) as u128, stretches.iter().map(weight).sum::<u128>());
        let (mut targets, mut before) = (Vec::with_capacity(spare), 0);
        for stretch in &stretches {
            let up_to = before + weight(stretch);
            let bins = least as u128 + (shared * up_to).div_ceil(all) - (shared * before).div_ceil(all);
            targets.extend((0..bins).map(|bin| stretch.start + (bin * weight(stretch) / bins) as u64));
            before = up_to;
        }
        self.targets = Some(targets);
    }

    /// Once each bucket is one value. Returns whether it has started another pass.
    pub(super) fn try_again(&mut self) -> bool {
        let Some(targets) = self.targets.as_ref().filter(|targets| targets.len() > self.buckets.len()) else {
            return false;
        };
        let rest =
            u128::from(self.total) - self.common.iter().map(|value| weight(&value.places)).sum::<u128>();
        let is_common =
            |value: &Bucket| hits(targets, value) > 1 || weight(&value.places) * targets.len() as u128 > rest;
        self.common.extend(self.buckets.drain(..).filter(is_common));
        self.common.sort_unstable_by_key(|value| value.least_key);
        self.aim();
        self.start_pass();
        true
    }

    /// All the values, unless there are more than `max_bins`.
    pub(super) fn distinct(&self) -> Option<impl Iterator<Item = f32>> {
        self.targets.is_none().then(|| self.buckets.iter().map(|value| from_key(value.least_key)))
    }

    /// The bins' upper bounds.
    pub(super) fn bounds(&self) -> impl Iterator<Item = f32> {
        let mut starts: Vec<_> =
            self.buckets.iter().chain(&self.common).map(|value| value.least_key).collect();
        starts.sort_unstable();
        starts.into_iter().skip(1).map(from_key).chain((self.total > 0).then_some(f32::INFINITY))
    }
}
