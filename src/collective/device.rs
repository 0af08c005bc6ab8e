//! The collectives over device buffers.

use std::fmt;

use bytemuck::Pod;

use super::communicator::Communicator;
use crate::{
    DeviceBuffer, DeviceOp, Gpu, Result, View, ViewMut,
    engine::{Arguments, DeviceArguments, DeviceTargets, Request, ShardLayout, StagingPool, check_halves},
};

/// The collectives over one device's buffers, from [`Communicator::device`].
///
/// A call sees the work that was submitted to the queue before it, and work submitted after it sees
/// its result. It may return while its last uploads are still queued. Lengths and errors are as for
/// [`Communicator`]'s calls of the same names, and ranks may mix the two kinds.
///
/// Arguments are buffers, views or [`ArrayView`](crate::ArrayView)s. Sources need the usage `COPY_SRC` and
/// destinations `COPY_DST`.
///
/// ```
/// use ringfold::Gpu;
/// let gathered = ringfold::run_threads(3, |comm| {
///     let gpu = Gpu::for_local_rank(comm.local_rank())?;
///     let own = gpu.upload(&vec![comm.rank() as u8; comm.rank()])?;
///     let mut all = gpu.zeros(0)?;
///     let lengths = comm.device(&gpu).all_gather_v(&own, &mut all)?;
///     assert_eq!(lengths, [0, 1, 2]);
///     all.to_vec()
/// })?;
/// assert_eq!(gathered[0], [1, 2, 2]);
/// # Ok::<(), ringfold::Error>(())
/// ```
pub struct DeviceCommunicator {
    comm: Communicator,
    gpu: Gpu,
    host_fold: bool,
    staging: StagingPool,
}

impl Communicator {
    /// The collectives over buffers of `gpu`. Keep the result: it owns the staging buffers.
    pub fn device(&self, gpu: &Gpu) -> DeviceCommunicator {
        DeviceCommunicator {
            comm: self.clone(),
            gpu: gpu.clone(),
            host_fold: false,
            staging: StagingPool::default(),
        }
    }
}

#[expect(clippy::missing_errors_doc, reason = "`Communicator`'s docs give the errors of every collective")]
impl DeviceCommunicator {
    /// Sets whether the CPU folds, in place of WGSL. That is faster on software adapters, whose
    /// buffers it maps directly. It works with the built-in operators only, and no other thread may
    /// use a call's buffers meanwhile. Its waits for the device keep the [`Gpu`]'s timeout, and cannot be
    /// aborted. The default is `false` on every adapter.
    #[must_use]
    pub fn fold_on_host(mut self, host_fold: bool) -> Self {
        self.host_fold = host_fold;
        self
    }

    /// This rank's number in the group.
    pub fn rank(&self) -> usize {
        self.comm.rank()
    }

    /// The number of ranks in the group.
    pub fn size(&self) -> usize {
        self.comm.size()
    }

    /// The group's communicator, for barriers, groups and host collectives.
    pub fn communicator(&self) -> &Communicator {
        &self.comm
    }

    /// Waits for this device's queued work, and reports its errors as [`Gpu::synchronize`] does. No
    /// other rank takes part, but a lost device ends the job.
    pub fn synchronize(&self) -> Result<()> {
        self.gpu.synchronize().inspect_err(|error| {
            if error.is_device_failure() {
                self.comm.fail(error);
            }
        })
    }

    /// Replaces `data` on every rank with the fold of all ranks' `data`.
    pub fn all_reduce<'a, T: 'static>(
        &mut self,
        data: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(Request::AllReduce, Some(op.into()), [], [data.into()])
    }

    /// Puts the fold of all ranks' `src` in every rank's `dst`.
    pub fn all_reduce_into<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(Request::AllReduce, Some(op.into()), [src.into()], [dst.into()])
    }

    /// Puts the fold of all ranks' `src` in the root's `dst`. The other ranks pass `None`, as
    /// `is_root.then_some(&mut buffer)` does; on its own it is written `None::<ViewMut<_>>`.
    pub fn reduce<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: Option<impl Into<ViewMut<'a, T>>>,
        op: impl Into<DeviceOp<T>>,
        root: usize,
    ) -> Result<()> {
        self.run(Request::Reduce { root }, Some(op.into()), [src.into()], dst.map(Into::into))
    }

    /// Replaces the root's `data` with the fold of all ranks' `data`. The other ranks' stays as it is.
    pub fn reduce_in_place<'a, T: 'static>(
        &mut self,
        data: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
        root: usize,
    ) -> Result<()> {
        self.run(Request::Reduce { root }, Some(op.into()), [], [data.into()])
    }

    /// Folds all ranks' `src`, and gives rank `i` the `i`-th part.
    pub fn reduce_scatter<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(Request::ReduceScatter, Some(op.into()), [src.into()], [dst.into()])
    }

    /// Folds all ranks' `data`, and replaces rank `i`'s `i`-th part with that part of the fold.
    pub fn reduce_scatter_in_place<'a, T: 'static>(
        &mut self,
        data: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(Request::ReduceScatter, Some(op.into()), [], [data.into()])
    }

    /// Copies the root's `data` to every other rank's. The root's need not be writable.
    pub fn broadcast<'a, T: 'static>(&mut self, data: impl Into<ViewMut<'a, T>>, root: usize) -> Result<()> {
        let data = data.into();
        if root == self.comm.rank() {
            return self.broadcast_from(data.as_view());
        }
        self.run(Request::Broadcast { root }, None, [], [data])
    }

    /// The root's side of a [`broadcast`](Self::broadcast), for data that it cannot borrow mutably.
    pub fn broadcast_from<'a, T: 'static>(&mut self, src: impl Into<View<'a, T>>) -> Result<()> {
        self.run(Request::Broadcast { root: self.comm.rank() }, None, [src.into()], [])
    }

    /// Puts all ranks' `src`, in rank order, in every rank's `dst`.
    pub fn all_gather<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.run(Request::AllGather, None, [src.into()], [dst.into()])
    }

    /// Copies rank `i`'s `i`-th part of `data` to that part on every other rank.
    pub fn all_gather_in_place<'a, T: 'static>(&mut self, data: impl Into<ViewMut<'a, T>>) -> Result<()> {
        self.run(Request::AllGather, None, [], [data.into()])
    }

    /// Like [`all_gather`](Self::all_gather), with any length on each rank, zero too. Sets `dst`'s
    /// length to the total, and returns each rank's length.
    ///
    /// A buffer that ringfold created grows, which replaces its [`raw`](DeviceBuffer::raw) buffer. An
    /// adopted one cannot: if the total does not fit on some rank, all get
    /// [`LimitExceeded`](crate::Error::LimitExceeded) before anything is written.
    pub fn all_gather_v<'a, T: Pod>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: &mut DeviceBuffer<T>,
    ) -> Result<Vec<usize>> {
        self.run_resizing(Request::AllGatherV, Some(src.into()), Some(dst))
    }

    /// Puts all ranks' `src`, in rank order, in the root's `dst`. The other ranks pass `None`.
    pub fn gather<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: Option<impl Into<ViewMut<'a, T>>>,
        root: usize,
    ) -> Result<()> {
        self.run(Request::Gather { root }, None, [src.into()], dst.map(Into::into))
    }

    /// Like [`gather`](Self::gather), with any length on each rank. Resizes the root's `dst` as
    /// [`all_gather_v`](Self::all_gather_v) does, and returns each rank's length.
    pub fn gather_v<'a, T: Pod>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: Option<&mut DeviceBuffer<T>>,
        root: usize,
    ) -> Result<Vec<usize>> {
        self.run_resizing(Request::GatherV { root }, Some(src.into()), dst)
    }

    /// Gives rank `i` the `i`-th part of the root's `src`. The other ranks pass `None`.
    pub fn scatter<'a, T: 'static>(
        &mut self,
        src: Option<impl Into<View<'a, T>>>,
        dst: impl Into<ViewMut<'a, T>>,
        root: usize,
    ) -> Result<()> {
        self.run(Request::Scatter { root }, None, src.map(Into::into), [dst.into()])
    }

    /// Like [`scatter`](Self::scatter), but the root also gives the length of each rank's part. Resizes `dst` as
    /// [`all_gather_v`](Self::all_gather_v) does.
    pub fn scatter_v<'a, T: Pod>(
        &mut self,
        src: Option<(impl Into<View<'a, T>>, &[usize])>,
        dst: &mut DeviceBuffer<T>,
        root: usize,
    ) -> Result<()> {
        let (request, src) = Request::scatter_v(src, root);
        self.run_resizing(request, src.map(Into::into), Some(dst)).map(drop)
    }

    /// Sends the `j`-th part of rank `i`'s `src` to the `i`-th part of rank `j`'s `dst`.
    pub fn all_to_all<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.run(Request::AllToAll, None, [src.into()], [dst.into()])
    }

    /// Like [`all_to_all`](Self::all_to_all), with the `lengths` of the parts of `src`. Resizes `dst` as
    /// [`all_gather_v`](Self::all_gather_v) does, and returns the length of the part that came from each rank.
    pub fn all_to_all_v<'a, T: Pod>(
        &mut self,
        src: impl Into<View<'a, T>>,
        lengths: &[usize],
        dst: &mut DeviceBuffer<T>,
    ) -> Result<Vec<usize>> {
        self.run_resizing(Request::AllToAllV { lengths: lengths.to_vec() }, Some(src.into()), Some(dst))
    }

    /// Sends `src` to rank `to`, and waits for its receive.
    pub fn send<'a, T: 'static>(&mut self, src: impl Into<View<'a, T>>, to: usize) -> Result<()> {
        self.run(Request::Send { to }, None, [src.into()], [])
    }

    /// Fills `dst` with the next message that rank `from` sends to this rank in this group.
    pub fn recv<'a, T: 'static>(&mut self, dst: impl Into<ViewMut<'a, T>>, from: usize) -> Result<()> {
        self.run(Request::Recv { from }, None, [], [dst.into()])
    }

    /// A [`send`](Self::send) and a [`recv`](Self::recv) that do not wait for each other.
    pub fn send_recv<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        to: usize,
        dst: impl Into<ViewMut<'a, T>>,
        from: usize,
    ) -> Result<()> {
        let (src, dst) = (src.into(), dst.into());
        let checked = check_halves(Some(&self.gpu), src, dst.as_view());
        let sent = self.arguments(None, [src], DeviceTargets::Fixed(Vec::new()));
        let received = self.arguments::<T>(None, [], DeviceTargets::fixed([dst]));
        self.comm.call_both((to, sent), (from, received), checked)
    }

    /// All-reduces many tensors, in place, in one exchange.
    pub fn all_reduce_fused<'a, T: 'static>(
        &mut self,
        tensors: impl IntoIterator<Item: Into<ViewMut<'a, T>>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(
            Request::AllReduce,
            Some(op.into()),
            [],
            tensors.into_iter().map(Into::into).collect::<Vec<_>>(),
        )
    }

    /// Reduce-scatters one or many tensors of any length in one exchange. For each
    /// `(layout, tensor, shard)`, `shard` gets this rank's padded shard of the fold.
    pub fn reduce_scatter_shards<'a, T: 'static>(
        &mut self,
        items: impl IntoIterator<Item = (ShardLayout, impl Into<View<'a, T>>, impl Into<ViewMut<'a, T>>)>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        let (layouts, tensors, shards) = unzip(items);
        self.run(Request::ScatterShards(layouts), Some(op.into()), tensors, shards)
    }

    /// All-gathers one or many sharded tensors in one exchange. For each `(layout, shard, tensor)`,
    /// `tensor` gets all ranks' shards in order, without their padding.
    pub fn all_gather_shards<'a, T: 'static>(
        &mut self,
        items: impl IntoIterator<Item = (ShardLayout, impl Into<View<'a, T>>, impl Into<ViewMut<'a, T>>)>,
    ) -> Result<()> {
        let (layouts, shards, tensors) = unzip(items);
        self.run(Request::GatherShards(layouts), None, shards, tensors)
    }

    fn run<'a, T: 'static>(
        &'a self,
        request: Request,
        op: Option<DeviceOp<T>>,
        sources: impl IntoIterator<Item = View<'a, T>>,
        targets: impl IntoIterator<Item = ViewMut<'a, T>>,
    ) -> Result<()> {
        self.comm.call(request, self.arguments(op, sources, DeviceTargets::fixed(targets))).map(drop)
    }

    fn run_resizing<T: Pod>(
        &self,
        request: Request,
        src: Option<View<'_, T>>,
        dst: Option<&mut DeviceBuffer<T>>,
    ) -> Result<Vec<usize>> {
        Ok(self.comm.call(request, self.arguments(None, src, DeviceTargets::resizable(dst)))?.lengths)
    }

    fn arguments<'a, T: 'static>(
        &'a self,
        op: Option<DeviceOp<T>>,
        sources: impl IntoIterator<Item = View<'a, T>>,
        targets: DeviceTargets<'a>,
    ) -> Box<dyn Arguments + 'a> {
        DeviceArguments::boxed(Some(&self.gpu), self.host_fold, &self.staging, op, sources, targets)
    }
}

fn unzip<A, B>(
    items: impl IntoIterator<Item = (ShardLayout, impl Into<A>, impl Into<B>)>,
) -> (Vec<ShardLayout>, Vec<A>, Vec<B>) {
    items.into_iter().map(|(layout, source, target)| (layout, source.into(), target.into())).collect()
}

impl fmt::Debug for DeviceCommunicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceCommunicator")
            .field("comm", &self.comm)
            .field("gpu", &self.gpu)
            .finish_non_exhaustive()
    }
}
