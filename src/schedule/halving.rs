//! An all-reduce by recursive halving and doubling (Rabenseifner's algorithm).
//!
//! Pairs of ranks at distances 1, 2, 4 and so on each swap half of what they hold, and fold the half that they
//! keep. The finished chunks then go back the same way. Ranks beyond a power of two first hand their sources to a
//! neighbour. Every fold is of neighbouring runs of ranks, in rank order.

use std::ops::Range;

use super::{Input, Shape, Step};

/// A message of this many bytes takes a link about as long as a step's latency.
const BYTES_PER_STEP: usize = 64 << 10;

/// Whether this beats the ring. It takes fewer steps, but its phases do not overlap, and with a number of
/// ranks that is no power of two, some move twice the bytes.
pub(crate) fn is_faster(ranks: usize, bytes: usize) -> bool {
    let steps = 2 * ranks.next_power_of_two().ilog2() as usize;
    let saved = (2 * (ranks - 1)).saturating_sub(steps);
    saved > 0 && bytes <= saved * BYTES_PER_STEP * if ranks.is_power_of_two() { 2 } else { 1 }
}

/// The steps, in phases that each need the results of those before. There must be two ranks or more.
pub(super) fn phases(shape: &Shape<'_>) -> Vec<Vec<Step>> {
    let (rank, whole) = (shape.rank, shape.source());
    let players = 1 << shape.ranks.ilog2();
    // Each of the first players stands for two ranks.
    let pairs = shape.ranks - players;
    let is_paired = rank < 2 * pairs;
    if is_paired && rank % 2 == 1 {
        let result = Step::new([Input::Folded(rank - 1)], whole.clone()).storing(0);
        return vec![vec![Step::new([Input::Own], whole).sending([rank - 1])], vec![result]];
    }
    let player = if is_paired { rank / 2 } else { rank - pairs };

    let (mut halving, mut doubling, mut held) = (Vec::new(), Vec::new(), whole.clone());
    if is_paired {
        halving.push(vec![Step::new([Input::Own, Input::Raw(rank + 1)], whole.clone()).storing(0)]);
        doubling.push(vec![Step::new([Input::Stored], whole).sending([rank + 1])]);
    }
    for distance in (0..players.ilog2()).map(|bit| 1 << bit) {
        let other = player ^ distance;
        let peer = other + other.min(pairs);
        let has_folded = |player: usize| distance > 1 || player < pairs;
        let own = if has_folded(player) { Input::Stored } else { Input::Own };
        let theirs = if has_folded(other) { Input::Folded(peer) } else { Input::Raw(peer) };
        let [lower, upper] = halves(&held, shape.grain);
        let (inputs, kept, given) =
            if player < other { ([own, theirs], lower, upper) } else { ([theirs, own], upper, lower) };
        let fold = Step { finish: 2 * distance == players, ..Step::new(inputs, kept.clone()) };
        halving.push(vec![Step::new([own], given.clone()).sending([peer]), fold.storing(kept.start)]);
        doubling.push(vec![
            Step::new([Input::Stored], kept.clone()).sending([peer]),
            Step::new([Input::Folded(peer)], given.clone()).storing(given.start),
        ]);
        held = kept;
    }
    // The last fold goes straight on, which saves a device one trip.
    if let (Some(folding), Some(mut returning)) = (halving.last_mut(), doubling.pop()) {
        folding[1].send = returning.remove(0).send;
        folding.extend(returning);
    }
    halving.into_iter().chain(doubling.into_iter().rev()).collect()
}

fn halves(range: &Range<usize>, grain: usize) -> [Range<usize>; 2] {
    let middle = range.end.min(range.start + range.len().div_ceil(2).next_multiple_of(grain));
    [range.start..middle, middle..range.end]
}

#[cfg(test)]
mod tests {
    use super::is_faster;

    #[test]
    fn histograms_halve_on_many_ranks_and_long_messages_never_do() {
        let halving = |bytes| (1..=64).filter(|&ranks| is_faster(ranks, bytes)).collect::<Vec<_>>();
        assert_eq!(halving(16), Vec::from_iter(4..=64));
        assert_eq!(halving(400 << 10), Vec::from_iter(8..=64));
        assert_eq!(halving(16 << 20), [0usize; 0]);
    }
}
