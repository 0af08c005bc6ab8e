//! The sizes that differ between the ranks of a call, as their headers give them.

use super::{call::Call, exchange::malformed, group::Group, header::Headers};
use crate::{
    Result,
    error::check_limit,
    schedule::{Collective, Shape},
};

/// By member, in bytes. All are empty unless lengths vary.
#[derive(Default)]
pub(super) struct Lengths {
    sources: Vec<usize>,
    /// The most that a destination can hold.
    capacities: Vec<u64>,
    /// Where each part of a source ends, if it is cut up.
    part_ends: Vec<Vec<usize>>,
}

impl Lengths {
    pub(super) fn read(call: &Call, group: &Group, headers: &Headers) -> Result<Self> {
        let (collective, ranks, mut lengths) = (call.collective, group.size(), Self::default());
        // No machine has a larger source, and the sum of all ranks' cannot overflow.
        let is_size = |&bytes: &u64| bytes < 1 << 50 && bytes.is_multiple_of(call.item.size() as u64);
        for member in (0..ranks).take_while(|_| collective.varies()) {
            let is_cut = collective == Collective::AllToAllV
                || (collective == Collective::ScatterV && member == call.root);
            let are_parts = |ends: &[u64], source| {
                ends.len() == ranks
                    && ends.is_sorted()
                    && ends.iter().all(is_size)
                    && ends[ranks - 1] == source
            };
            match &headers.numbers(member)[..] {
                &[source, capacity, ref ends @ ..]
                    if is_size(&source) && (!is_cut || are_parts(ends, source)) =>
                {
                    lengths.sources.push(source as usize);
                    lengths.capacities.push(capacity);
                    lengths.part_ends.push(ends.iter().map(|&end| end as usize).collect());
                }
                _ => return Err(malformed(group.members[member])),
            }
        }
        Ok(lengths)
    }

    pub(super) fn shape(&self, call: &Call, group: &Group) -> Shape<'_> {
        let parts = if call.collective == Collective::Scatter { group.size() } else { 1 };
        Shape {
            collective: call.collective,
            rank: group.rank,
            ranks: group.size(),
            root: call.root,
            equal_len: call.count() * call.item.size() * parts,
            lens: &self.sources,
            part_ends: &self.part_ends,
            in_place: call.in_place,
            grain: call.grain(),
        }
    }

    /// Every rank checks every destination, so that all refuse alike.
    pub(super) fn check_capacities(&self, shape: &Shape<'_>) -> Result<()> {
        let total = |to: usize| {
            (0..shape.ranks)
                .fold(0, |total: u64, from| total.saturating_add(shape.part(from, to).len() as u64))
        };
        let mut capacities = self.capacities.iter().copied().enumerate();
        match shape.collective {
            Collective::AllGatherV => {
                let least = self.capacities.iter().copied().min().unwrap_or(0);
                check_limit("the total of an all-gather-v in bytes", total(0), least)
            }
            Collective::GatherV => check_limit(
                "the total of a gather-v in bytes",
                total(shape.root),
                self.capacities[shape.root],
            ),
            Collective::ScatterV => capacities.try_for_each(|(to, capacity)| {
                let part = shape.part(shape.root, to).len() as u64;
                check_limit("one rank's part of a scatter-v in bytes", part, capacity)
            }),
            _ => capacities.try_for_each(|(to, capacity)| {
                check_limit("one rank's total of an all-to-all-v in bytes", total(to), capacity)
            }),
        }
    }
}
