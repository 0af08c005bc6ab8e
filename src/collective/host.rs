//! The collectives over host memory.

use bytemuck::Pod;

use super::{
    Communicator, ShardLayout,
    host_memory::HostMemory,
    request::{Call, Request},
    slices::{SliceMemory, Slices},
};
use crate::{HostOp, Result, element::Item, error::reserve, schedule::Collective};

#[expect(clippy::missing_errors_doc, reason = "the type's docs give the errors of every collective")]
impl Communicator {
    /// Replaces `data` on every rank with the fold of all ranks' `data`.
    pub fn all_reduce<T: Pod>(&self, data: &mut [T], op: impl Into<HostOp<T>>) -> Result<()> {
        self.run(Request::AllReduce, Some(op.into()), [], [data])
    }

    /// Puts the fold of all ranks' `src` in every rank's `dst`, which has the same length.
    pub fn all_reduce_into<T: Pod>(&self, src: &[T], dst: &mut [T], op: impl Into<HostOp<T>>) -> Result<()> {
        self.run(Request::AllReduce, Some(op.into()), [src], [dst])
    }

    /// Puts the fold of all ranks' `src` in the root's `dst`. The other ranks pass `None`.
    pub fn reduce<T: Pod>(
        &self,
        src: &[T],
        dst: Option<&mut [T]>,
        op: impl Into<HostOp<T>>,
        root: usize,
    ) -> Result<()> {
        self.run(Request::Reduce { root }, Some(op.into()), [src], dst)
    }

    /// Folds all ranks' `src`, and gives rank `i` the `i`-th part. `src` is `size()` times as long
    /// as `dst`.
    pub fn reduce_scatter<T: Pod>(&self, src: &[T], dst: &mut [T], op: impl Into<HostOp<T>>) -> Result<()> {
        self.run(Request::ReduceScatter, Some(op.into()), [src], [dst])
    }

    /// Copies the root's `data` to every other rank's.
    pub fn broadcast<T: Pod>(&self, data: &mut [T], root: usize) -> Result<()> {
        self.run(Request::Broadcast { root }, None, [], [data])
    }

    /// The root's side of a [`broadcast`](Self::broadcast), for data that it cannot write.
    pub fn broadcast_from<T: Pod>(&self, src: &[T]) -> Result<()> {
        self.run(Request::Broadcast { root: self.rank() }, None, [src], [])
    }

    /// Puts all ranks' `src`, in rank order, in every rank's `dst`, which is `size()` times as long.
    pub fn all_gather<T: Pod>(&self, src: &[T], dst: &mut [T]) -> Result<()> {
        self.run(Request::AllGather, None, [src], [dst])
    }

    /// Like [`all_gather`](Self::all_gather), with any length on each rank, zero too. Resizes `dst`
    /// to the total, and returns each rank's length.
    pub fn all_gather_v<T: Pod>(&self, src: &[T], dst: &mut Vec<T>) -> Result<Vec<usize>> {
        self.turn(Collective::AllGatherV, |turn| {
            let (call, agreement, lens) =
                match turn.agree_on_lengths(self.prepare(Request::AllGatherV, None, [src], []))? {
                    Ok(agreed) => agreed,
                    Err(refusal) => return Ok(Err(refusal)),
                };
            let total = lens.iter().sum();
            reserve(dst, total)?;
            dst.resize(total, T::zeroed());
            let (_, mut memory) = self.prepare(Request::AllGatherV, None, [src], [&mut dst[..]])?;
            turn.execute(&call, &mut memory, agreement).map(|()| Ok(lens))
        })
    }

    /// All-reduces many tensors, in place, in one exchange.
    pub fn all_reduce_fused<'a, T: Pod>(
        &self,
        tensors: impl IntoIterator<Item = &'a mut (impl AsMut<[T]> + ?Sized + 'a)>,
        op: impl Into<HostOp<T>>,
    ) -> Result<()> {
        self.run(Request::AllReduce, Some(op.into()), [], tensors.into_iter().map(AsMut::as_mut))
    }

    /// Reduce-scatters one or many tensors of any length in one exchange. For each
    /// `(layout, tensor, shard)`, `shard` gets this rank's padded shard of the fold.
    pub fn reduce_scatter_shards<'a, T: Pod>(
        &self,
        items: impl IntoIterator<Item = (ShardLayout, &'a [T], &'a mut [T])>,
        op: impl Into<HostOp<T>>,
    ) -> Result<()> {
        let (layouts, tensors, shards): (Vec<_>, Vec<_>, Vec<_>) = items.into_iter().collect();
        self.run(Request::ScatterShards(&layouts), Some(op.into()), tensors, shards)
    }

    /// All-gathers one or many sharded tensors in one exchange. For each `(layout, shard, tensor)`,
    /// `tensor` gets all ranks' shards in order, without their padding.
    pub fn all_gather_shards<'a, T: Pod>(
        &self,
        items: impl IntoIterator<Item = (ShardLayout, &'a [T], &'a mut [T])>,
    ) -> Result<()> {
        let (layouts, shards, tensors): (Vec<_>, Vec<_>, Vec<_>) = items.into_iter().collect();
        self.run(Request::GatherShards(&layouts), None, shards, tensors)
    }

    fn run<'a, T: Pod>(
        &self,
        request: Request<'_>,
        op: Option<HostOp<T>>,
        sources: impl IntoIterator<Item = &'a [T]>,
        targets: impl IntoIterator<Item = &'a mut [T]>,
    ) -> Result<()> {
        let prepared = self.prepare(request, op, sources, targets);
        self.turn(request.collective(), |turn| turn.run(prepared))
    }

    fn prepare<'a, T: Pod>(
        &self,
        request: Request<'_>,
        op: Option<HostOp<T>>,
        sources: impl IntoIterator<Item = &'a [T]>,
        targets: impl IntoIterator<Item = &'a mut [T]>,
    ) -> Result<(Call, SliceMemory<'a>)> {
        let tensors = Slices::new(
            sources.into_iter().map(bytemuck::cast_slice),
            targets.into_iter().map(bytemuck::cast_slice_mut),
        );
        let fold = op.as_ref().map(HostOp::for_host).transpose()?;
        let (sources, targets) = tensors.sizes();
        let call =
            request.check(&self.group, Item::of::<T>(), op.as_ref().map(|op| &op.name), sources, targets)?;
        Ok((call, SliceMemory(HostMemory { tensors, fold })))
    }
}
