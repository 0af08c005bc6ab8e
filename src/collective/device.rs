//! The collectives over device buffers.

use std::fmt;

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::{
    Communicator, ShardLayout,
    device_call::Device,
    request::{Call, Request},
};
use crate::{
    DeviceBuffer, DeviceOp, Gpu, Result, View, ViewMut,
    gpu::{Span, check_disjoint},
    schedule::Collective,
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
    device: Device,
}

#[expect(clippy::missing_errors_doc, reason = "`Communicator`'s docs give the errors of every collective")]
impl DeviceCommunicator {
    pub(super) fn new(comm: Communicator, gpu: Gpu) -> Self {
        Self { comm, device: Device::new(gpu) }
    }

    /// Sets whether the CPU folds, in place of WGSL. That is faster on software adapters, whose
    /// buffers it maps directly. It works with the built-in operators only, and no other thread may
    /// use a call's buffers meanwhile. Its waits for the device keep the [`Gpu`]'s timeout, and cannot be
    /// aborted. The default is `false` on every adapter.
    #[must_use]
    pub fn fold_on_host(mut self, host_fold: bool) -> Self {
        self.device.host_fold = host_fold;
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
        self.device.gpu.synchronize().inspect_err(|error| {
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
        self.run(Request::AllReduce, Some(op.into()), &[], &[data.into()])
    }

    /// Puts the fold of all ranks' `src` in every rank's `dst`.
    pub fn all_reduce_into<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(Request::AllReduce, Some(op.into()), &[src.into()], &[dst.into()])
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
        self.run(Request::Reduce { root }, Some(op.into()), &[src.into()], dst.map(Into::into).as_slice())
    }

    /// Folds all ranks' `src`, and gives rank `i` the `i`-th part.
    pub fn reduce_scatter<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        self.run(Request::ReduceScatter, Some(op.into()), &[src.into()], &[dst.into()])
    }

    /// Copies the root's `data` to every other rank's. The root's need not be writable.
    pub fn broadcast<'a, T: 'static>(&mut self, data: impl Into<ViewMut<'a, T>>, root: usize) -> Result<()> {
        let data = data.into();
        if root == self.comm.rank() {
            return self.broadcast_from(data.as_view());
        }
        self.run(Request::Broadcast { root }, None, &[], &[data])
    }

    /// The root's side of a [`broadcast`](Self::broadcast), for data that it cannot borrow mutably.
    pub fn broadcast_from<'a, T: 'static>(&mut self, src: impl Into<View<'a, T>>) -> Result<()> {
        self.run(Request::Broadcast { root: self.comm.rank() }, None, &[src.into()], &[])
    }

    /// Puts all ranks' `src`, in rank order, in every rank's `dst`.
    pub fn all_gather<'a, T: 'static>(
        &mut self,
        src: impl Into<View<'a, T>>,
        dst: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        self.run(Request::AllGather, None, &[src.into()], &[dst.into()])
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
        let (src, Self { comm, device }) = ([src.into()], self);
        comm.turn(Collective::AllGatherV, |turn| {
            let (capacity, raw) = (dst.max_bytes(), dst.raw().clone());
            let prepared = device
                .prepare(comm, Request::AllGatherV, None, &src, &[(&mut *dst).into()])
                .and_then(|(call, memory)| {
                    // The destination may grow into any part of its buffer.
                    check_disjoint(
                        &[Span::whole(&raw)],
                        &[src[0].resolve(src[0].gpu(), "the source", BufferUsages::empty())?],
                    )?;
                    Ok((Call { capacity, ..call }, memory))
                });
            let (call, agreement, lens) = match turn.agree_on_lengths(prepared)? {
                Ok(agreed) => agreed,
                Err(refusal) => return Ok(Err(refusal)),
            };
            dst.resize(lens.iter().sum())?;
            let (_, mut memory) = device.prepare(comm, Request::AllGatherV, None, &src, &[dst.into()])?;
            turn.execute(&call, &mut memory, agreement).map(|()| Ok(lens))
        })
    }

    /// All-reduces many tensors, in place, in one exchange.
    pub fn all_reduce_fused<'a, T: 'static>(
        &mut self,
        tensors: impl IntoIterator<Item: Into<ViewMut<'a, T>>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        let tensors: Vec<_> = tensors.into_iter().map(Into::into).collect();
        self.run(Request::AllReduce, Some(op.into()), &[], &tensors)
    }

    /// Reduce-scatters one or many tensors of any length in one exchange. For each
    /// `(layout, tensor, shard)`, `shard` gets this rank's padded shard of the fold.
    pub fn reduce_scatter_shards<'a, T: 'static>(
        &mut self,
        items: impl IntoIterator<Item = (ShardLayout, impl Into<View<'a, T>>, impl Into<ViewMut<'a, T>>)>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        let (layouts, tensors, shards) = unzip(items);
        self.run(Request::ScatterShards(&layouts), Some(op.into()), &tensors, &shards)
    }

    /// All-gathers one or many sharded tensors in one exchange. For each `(layout, shard, tensor)`,
    /// `tensor` gets all ranks' shards in order, without their padding.
    pub fn all_gather_shards<'a, T: 'static>(
        &mut self,
        items: impl IntoIterator<Item = (ShardLayout, impl Into<View<'a, T>>, impl Into<ViewMut<'a, T>>)>,
    ) -> Result<()> {
        let (layouts, shards, tensors) = unzip(items);
        self.run(Request::GatherShards(&layouts), None, &shards, &tensors)
    }

    fn run<T: 'static>(
        &mut self,
        request: Request<'_>,
        op: Option<DeviceOp<T>>,
        sources: &[View<'_, T>],
        targets: &[ViewMut<'_, T>],
    ) -> Result<()> {
        let prepared = self.device.prepare(&self.comm, request, op.as_ref(), sources, targets);
        self.comm.turn(request.collective(), |turn| turn.run(prepared))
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
            .field("gpu", &self.device.gpu)
            .finish_non_exhaustive()
    }
}
