//! The kinds of call, and the ways to reduce.

/// How a long message is reduced. Every rank of a call must use the same one.
///
/// A communicator that has been given none uses the ring, but halves where that is faster and cannot change the
/// result: for integers, minima and maxima.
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
    /// In an all-reduce, pairs of ranks swap and fold halves of their data, and then swap the results back.
    /// That takes about 2·log₂ n steps, where the ring takes 2n. A float sum is a pairwise sum in rank order.
    /// Other reductions use the ring.
    Halving,
}

/// The discriminant is the code on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::FromRepr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Collective {
    AllReduce,
    Reduce,
    ReduceScatter,
    Broadcast,
    AllGather,
    AllGatherV,
    Barrier,
    Group,
    Split,
    Gather,
    GatherV,
    Scatter,
    ScatterV,
    AllToAll,
    AllToAllV,
    Send,
    Recv,
}

impl Collective {
    pub(crate) fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter)
    }

    /// Whether lengths may differ between ranks, so that destinations are resized.
    pub(crate) fn varies(self) -> bool {
        matches!(self, Self::AllGatherV | Self::GatherV | Self::ScatterV | Self::AllToAllV)
    }

    /// Whether only the root has a source. A send is a broadcast between two ranks, from the first.
    pub(crate) fn spreads(self) -> bool {
        matches!(self, Self::Broadcast | Self::Scatter | Self::ScatterV | Self::Send | Self::Recv)
    }

    /// Whether only the root has a destination.
    pub(crate) fn collects(self) -> bool {
        matches!(self, Self::Reduce | Self::Gather | Self::GatherV)
    }

    pub(crate) fn is_point_to_point(self) -> bool {
        matches!(self, Self::Send | Self::Recv)
    }

    pub(crate) fn moves_data(self) -> bool {
        !matches!(self, Self::Barrier | Self::Group | Self::Split)
    }
}
