//! The all-gather of one small block a rank with which every call starts (Bruck's algorithm).
//!
//! Its pattern depends on the group's size alone, so ranks that disagree about the call still
//! complete it. A rank holds its own block first, then those of the ranks before it, in that order.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Round {
    pub to: usize,
    pub from: usize,
    /// How many of the blocks held so far are sent, and how many arrive.
    pub blocks: usize,
}

pub(crate) fn rounds(rank: usize, ranks: usize) -> impl Iterator<Item = Round> {
    let distances = std::iter::successors(Some(1), |distance| Some(2 * distance));
    distances.take_while(move |&distance| distance < ranks).map(move |distance| Round {
        to: (rank + distance) % ranks,
        from: position(rank, distance, ranks),
        blocks: distance.min(ranks - distance),
    })
}

/// Where `rank` holds the block of `owner`.
pub(crate) fn position(rank: usize, owner: usize, ranks: usize) -> usize {
    (rank + ranks - owner) % ranks
}
