//! Checking a call's arguments, once for both memories.

use super::{
    ShardLayout,
    communicator::Group,
    layout::Layout,
    signature::{self, Signature},
};
use crate::{Error, Result, element::Item, error::check_len, reduce::OpName, schedule::Collective};

/// Which call was made. An all-reduce or a broadcast without sources works in place.
#[derive(Clone, Copy)]
pub(super) enum Request<'a> {
    AllReduce,
    Reduce { root: usize },
    ReduceScatter,
    Broadcast { root: usize },
    AllGather,
    AllGatherV,
    ScatterShards(&'a [ShardLayout]),
    GatherShards(&'a [ShardLayout]),
}

/// A call whose arguments are good.
pub(super) struct Call {
    pub collective: Collective,
    pub item: Item,
    pub op: Option<OpName>,
    pub root: usize,
    pub in_place: bool,
    pub source: Layout,
    pub target: Layout,
    /// See [`Signature::layout`].
    pub layout_hash: u64,
    /// The most bytes that an all-gather-v destination can hold.
    pub capacity: u64,
}

impl Request<'_> {
    pub(super) fn collective(self) -> Collective {
        match self {
            Self::AllReduce => Collective::AllReduce,
            Self::Reduce { .. } => Collective::Reduce,
            Self::ReduceScatter | Self::ScatterShards(_) => Collective::ReduceScatter,
            Self::Broadcast { .. } => Collective::Broadcast,
            Self::AllGather | Self::GatherShards(_) => Collective::AllGather,
            Self::AllGatherV => Collective::AllGatherV,
        }
    }

    /// `sources` and `targets` are the tensors' sizes in bytes.
    pub(super) fn check(
        self,
        group: &Group,
        item: Item,
        op: Option<&OpName>,
        sources: impl Iterator<Item = usize>,
        targets: impl Iterator<Item = usize>,
    ) -> Result<Call> {
        let (ranks, size) = (group.members.len(), item.size());
        if size == 0 {
            return Err(Error::invalid("elements need a size"));
        }
        let root = if let Self::Reduce { root } | Self::Broadcast { root } = self { root } else { 0 };
        if root >= ranks {
            return Err(Error::RootOutOfRange { root, ranks });
        }
        let sources: Vec<_> = sources.map(|bytes| bytes / size).collect();
        let targets = &targets.map(|bytes| bytes / size).collect::<Vec<_>>()[..];
        let in_place = sources.is_empty();
        let sources = if in_place { targets } else { &sources };
        let joined = |lens: &[usize]| Layout::joined(lens.iter().map(|len| len * size));
        let (mut source, mut target) = (joined(sources), joined(targets));
        let mut lens = if sources.len() > 1 { sources.to_vec() } else { Vec::new() };

        match (self, sources, targets) {
            (Self::Reduce { .. }, _, []) if group.rank == root => {
                return Err(Error::invalid(format!("root {root} of a reduce needs a destination")));
            }
            (Self::Reduce { .. }, _, [_]) if group.rank != root => {
                return Err(Error::invalid(format!(
                    "only root {root} of a reduce takes a destination, not rank {}",
                    group.rank
                )));
            }
            (Self::AllReduce | Self::Reduce { .. }, &[from], &[to]) => {
                check_len("the destination", to, from)?
            }
            (Self::ReduceScatter, &[from], &[to]) => {
                check_len("the source of a reduce-scatter", from, to.saturating_mul(ranks))?
            }
            (Self::AllGather, &[from], &[to]) => {
                check_len("the destination of an all-gather", to, from.saturating_mul(ranks))?
            }
            (Self::ScatterShards(layouts), tensors, shards) => {
                (source, lens) = sharded(layouts, tensors, shards, ranks, size)?
            }
            (Self::GatherShards(layouts), shards, tensors) => {
                (target, lens) = sharded(layouts, tensors, shards, ranks, size)?
            }
            _ => {}
        }
        let layout_hash =
            if lens.is_empty() { 0 } else { signature::hash_numbers(lens.iter().map(|&len| len as u64)) };
        Ok(Call {
            collective: self.collective(),
            item,
            op: op.cloned(),
            root,
            in_place,
            source,
            target,
            layout_hash,
            capacity: u64::MAX,
        })
    }
}

/// Lays whole tensors out as rank 0's padded shard of each, then rank 1's, and so on. Also returns
/// the lengths that ranks must agree on.
fn sharded(
    layouts: &[ShardLayout],
    tensors: &[usize],
    shards: &[usize],
    ranks: usize,
    size: usize,
) -> Result<(Layout, Vec<usize>)> {
    for (layout, (&tensor, &shard)) in layouts.iter().zip(tensors.iter().zip(shards)) {
        if layout.ranks() != ranks {
            return Err(Error::invalid(format!(
                "the shard layout is for {} ranks, and the group has {ranks}",
                layout.ranks()
            )));
        }
        check_len("a sharded tensor", tensor, layout.tensor_len())?;
        check_len("a shard", shard, layout.shard_len())?;
    }
    let mut whole = Layout::default();
    for rank in 0..ranks {
        for (tensor, layout) in layouts.iter().enumerate() {
            let held = layout.range(rank);
            whole.push(held.len() * size, Some((tensor, held.start * size)));
            whole.push((layout.shard_len() - held.len()) * size, None);
        }
    }
    Ok((whole, [tensors, shards].concat()))
}

impl Call {
    pub(super) fn signature(&self) -> Signature {
        Signature {
            item: signature::item_code(self.item),
            op: self.op.as_ref().map_or(0, signature::op_code),
            count: if self.collective == Collective::AllGatherV {
                0
            } else {
                (self.source.len() / self.item.size()) as u64
            },
            root: self.root as u64,
            layout: self.layout_hash,
            ..Signature::default()
        }
    }

    /// Moving bytes needs no whole items, so a large record does not force large segments.
    pub(super) fn grain(&self) -> usize {
        if self.collective.reduces() { self.item.grain_bytes() } else { crate::element::VECTOR_BYTES }
    }

    /// Whether `a op b` and `b op a` are known to have the same bits.
    pub(super) fn commutes(&self) -> bool {
        matches!(self.op, Some(OpName::Builtin(_)))
    }
}
