//! What ranks tell each other at the start of a call; see `CONTRIBUTING.md`.
//!
//! All that a long reduction needs is in a *summary* of fixed size. Only a rank with something of its own to
//! say adds an *entry*, and those are gathered.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{group::Group, signature::Signature};
use crate::schedule::exchange;

/// Every source that the call needs is in an entry.
pub(super) const EAGER: u32 = 1;
/// The ranks leave the algorithm to ringfold, and their destinations can be read again.
pub(super) const MAY_HALVE: u32 = 2;

/// In place of an entry's count of numbers: its bytes are the text of a refusal.
const REFUSAL: u16 = u16::MAX;

/// A rank's signature, and what holds for all the ranks that it has heard of.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Summary {
    pub signature: Signature,
    /// The least segment size and depth that any would like.
    pub segment: u32,
    pub depth: u32,
    /// How many fields, from the first, are equal in all their signatures.
    pub equal_fields: u32,
    /// The flags that all have set.
    pub flags: u32,
}

impl Summary {
    pub(super) fn of(signature: Signature) -> Self {
        Self { signature, equal_fields: Signature::FIELDS.len() as u32, ..Self::default() }
    }

    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        message.get(..size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }

    /// Hearing of a rank twice changes nothing, so this works for any number of ranks.
    fn merge(&mut self, other: &Self) {
        let equal_fields = self.signature.equal_fields(&other.signature) as u32;
        self.equal_fields = equal_fields.min(self.equal_fields).min(other.equal_fields);
        self.segment = self.segment.min(other.segment);
        self.depth = self.depth.min(other.depth);
        self.flags &= other.flags;
    }

    pub(super) fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

/// The start of an entry. Its numbers follow, and then its bytes.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    member: u16,
    numbers: u16,
    bytes: u32,
}

impl Entry {
    fn parse(bytes: &[u8]) -> Option<Self> {
        bytes.get(..size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }

    /// Where its bytes are, from its start.
    fn bytes(self) -> Range<usize> {
        let start =
            size_of::<Self>() + if self.numbers == REFUSAL { 0 } else { 8 * usize::from(self.numbers) };
        start..start.saturating_add(self.bytes as usize)
    }
}

/// What one rank has heard so far. Calls reuse it, for its vectors.
#[derive(Default)]
pub(super) struct Headers {
    pub summary: Summary,
    rank: usize,
    ranks: usize,
    /// Room for the summary, and then the entries in the order of [`exchange::position`].
    bytes: Vec<u8>,
    /// Where each entry starts.
    starts: Vec<u32>,
}

impl Headers {
    /// Starts this rank's entry, and returns the vector to append its source to.
    pub(super) fn begin(&mut self, group: &Group, numbers: impl IntoIterator<Item = u64>) -> &mut Vec<u8> {
        (self.rank, self.ranks) = (group.rank, group.size());
        self.starts.clear();
        self.bytes.clear();
        self.bytes.resize(size_of::<Summary>() + size_of::<Entry>(), 0);
        let count = numbers.into_iter().map(|number| self.bytes.extend(number.to_le_bytes())).count();
        self.write_own(Entry { member: group.rank as u16, numbers: count as u16, bytes: 0 });
        &mut self.bytes
    }

    pub(super) fn begin_refusal(&mut self, group: &Group, reason: &str) {
        self.begin(group, []).extend(reason.bytes());
        self.write_own(Entry { numbers: REFUSAL, ..self.entry(size_of::<Summary>()) });
    }

    /// Ends this rank's entry, which is left out if it is empty.
    pub(super) fn end(&mut self, summary: Summary) {
        let (start, entry) = (size_of::<Summary>(), self.entry(size_of::<Summary>()));
        let bytes = (self.bytes.len() - start - entry.bytes().start) as u32;
        if bytes == 0 && entry.numbers == 0 {
            self.bytes.truncate(start);
        } else {
            self.write_own(Entry { bytes, ..entry });
            self.starts.push(start as u32);
        }
        self.summary = summary;
    }

    fn write_own(&mut self, entry: Entry) {
        self.bytes[size_of::<Summary>()..][..size_of::<Entry>()].copy_from_slice(bytemuck::bytes_of(&entry));
    }

    fn entry(&self, start: usize) -> Entry {
        Entry::parse(&self.bytes[start..]).expect("entries are checked when they come")
    }

    fn position(&self, member: usize) -> usize {
        exchange::position(self.rank, member, self.ranks)
    }

    /// Where the first entry at or after `position` starts.
    fn first_from(&self, position: usize) -> Option<usize> {
        let is_before = |&start: &u32| self.position(self.entry(start as usize).member.into()) < position;
        self.starts.get(self.starts.partition_point(is_before)).map(|&start| start as usize)
    }

    /// The summary, and the entries of this rank and those before it: `ranks` in all.
    pub(super) fn message(&mut self, ranks: usize) -> &[u8] {
        self.bytes[..size_of::<Summary>()].copy_from_slice(bytemuck::bytes_of(&self.summary));
        &self.bytes[..self.first_from(ranks).unwrap_or(self.bytes.len())]
    }

    /// Takes in a peer's message about the ranks at `positions`. Returns `None` if it is malformed.
    pub(super) fn absorb(&mut self, message: &[u8], mut positions: Range<usize>) -> Option<()> {
        self.summary.merge(&Summary::parse(message)?);
        let mut rest = &message[size_of::<Summary>()..];
        self.bytes.reserve(rest.len());
        while !rest.is_empty() {
            let entry = Entry::parse(rest).filter(|entry| usize::from(entry.member) < self.ranks)?;
            let (whole, position);
            (whole, rest) = rest.split_at_checked(entry.bytes().end)?;
            position = Some(self.position(entry.member.into())).filter(|at| positions.contains(at))?;
            positions.start = position + 1;
            self.starts.push(self.bytes.len().try_into().ok()?);
            self.bytes.extend_from_slice(whole);
        }
        Some(())
    }

    /// A member's numbers and its bytes.
    fn split(&self, member: usize) -> (&[u8], &[u8]) {
        let found = self.first_from(self.position(member)).map(|start| (start, self.entry(start)));
        match found.filter(|(_, entry)| usize::from(entry.member) == member) {
            Some((start, entry)) => {
                let (numbers, bytes) = self.bytes[start..][..entry.bytes().end].split_at(entry.bytes().start);
                (&numbers[size_of::<Entry>()..], bytes)
            }
            None => (&[], &[]),
        }
    }

    pub(super) fn numbers(&self, member: usize) -> Vec<u64> {
        bytemuck::pod_collect_to_vec(self.split(member).0)
    }

    pub(super) fn source(&self, member: usize) -> &[u8] {
        self.split(member).1
    }

    /// The first member that refused the call, and its reason.
    pub(super) fn refusal(&self) -> Option<(usize, String)> {
        let entries = self.starts.iter().map(|&start| self.entry(start as usize));
        let member = entries.filter(|entry| entry.numbers == REFUSAL).map(|entry| entry.member).min()?.into();
        Some((member, String::from_utf8_lossy(self.source(member)).into()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn entries_that_are_accepted_can_be_read_whole(words in vec(prop_oneof![6 => Just(0u16), 4 => 0u16..5, 1 => Just(REFUSAL)], 0..14)) {
            let mut headers = Headers::default();
            headers.begin(&Group::world(0, 4), []);
            headers.end(Summary::default());
            let message = [&[0; size_of::<Summary>()], bytemuck::cast_slice::<_, u8>(&words)].concat();
            if headers.absorb(&message, 2..4).is_some() {
                let read: usize = (1..3).map(|member| 8 * headers.numbers(member).len() + headers.source(member).len()).sum();
                prop_assert_eq!(read + size_of::<Entry>() * headers.starts.len(), 2 * words.len());
            }
        }
    }
}
