//! What tells the messages of different calls apart on one link; see `CONTRIBUTING.md`.

use crate::schedule::Collective;

const CREDIT: u64 = 1;
/// On a header whose sender can do nothing else until this call is over.
const EXCLUSIVE: u64 = 2;

/// A group, and one of its three lanes: collectives, sends and receives. Calls of one lane never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Tag(pub u64);

impl Tag {
    /// The tags of the messages that a rank sends in such a call, and of those that it receives.
    pub(super) fn both_ways(group: u64, collective: Collective) -> [Self; 2] {
        let lanes = match collective {
            Collective::Send => [1, 2],
            Collective::Recv => [2, 1],
            _ => [0, 0],
        };
        lanes.map(|lane| Self(group << 4 | lane << 2))
    }

    pub(super) fn credit(self) -> Self {
        Self(self.0 | CREDIT)
    }

    pub(super) fn exclusive(self) -> Self {
        Self(self.0 | EXCLUSIVE)
    }

    pub(super) fn is_exclusive(self) -> bool {
        self.0 & EXCLUSIVE != 0
    }

    /// Whether one receive takes either.
    pub(super) fn matches(self, other: Self) -> bool {
        self.exclusive() == other.exclusive()
    }

    /// What all the tags of its lane have in common.
    pub(super) fn lane(self) -> Self {
        Self(self.0 & !(CREDIT | EXCLUSIVE))
    }

    pub(super) fn is_collective(self) -> bool {
        self.lane().0.is_multiple_of(16)
    }

    /// Whether it is a header or data, and not a credit.
    pub(super) fn needs_a_call(self) -> bool {
        self.0 & CREDIT == 0
    }
}
