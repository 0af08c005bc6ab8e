//! One collective with known inputs, and its right answer.

use crate::{Element, ElementType, ReduceOp};

use super::numbers::{self, from_bits, to_bits};

/// Inputs repeat with this prime period, so that long ones are quick to make and to check.
const PERIOD: usize = 4099;

/// What surrounds a destination, and must still be there afterwards.
const GUARD: u64 = 0xa5a5_a5a5_a5a5_a5a5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Collective {
    AllReduce,
    AllReduceInto,
    Reduce,
    ReduceInPlace,
    ReduceScatter,
    ReduceScatterInPlace,
    Broadcast,
    AllGather,
    AllGatherInPlace,
    AllGatherV,
    Gather,
    GatherV,
    Scatter,
    ScatterV,
    AllToAll,
    AllToAllV,
    /// Each rank sends to the next.
    SendRecv,
    /// The same, in two calls.
    SendThenRecv,
}

impl Collective {
    pub const REDUCING: [Self; 6] = [
        Self::AllReduce,
        Self::AllReduceInto,
        Self::Reduce,
        Self::ReduceInPlace,
        Self::ReduceScatter,
        Self::ReduceScatterInPlace,
    ];
    pub const MOVING: [Self; 12] = [
        Self::Broadcast,
        Self::AllGather,
        Self::AllGatherInPlace,
        Self::AllGatherV,
        Self::Gather,
        Self::GatherV,
        Self::Scatter,
        Self::ScatterV,
        Self::AllToAll,
        Self::AllToAllV,
        Self::SendRecv,
        Self::SendThenRecv,
    ];

    pub fn reduces(self) -> bool {
        Self::REDUCING.contains(&self)
    }

    pub fn is_in_place(self) -> bool {
        matches!(
            self,
            Self::AllReduce
                | Self::ReduceInPlace
                | Self::ReduceScatterInPlace
                | Self::Broadcast
                | Self::AllGatherInPlace
        )
    }

    pub fn has_root(self) -> bool {
        matches!(
            self,
            Self::Reduce
                | Self::ReduceInPlace
                | Self::Broadcast
                | Self::Gather
                | Self::GatherV
                | Self::Scatter
                | Self::ScatterV
        )
    }

    pub fn resizes(self) -> bool {
        matches!(self, Self::AllGatherV | Self::GatherV | Self::ScatterV | Self::AllToAllV)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub collective: Collective,
    pub element: ElementType,
    pub op: ReduceOp,
    pub root: usize,
    /// The length of one rank's part. Where lengths vary, that is the average.
    pub count: usize,
    /// Guard elements on each side of the data, which also misalign it.
    pub margin: usize,
    /// Floats are any bits at all, so only a fold in rank order is right.
    pub wild_floats: bool,
}

type Values = Box<dyn Iterator<Item = u64>>;

impl Trial {
    pub fn new(collective: Collective, element: ElementType, op: ReduceOp, count: usize) -> Self {
        Self { collective, element, op, root: 0, count, margin: 0, wild_floats: false }
    }

    /// A destination that is resized has no guards.
    pub fn margin(&self) -> usize {
        if self.collective.resizes() { 0 } else { self.margin }
    }

    /// A rank's source and destination before the call. A call in place has only the destination.
    pub fn inputs<T: Element>(self, ranks: usize, rank: usize) -> [Vec<T>; 2] {
        let unwritten = |len: usize| std::iter::repeat_n(GUARD, len);
        let collect = |values: Values, len: usize| {
            let mut all = Vec::with_capacity(len + 2 * self.margin());
            all.extend(self.guarded(values).map(from_bits::<T>));
            all
        };
        let (source, source_len, len) =
            (self.source(ranks, rank), self.source_len(ranks, rank), self.result_len(ranks, rank));
        match self.collective {
            Collective::AllGatherInPlace => {
                let values = unwritten(rank * self.count).chain(source).chain(unwritten(len)).take(len);
                [Vec::new(), collect(Box::new(values), len)]
            }
            collective if collective.is_in_place() => [Vec::new(), collect(source, len)],
            collective if collective.resizes() => [collect(source, source_len), Vec::new()],
            _ => [collect(source, source_len), collect(Box::new(unwritten(len)), len)],
        }
    }

    /// After the call: the wrong elements in a rank's source, guards included.
    pub fn wrong_in_source<T: Element>(self, ranks: usize, rank: usize, source: &[T]) -> usize {
        if self.collective.is_in_place() {
            source.len()
        } else {
            differences(source, self.guarded(self.source(ranks, rank)))
        }
    }

    /// Likewise in its destination, and in the `lengths` that the call returned.
    pub fn wrong_in_result<T: Element>(
        self,
        ranks: usize,
        rank: usize,
        result: &[T],
        lengths: &[usize],
    ) -> usize {
        let expected: Vec<_> = match self.collective {
            Collective::AllGatherV | Collective::GatherV => {
                (0..ranks).map(|from| self.source_len(ranks, from)).collect()
            }
            Collective::AllToAllV => (0..ranks).map(|from| self.part_lengths(ranks, from)[rank]).collect(),
            _ => Vec::new(),
        };
        differences(result, self.guarded(self.result(ranks, rank))) + super::count_wrong(lengths, &expected)
    }

    /// In a scatter or an all-to-all, how much of its source a rank gives to each.
    pub fn part_lengths(&self, ranks: usize, rank: usize) -> Vec<usize> {
        let len = |to: usize| {
            if self.collective.resizes() { self.uneven(ranks, (rank + to) % ranks) } else { self.count }
        };
        (0..ranks).map(len).collect()
    }

    /// Every third rank gives its part to the next.
    fn uneven(&self, ranks: usize, rank: usize) -> usize {
        match rank % 3 {
            0 if rank + 1 < ranks => 0,
            1 => 2 * self.count,
            _ => self.count,
        }
    }

    fn guarded(&self, values: Values) -> impl Iterator<Item = u64> + use<> {
        let guards = std::iter::repeat_n(GUARD, self.margin());
        guards.clone().chain(values).chain(guards)
    }

    fn source_len(&self, ranks: usize, rank: usize) -> usize {
        use Collective::*;
        match self.collective {
            Scatter | ScatterV if rank != self.root => 0,
            ReduceScatter | ReduceScatterInPlace | Scatter | ScatterV | AllToAll | AllToAllV => {
                self.count * ranks
            }
            AllGatherV | GatherV => self.uneven(ranks, rank),
            _ => self.count,
        }
    }

    fn period_of(&self, ranks: usize, rank: usize) -> Vec<u64> {
        let order_matters =
            self.collective.reduces() && !matches!(self.op, ReduceOp::Min | ReduceOp::Max | ReduceOp::Local);
        let (tame, edges) =
            (self.element.is_float() && order_matters && !self.wild_floats, numbers::edges(self.element));
        let value = |index| {
            if tame {
                numbers::tame(self.element, self.op, ranks, rank, index)
            } else {
                numbers::wild(self.element, &edges, rank, index)
            }
        };
        (0..self.source_len(ranks, rank).min(PERIOD)).map(value).collect()
    }

    fn source(&self, ranks: usize, rank: usize) -> Values {
        repeated(self.period_of(ranks, rank), 0, self.source_len(ranks, rank))
    }

    fn part(&self, ranks: usize, from: usize, to: usize) -> Values {
        let lengths = self.part_lengths(ranks, from);
        repeated(self.period_of(ranks, from), lengths[..to].iter().sum(), lengths[to])
    }

    /// Of a destination that is not resized.
    fn result_len(&self, ranks: usize, rank: usize) -> usize {
        use Collective::*;
        match self.collective {
            Reduce | Gather if rank != self.root => 0,
            ReduceScatterInPlace | AllGather | AllGatherInPlace | Gather | AllToAll => self.count * ranks,
            _ => self.count,
        }
    }

    /// The `part`-th `count` elements of the fold that `rank` gets.
    fn folded(&self, ranks: usize, rank: usize, part: usize) -> Values {
        let period = if self.op == ReduceOp::Local {
            self.period_of(ranks, rank)
        } else {
            let all: Vec<_> = (0..ranks).map(|rank| self.period_of(ranks, rank)).collect();
            let column = |index: usize| all.iter().map(|values| values[index]).collect::<Vec<_>>();
            (0..all[0].len()).map(|index| numbers::reduce(self.element, self.op, &column(index))).collect()
        };
        repeated(period, part * self.count, self.count)
    }

    fn result(self, ranks: usize, rank: usize) -> Values {
        use Collective::*;
        match self.collective {
            Reduce | Gather | GatherV if rank != self.root => Box::new(std::iter::empty()),
            ReduceInPlace if rank != self.root => self.source(ranks, rank),
            AllReduce | AllReduceInto | Reduce | ReduceInPlace => self.folded(ranks, rank, 0),
            ReduceScatter => self.folded(ranks, rank, rank),
            ReduceScatterInPlace => Box::new((0..ranks).flat_map(move |part| {
                if part == rank { self.folded(ranks, rank, rank) } else { self.part(ranks, rank, part) }
            })),
            Broadcast => self.source(ranks, self.root),
            AllGather | AllGatherInPlace | AllGatherV | Gather | GatherV => {
                Box::new((0..ranks).flat_map(move |from| self.source(ranks, from)))
            }
            Scatter | ScatterV => self.part(ranks, self.root, rank),
            AllToAll | AllToAllV => Box::new((0..ranks).flat_map(move |from| self.part(ranks, from, rank))),
            SendRecv | SendThenRecv => self.source(ranks, neighbours(ranks, rank).1),
        }
    }
}

/// The rank that `rank` sends to, and the one that it receives from.
pub fn neighbours(ranks: usize, rank: usize) -> (usize, usize) {
    ((rank + 1) % ranks, (rank + ranks - 1) % ranks)
}

fn repeated(period: Vec<u64>, start: usize, len: usize) -> Values {
    Box::new(period.into_iter().cycle().skip(start % PERIOD).take(len))
}

fn differences<T: Element>(actual: &[T], mut expected: impl Iterator<Item = u64>) -> usize {
    let is_wrong = |value: &&T| {
        !expected
            .next()
            .is_some_and(|bits| numbers::same(T::TYPE, to_bits(**value), to_bits::<T>(from_bits(bits))))
    };
    actual.iter().filter(is_wrong).count() + expected.count()
}
