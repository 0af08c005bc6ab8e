//! Which call was made, apart from its data.

use super::shard::ShardLayout;
use crate::schedule::Collective;

/// A call that can work in place does so when it is given no source.
#[derive(Clone)]
pub(crate) enum Request {
    Barrier,
    Group { stride: usize, size: usize },
    Split { color: usize, key: usize },
    AllReduce,
    Reduce { root: usize },
    ReduceScatter,
    Broadcast { root: usize },
    AllGather,
    AllGatherV,
    ScatterShards(Vec<ShardLayout>),
    GatherShards(Vec<ShardLayout>),
    Gather { root: usize },
    GatherV { root: usize },
    Scatter { root: usize },
    ScatterV { root: usize, lengths: Vec<usize> },
    AllToAll,
    AllToAllV { lengths: Vec<usize> },
    Send { to: usize },
    Recv { from: usize },
}

impl Request {
    pub(crate) fn collective(&self) -> Collective {
        match self {
            Self::Barrier => Collective::Barrier,
            Self::Group { .. } => Collective::Group,
            Self::Split { .. } => Collective::Split,
            Self::AllReduce => Collective::AllReduce,
            Self::Reduce { .. } => Collective::Reduce,
            Self::ReduceScatter | Self::ScatterShards(_) => Collective::ReduceScatter,
            Self::Broadcast { .. } => Collective::Broadcast,
            Self::AllGather | Self::GatherShards(_) => Collective::AllGather,
            Self::AllGatherV => Collective::AllGatherV,
            Self::Gather { .. } => Collective::Gather,
            Self::GatherV { .. } => Collective::GatherV,
            Self::Scatter { .. } => Collective::Scatter,
            Self::ScatterV { .. } => Collective::ScatterV,
            Self::AllToAll => Collective::AllToAll,
            Self::AllToAllV { .. } => Collective::AllToAllV,
            Self::Send { .. } => Collective::Send,
            Self::Recv { .. } => Collective::Recv,
        }
    }

    /// 0 in a call that has none.
    pub(super) fn root(&self) -> usize {
        match *self {
            Self::Reduce { root }
            | Self::Broadcast { root }
            | Self::Gather { root }
            | Self::GatherV { root }
            | Self::Scatter { root }
            | Self::ScatterV { root, .. } => root,
            _ => 0,
        }
    }

    /// The other end of a send or a receive.
    pub(crate) fn peer(&self) -> Option<usize> {
        if let Self::Send { to: peer } | Self::Recv { from: peer } = *self { Some(peer) } else { None }
    }

    /// Whether, given no source, it reads its destination.
    pub(super) fn works_in_place(&self) -> bool {
        matches!(
            self,
            Self::AllReduce
                | Self::Reduce { .. }
                | Self::ReduceScatter
                | Self::Broadcast { .. }
                | Self::AllGather
        )
    }
}
