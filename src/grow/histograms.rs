//! Where a growing tree's histograms are kept.
//!
//! A step works on a batch of parents, side by side in one buffer, and leaves their children in another. A child
//! that must wait for a later step moves to a slot of its own. If no slot is left, its histogram is dropped, and is
//! summed again from its rows when its turn comes.

use std::collections::HashMap;

use crate::{DeviceBuffer, Gpu, Result, gpu::Commands, tree::Gradients};

/// A step with more parents gains nothing, and its tables stay small.
const MAX_BATCH: u64 = 4096;

/// Each is a buffer.
const MAX_SLOTS: u64 = 16_384;

/// A parent, its lighter child and both its children.
const BATCH_HISTOGRAMS: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Children(usize),
    Slot(usize),
}

/// The histograms of one kind of pairs: the gradients, or the ones that count rows.
pub(super) struct Plane {
    pub pairs: Gradients,
    pub parents: DeviceBuffer<i64>,
    pub lighter: DeviceBuffer<i64>,
    pub children: DeviceBuffer<i64>,
    slots: Vec<DeviceBuffer<i64>>,
}

impl Plane {
    pub(super) fn new(gpu: &Gpu, pairs: Gradients) -> Result<Self> {
        Ok(Self {
            pairs,
            parents: gpu.zeros(0)?,
            lighter: gpu.zeros(0)?,
            children: gpu.zeros(0)?,
            slots: Vec::new(),
        })
    }
}

pub(super) struct Store {
    pub planes: Vec<Plane>,
    node_len: usize,
    pub max_slots: usize,
    places: HashMap<usize, Place>,
}

impl Store {
    pub(super) fn new(planes: Vec<Plane>, node_len: usize) -> Self {
        Self { planes, node_len, max_slots: 0, places: HashMap::new() }
    }

    /// The most parents in a step, and the number of slots. Half of the budget goes to each.
    pub(super) fn divide_budget(&self, budget: u64, max_nodes: usize) -> [u64; 2] {
        let histograms = budget / (8 * self.node_len * self.planes.len()) as u64;
        let batch = (histograms / 2 / BATCH_HISTOGRAMS).min(max_nodes as u64 / 2).clamp(1, MAX_BATCH);
        [batch, histograms.saturating_sub(BATCH_HISTOGRAMS * batch).min(MAX_SLOTS)]
    }

    /// Forgets the last tree, and makes room for a root as the only child.
    pub(super) fn start(&mut self) -> Result<()> {
        self.places = HashMap::from([(0, Place::Children(0))]);
        self.planes.iter_mut().try_for_each(|plane| plane.children.resize(self.node_len))
    }

    pub(super) fn holds(&self, node: usize) -> bool {
        self.places.contains_key(&node)
    }

    /// Orders a batch so that neighbours move together, after the nodes that have no histogram.
    pub(super) fn arrange(&self, batch: &mut [usize]) {
        batch.sort_by_key(|node| self.places.get(node));
    }

    /// Records moving the batch's histograms to the parents, and saving as many of `later` as fit, from the first.
    /// The buffers of children are then free for `children`.
    pub(super) fn record_moves(
        &mut self,
        commands: &mut Commands<'_>,
        batch: &[usize],
        later: &[usize],
        children: &[usize],
    ) -> Result<()> {
        let gathered: Vec<_> =
            (0..).zip(batch).filter_map(|(index, node)| Some((index, *self.places.get(node)?))).collect();
        let saved = self.reassign(later);
        self.places.extend(children.iter().enumerate().map(|(index, &node)| (node, Place::Children(index))));

        let bytes = |nodes: usize| (8 * self.node_len * nodes) as u64;
        let are_neighbours = |a: &(usize, Place), b: &(usize, Place)| matches!((a.1, b.1), (Place::Children(first), Place::Children(second)) if first + 1 == second);
        for plane in &mut self.planes {
            plane.parents.resize(batch.len() * self.node_len)?;
            plane.lighter.resize(batch.len() * self.node_len)?;
            for run in gathered.chunk_by(are_neighbours) {
                let (from, first) = match run[0].1 {
                    Place::Children(index) => (&plane.children, index),
                    Place::Slot(slot) => (&plane.slots[slot], 0),
                };
                let (to, len) = (bytes(run[0].0), bytes(run.len()));
                commands.copy_words(plane.parents.span().part(to, len), from.span().part(bytes(first), len));
            }
            for &(index, slot) in &saved {
                while slot >= plane.slots.len() {
                    plane.slots.push(plane.children.gpu().zeros(self.node_len)?);
                }
                commands
                    .copy_words(plane.slots[slot].span(), plane.children.span().part(bytes(index), bytes(1)));
            }
            plane.children.resize(children.len() * self.node_len)?;
        }
        Ok(())
    }

    /// Gives slots to the first of `nodes` that have a histogram, and drops all others. Returns the children that
    /// must move, each with its slot.
    fn reassign(&mut self, nodes: &[usize]) -> Vec<(usize, usize)> {
        let held = nodes.iter().filter_map(|&node| Some((node, *self.places.get(&node)?)));
        let kept: Vec<_> = held.take(self.max_slots).collect();
        let mut taken = vec![false; self.max_slots.min(self.planes[0].slots.len())];
        for &(_, place) in &kept {
            if let Place::Slot(slot) = place {
                taken[slot] = true;
            }
        }
        let (mut free, mut saved) = ((0..).filter(|&slot| taken.get(slot) != Some(&true)), Vec::new());
        self.places.clear();
        for (node, mut place) in kept {
            if let Place::Children(index) = place
                && let Some(slot) = free.next()
            {
                saved.push((index, slot));
                place = Place::Slot(slot);
            }
            self.places.insert(node, place);
        }
        saved
    }
}
