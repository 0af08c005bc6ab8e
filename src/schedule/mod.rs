//! Who sends which range to whom, as plain data. All positions are in bytes.
//!
//! A rank's schedule is a list of steps, each on one *chunk*. Chunks move in bounded *segments*.

pub(crate) mod exchange;
mod ordered;
mod ring;
#[cfg(test)]
mod symbolic;

use std::{fmt, ops::Range};

/// The most segments that a rank has under way at once.
pub(crate) const WINDOW: usize = 4;

/// How a long message is reduced. Every rank of a call must use the same one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// Partial results travel round a ring, and each rank talks to two neighbours. The order of a
    /// float sum depends on the element's position and the message's length.
    #[default]
    Ring,
    /// Each rank receives its chunk from all the others and folds in rank order, with floats in
    /// software on the device. The result has the bits of a plain loop over the ranks.
    Ordered,
}

/// The discriminant is the code on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collective {
    AllReduce,
    Reduce,
    ReduceScatter,
    Broadcast,
    AllGather,
    AllGatherV,
    Barrier,
    Group,
}

impl Collective {
    pub(crate) const ALL: [Self; 8] = [
        Self::AllReduce,
        Self::Reduce,
        Self::ReduceScatter,
        Self::Broadcast,
        Self::AllGather,
        Self::AllGatherV,
        Self::Barrier,
        Self::Group,
    ];

    pub(crate) fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter)
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AllReduce => "all-reduce",
            Self::Reduce => "reduce",
            Self::ReduceScatter => "reduce-scatter",
            Self::Broadcast => "broadcast",
            Self::AllGather => "all-gather",
            Self::AllGatherV => "all-gather-v",
            Self::Barrier => "barrier",
            Self::Group => "group",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Input {
    /// This rank's source.
    Own,
    /// A peer's source, as it is.
    Raw(usize),
    /// What a peer has folded.
    Folded(usize),
}

impl Input {
    pub(crate) fn peer(self) -> Option<usize> {
        match self {
            Self::Own => None,
            Self::Raw(peer) | Self::Folded(peer) => Some(peer),
        }
    }

    pub(crate) fn is_raw(self) -> bool {
        !matches!(self, Self::Folded(_))
    }
}

/// Folds `inputs` from left to right, then stores the result, sends it, or both.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    pub inputs: Vec<Input>,
    /// Where the chunk starts in a source.
    pub source: usize,
    pub len: usize,
    /// The fold includes every rank.
    pub finish: bool,
    /// Where the chunk starts in the destination.
    pub store: Option<usize>,
    pub send: Vec<usize>,
}

impl Step {
    fn new(inputs: impl IntoIterator<Item = Input>, chunk: Range<usize>) -> Self {
        Self {
            inputs: inputs.into_iter().collect(),
            source: chunk.start,
            len: chunk.len(),
            ..Self::default()
        }
    }

    fn finishing(self) -> Self {
        Self { finish: true, ..self }
    }

    fn storing(self, at: usize) -> Self {
        Self { store: Some(at), ..self }
    }

    fn sending(self, to: impl IntoIterator<Item = usize>) -> Self {
        Self { send: to.into_iter().collect(), ..self }
    }

    /// Whether the bytes pass through unchanged.
    pub(crate) fn is_move(&self) -> bool {
        self.inputs.len() == 1 && !self.finish
    }
}

/// One rank's view of a call that all ranks have agreed on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub collective: Collective,
    pub rank: usize,
    pub root: usize,
    /// The length of each rank's source. Only all-gather-v has different ones.
    pub lens: &'a [usize],
    /// Chunks and segments are cut on multiples of this.
    pub grain: usize,
}

impl Shape<'_> {
    fn ranks(&self) -> usize {
        self.lens.len()
    }

    fn source(&self) -> Range<usize> {
        0..self.lens[self.rank]
    }

    /// The rank `distance` places before this one on the ring.
    fn before(&self, distance: usize) -> usize {
        (self.rank + self.ranks() - distance % self.ranks()) % self.ranks()
    }

    fn next(&self) -> usize {
        (self.rank + 1) % self.ranks()
    }

    /// The chunk that each rank is the last to fold, or the first to hold.
    fn chunks(&self) -> Vec<Range<usize>> {
        let (ranks, len) = (self.ranks(), self.source().end);
        let chunk = |rank| match self.collective {
            Collective::ReduceScatter => balanced(len, ranks, rank),
            _ => {
                let grains = balanced(len.div_ceil(self.grain), ranks, rank);
                len.min(grains.start * self.grain)..len.min(grains.end * self.grain)
            }
        };
        if self.collective.reduces() {
            return (0..ranks).map(chunk).collect();
        }
        self.lens.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end)).collect()
    }

    /// Where this rank's finished chunk goes.
    fn place_of(&self, chunk: &Range<usize>) -> usize {
        if self.collective == Collective::AllReduce { chunk.start } else { 0 }
    }

    /// The part of the sources that this rank's result comes from, if it gets one.
    fn result(&self) -> Option<Range<usize>> {
        match self.collective {
            Collective::ReduceScatter => Some(balanced(self.source().end, self.ranks(), self.rank)),
            Collective::Reduce if self.rank != self.root => None,
            Collective::Broadcast if self.rank == self.root => None,
            _ => Some(self.source()),
        }
    }

    fn source_of(&self, rank: usize) -> Input {
        if rank == self.rank { Input::Own } else { Input::Raw(rank) }
    }

    fn in_rank_order(&self, chunk: Range<usize>) -> Step {
        Step::new((0..self.ranks()).map(|rank| self.source_of(rank)), chunk).finishing()
    }
}

/// Part `index` of `len` items cut into `parts`; the longer parts come first.
pub(crate) fn balanced(len: usize, parts: usize, index: usize) -> Range<usize> {
    let start = |index: usize| index * (len / parts) + index.min(len % parts);
    start(index)..start(index + 1)
}

/// One segment of one step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Task<'a> {
    pub step: &'a Step,
    pub source: usize,
    pub store: Option<usize>,
    pub len: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    steps: Vec<Step>,
    grain: usize,
    /// The most inputs of any step, on any rank. That many segments share one segment's memory.
    fan_in: usize,
}

impl Schedule {
    /// For messages of any length.
    pub(crate) fn long(shape: &Shape<'_>, algorithm: Algorithm) -> Self {
        if algorithm == Algorithm::Ordered && shape.collective.reduces() {
            return Self { steps: ordered::steps(shape), grain: shape.grain, fan_in: shape.ranks() };
        }
        Self { steps: ring::steps(shape), grain: shape.grain, fan_in: 1 }
    }

    /// For when every source has come with the signatures. Nothing is sent.
    pub(crate) fn gathered(shape: &Shape<'_>) -> Self {
        let steps = match shape.collective {
            Collective::AllGather | Collective::AllGatherV => (shape.chunks().into_iter().enumerate())
                .map(|(rank, chunk)| Step::new([shape.source_of(rank)], 0..chunk.len()).storing(chunk.start))
                .collect(),
            Collective::Broadcast => {
                Vec::from_iter(shape.result().map(|all| Step::new([Input::Raw(shape.root)], all).storing(0)))
            }
            _ => Vec::from_iter(shape.result().map(|part| shape.in_rank_order(part).storing(0))),
        };
        Self { steps, grain: shape.grain, fan_in: shape.ranks() }
    }

    /// For when a rank's result comes from its own source alone.
    pub(crate) fn local(shape: &Shape<'_>, finish: bool) -> Self {
        let step = shape.result().map(|part| Step { finish, ..Step::new([Input::Own], part).storing(0) });
        Self { steps: Vec::from_iter(step), grain: shape.grain, fan_in: 1 }
    }

    /// The tasks in the order that a rank must start them: `depth` segments of the first step, the
    /// same segments of the next step, and so on round.
    pub(crate) fn tasks(&self, segment: usize, depth: usize) -> impl Iterator<Item = Task<'_>> {
        let segment = (segment / self.fan_in / self.grain).max(1) * self.grain;
        // With many peers a step, a link of one message would fill before anyone receives.
        let batch = segment * if self.fan_in > 1 { 1 } else { depth.clamp(1, WINDOW) };
        let longest = self.steps.iter().map(|step| step.len).max().unwrap_or(0);
        (0..longest).step_by(batch).flat_map(move |start| {
            self.steps.iter().flat_map(move |step| {
                (start..step.len.min(start + batch)).step_by(segment).map(move |at| Task {
                    step,
                    source: step.source + at,
                    store: step.store.map(|store| store + at),
                    len: segment.min(step.len - at),
                })
            })
        })
    }
}
