//! Checking the lengths of a call's arguments, once for both memories.

use super::{group::Group, layout::Layout, request::Request, shard::ShardLayout, signature::hash_numbers};
use crate::{
    Error, ReduceOp, Result,
    element::{Item, VECTOR_BYTES},
    error::{check_len, check_limit},
    reduce::OpName,
    schedule::Collective,
};

/// Every rank learns every length of an all-to-all-v. With this many ranks, those take 8 MiB.
const MAX_ALL_TO_ALL_V_RANKS: u64 = 1024;

/// What a call was given, good or bad.
pub(crate) struct Given {
    pub item: Item,
    pub op: Option<OpName>,
    /// The tensors' lengths, in elements.
    pub sources: Vec<usize>,
    pub targets: Vec<usize>,
}

impl Given {
    /// Sizes are in bytes.
    pub(super) fn new(
        item: Item,
        op: Option<&OpName>,
        sources: impl Iterator<Item = usize>,
        targets: impl Iterator<Item = usize>,
    ) -> Self {
        let len = |bytes: usize| bytes / item.size().max(1);
        Self {
            item,
            op: op.cloned(),
            sources: sources.map(len).collect(),
            targets: targets.map(len).collect(),
        }
    }

    /// The length that a signature shows: that of the source, or else of the destination.
    pub(super) fn count(&self, collective: Collective) -> usize {
        let by_target = self.sources.is_empty() || collective == Collective::Scatter;
        if by_target { &self.targets } else { &self.sources }
            .iter()
            .fold(0, |sum, &len| sum.saturating_add(len))
    }
}

/// A call whose arguments are good.
pub(crate) struct Call {
    pub collective: Collective,
    pub item: Item,
    pub op: Option<OpName>,
    pub root: usize,
    /// The source lies in the destination's tensors.
    pub in_place: bool,
    pub source: Layout,
    pub target: Layout,
    /// What the other ranks must be told: a split's colour and key, or where the parts of the source end.
    pub numbers: Vec<usize>,
    /// See [`Signature::layout`](super::signature::Signature::layout).
    pub layout_hash: u64,
    /// The most bytes that a destination which is resized can hold.
    pub capacity: u64,
    /// Whether the destination can hold partial results.
    pub can_reread_target: bool,
}

impl Call {
    pub(super) fn check(request: &Request, group: &Group, given: &Given) -> Result<Self> {
        let (collective, root, ranks, size) =
            (request.collective(), request.root(), group.size(), given.item.size());
        if size == 0 {
            bail!("elements need a size");
        }
        if root >= ranks {
            return Err(Error::RootOutOfRange { root, ranks });
        }
        let in_place = given.sources.is_empty() && request.works_in_place();
        let (sources, targets) = (if in_place { &given.targets } else { &given.sources }, &given.targets);
        match collective {
            _ if collective.collects() && !in_place => {
                check_root_has("destination", targets, request, group)?
            }
            Collective::Scatter | Collective::ScatterV => check_root_has("source", sources, request, group)?,
            _ => {}
        }
        let joined = |lens: &[usize]| Layout::joined(lens.iter().map(|len| len * size));
        let (mut source, mut target) = (joined(sources), joined(targets));
        let own_part = |what: &str, len: usize| {
            check_parts(what, len, ranks).map(|part| Layout::part(group.rank * part * size, part * size))
        };
        let mut lens = if sources.len() > 1 { sources.clone() } else { Vec::new() };
        let mut numbers = Vec::new();

        match (request, &sources[..], &targets[..]) {
            (&Request::Group { stride, size }, ..) => check_grouping(ranks, stride, size)?,
            (&Request::Split { color, key }, ..) => numbers = vec![color, key],
            (Request::AllReduce | Request::Reduce { .. }, &[from], &[to]) => {
                check_len("the destination", to, from)?
            }
            (Request::ReduceScatter, &[len], _) if in_place => {
                target = own_part("a reduce-scatter in place", len)?
            }
            (Request::ReduceScatter, &[from], &[to]) => {
                check_len("the source of a reduce-scatter", from, to.saturating_mul(ranks))?;
            }
            (Request::AllGather, &[len], _) if in_place => source = own_part("an all-gather in place", len)?,
            (Request::AllGather, &[from], &[to]) => {
                check_len("the destination of an all-gather", to, from.saturating_mul(ranks))?;
            }
            (Request::Gather { .. }, &[from], &[to]) => {
                check_len("the destination of a gather", to, from.saturating_mul(ranks))?;
            }
            (Request::Scatter { .. }, &[from], &[to]) => {
                check_len("the source of a scatter", from, to.saturating_mul(ranks))?;
            }
            (Request::AllToAll, &[from], &[to]) => {
                check_parts("an all-to-all", from, ranks)?;
                check_len("the destination", to, from)?;
            }
            (Request::ScatterV { lengths, .. }, &[from], _) => {
                numbers = part_ends(lengths, from, ranks, size)?
            }
            (Request::AllToAllV { lengths }, &[from], _) => {
                check_limit("the number of ranks in an all-to-all-v", ranks as u64, MAX_ALL_TO_ALL_V_RANKS)?;
                numbers = part_ends(lengths, from, ranks, size)?;
            }
            (Request::ScatterShards(layouts), tensors, shards) => {
                (source, lens) = sharded(layouts, tensors, shards, ranks, size)?;
            }
            (Request::GatherShards(layouts), shards, tensors) => {
                (target, lens) = sharded(layouts, tensors, shards, ranks, size)?;
            }
            _ => {}
        }
        let layout_hash = if lens.is_empty() { 0 } else { hash_numbers(lens.iter().map(|&len| len as u64)) };
        Ok(Self {
            collective,
            item: given.item,
            op: given.op.clone(),
            root,
            in_place,
            source,
            target,
            numbers,
            layout_hash,
            capacity: isize::MAX as u64,
            can_reread_target: true,
        })
    }

    /// The length, in elements, on which all ranks must agree.
    pub(super) fn count(&self) -> usize {
        let by_target = matches!(self.collective, Collective::Scatter | Collective::Recv);
        if by_target { &self.target } else { &self.source }.len() / self.item.size()
    }

    /// Moving bytes needs no whole items, so a large record does not force large segments.
    pub(super) fn grain(&self) -> usize {
        if self.collective.reduces() { self.item.grain_bytes() } else { VECTOR_BYTES }
    }

    /// Whether it is a reduction that has the same bits in any order.
    pub(super) fn is_order_free(&self) -> bool {
        match (&self.op, self.item) {
            (Some(OpName::Builtin(op)), Item::Element(element)) => {
                !element.is_float() || matches!(op, ReduceOp::Min | ReduceOp::Max)
            }
            _ => false,
        }
    }

    /// Whether `a op b` and `b op a` are known to have the same bits.
    pub(super) fn commutes(&self) -> bool {
        matches!(self.op, Some(OpName::Builtin(_)))
    }
}

fn check_grouping(ranks: usize, stride: usize, size: usize) -> Result<()> {
    if !stride.checked_mul(size).is_some_and(|block| block > 0 && ranks.is_multiple_of(block)) {
        return Err(Error::InvalidGrouping { ranks, stride, size });
    }
    Ok(())
}

fn check_root_has(what: &str, tensors: &[usize], request: &Request, group: &Group) -> Result<()> {
    let (collective, root, rank) = (request.collective(), request.root(), group.rank);
    match (rank == root, tensors.is_empty()) {
        (true, true) => Err(Error::invalid(format!("root {root} of a {collective} needs a {what}"))),
        (false, false) => {
            Err(Error::invalid(format!("only root {root} of a {collective} takes a {what}, not rank {rank}")))
        }
        _ => Ok(()),
    }
}

/// The length of each rank's part.
fn check_parts(what: &str, len: usize, ranks: usize) -> Result<usize> {
    if !len.is_multiple_of(ranks) {
        bail!("{what} has {len} elements, which {ranks} ranks cannot share equally");
    }
    Ok(len / ranks)
}

/// Where, in bytes, the part for each rank ends.
fn part_ends(lengths: &[usize], source: usize, ranks: usize, size: usize) -> Result<Vec<usize>> {
    check_len("the list of lengths", lengths.len(), ranks)?;
    let total = lengths.iter().fold(0, |total: usize, &len| total.saturating_add(len));
    check_len("the source that the lengths cut up", source, total)?;
    let mut end = 0;
    let next_end = |len: &usize| {
        end += len * size;
        end
    };
    Ok(lengths.iter().map(next_end).collect())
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
            bail!("the shard layout is for {} ranks, and the group has {ranks}", layout.ranks());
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
