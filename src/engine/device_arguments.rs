//! The arguments of a call over device memory, and the choice of what folds them.

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::{
    arguments::{Arguments, Folding, Opened},
    call::{Call, Given},
    device_memory::{DeviceMemory, Staging, StagingPool},
    group::Group,
    host_arguments::HostArguments,
    host_memory::{HostMemory, Tensors},
    memory::Memory,
    request::Request,
    signature::hash_numbers,
    spans::Spans,
    staged_host_fold::StagedHostFold,
};
use crate::{
    DeviceBuffer, DeviceOp, Dynamic, Gpu, Result, View, ViewMut,
    element::Item,
    error::check_same_item,
    gpu::{Span, check_disjoint},
    schedule::Collective,
};

/// A `DeviceBuffer` of any element type.
pub(crate) trait Buffer {
    fn resize(&mut self, len: usize) -> Result<()>;
    fn max_bytes(&self) -> u64;
    fn view(&mut self) -> ViewMut<'_, Dynamic>;
}

impl<T: Pod> Buffer for DeviceBuffer<T> {
    fn resize(&mut self, len: usize) -> Result<()> {
        DeviceBuffer::resize(self, len)
    }

    fn max_bytes(&self) -> u64 {
        DeviceBuffer::max_bytes(self)
    }

    fn view(&mut self) -> ViewMut<'_, Dynamic> {
        ViewMut::from(self).untyped()
    }
}

pub(crate) enum DeviceTargets<'a> {
    Fixed(Vec<ViewMut<'a, Dynamic>>),
    Resizable(&'a mut dyn Buffer),
}

impl<'a> DeviceTargets<'a> {
    pub(crate) fn fixed<T: 'static>(views: impl IntoIterator<Item = ViewMut<'a, T>>) -> Self {
        Self::Fixed(views.into_iter().map(ViewMut::untyped).collect())
    }

    pub(crate) fn resizable<T: Pod>(buffer: Option<&'a mut DeviceBuffer<T>>) -> Self {
        buffer.map_or(Self::Fixed(Vec::new()), |buffer| Self::Resizable(buffer))
    }

    fn views(&mut self) -> Vec<ViewMut<'_, Dynamic>> {
        match self {
            Self::Fixed(views) => views.iter_mut().map(ViewMut::from).collect(),
            Self::Resizable(buffer) => vec![buffer.view()],
        }
    }
}

pub(crate) struct DeviceArguments<'a> {
    gpu: Gpu,
    item: Item,
    op: Option<DeviceOp<Dynamic>>,
    sources: Vec<View<'a, Dynamic>>,
    targets: DeviceTargets<'a>,
    host_fold: bool,
    pool: &'a StagingPool,
    staging: Staging,
}

impl<'a> DeviceArguments<'a> {
    pub(crate) fn open<T: 'static>(
        Folding { gpu, on_host: host_fold, staging: pool }: Folding<'a>,
        op: Option<DeviceOp<T>>,
        sources: impl IntoIterator<Item = View<'a, T>>,
        mut targets: DeviceTargets<'a>,
    ) -> Opened<'a> {
        let sources: Vec<_> = sources.into_iter().map(View::untyped).collect();
        let typed = if size_of::<T>() == 0 { Item::Record(1) } else { Item::of::<T>() };
        let first = sources.first().copied().or_else(|| targets.views().first().map(ViewMut::as_view));
        // An empty list of arrays has no device, and no element type to check the operator against.
        let Some(first) = first else {
            return Opened(Box::new(HostArguments::empty(typed, op.map(|op| op.name))));
        };
        let (gpu, item) = (gpu.unwrap_or(first.gpu()).clone(), first.array_item().unwrap_or(typed));
        let (op, staging) = (op.map(DeviceOp::untyped), pool.take(&gpu));
        Opened(Box::new(Self { gpu, item, op, sources, targets, host_fold, pool, staging }))
    }
}

impl Drop for DeviceArguments<'_> {
    fn drop(&mut self) {
        self.pool.give_back(&self.gpu, std::mem::take(&mut self.staging));
    }
}

impl Arguments for DeviceArguments<'_> {
    fn given(&mut self) -> Given {
        let targets = self.targets.views();
        let (sources, targets) = (self.sources.iter().copied(), targets.iter().map(ViewMut::as_view));
        let op = self.op.as_ref().map(|op| &op.name);
        Given::new(self.item, op, sources.map(View::byte_len), targets.map(View::byte_len))
    }

    fn prepare(&mut self, request: &Request, group: &Group) -> Result<(Call, Box<dyn Memory + '_>)> {
        let given = self.given();
        let capacity = if let DeviceTargets::Resizable(buffer) = &self.targets {
            Some(buffer.max_bytes())
        } else {
            None
        };
        let (gpu, sources, targets) = (&self.gpu, &self.sources, self.targets.views());
        let views = || sources.iter().copied().chain(targets.iter().map(ViewMut::as_view));
        views().filter_map(View::array_item).try_for_each(|item| check_same_item(self.item, item))?;

        let mut inputs = views().take(if sources.is_empty() { targets.len() } else { sources.len() });
        if request.collective().reduces() && group.size() > 1 && inputs.any(|view| view.has_local_units()) {
            bail!(
                "these histograms are in this rank's own units, so their sum would mean nothing; call `share_scale` in \
                 place of `record_local_scale`"
            );
        }

        let mut written = BufferUsages::COPY_DST;
        let is_read = request.works_in_place() && request.collective() != Collective::Broadcast;
        written.set(BufferUsages::COPY_SRC, sources.is_empty() && is_read);
        let spans = Spans {
            gpu,
            sources: (sources.iter().map(|view| view.resolve(gpu, "the source", BufferUsages::COPY_SRC)))
                .collect::<Result<_>>()?,
            targets: targets
                .iter()
                .map(|view| view.resolve(gpu, "the destination", written))
                .collect::<Result<_>>()?,
        };
        check_disjoint(&spans.targets, &spans.sources)?;
        let mut call = Call::check(request, group, &given)?;
        check_order(request, &mut call, sources, &targets)?;
        if let Some(capacity) = capacity {
            // The destination may grow into any part of its buffer.
            check_disjoint(&[Span::whole(spans.targets[0].buffer)], &spans.sources)?;
            call.capacity = call.capacity.min(capacity);
        }

        call.can_reread_target =
            spans.targets.iter().all(|span| span.buffer.usage().contains(BufferUsages::COPY_SRC));

        if !self.host_fold {
            let fold = self.op.as_ref().map(|op| op.for_device(gpu, call.item)).transpose()?;
            return Ok((call, Box::new(DeviceMemory::new(spans, fold, &mut self.staging))));
        }
        let fold = self.op.as_ref().map(|op| op.for_host(call.item)).transpose()?;
        if spans.is_mapped() {
            // Mapping a buffer does not wait for writes that are still queued.
            gpu.finish_writes()?;
            gpu.audit_all()?;
        }
        spans.sources.iter().chain(&spans.targets).try_for_each(|span| gpu.check_unmapped(span.buffer))?;
        if spans.is_mapped() {
            return Ok((call, Box::new(HostMemory { tensors: spans, fold })));
        }
        let device = DeviceMemory::new(spans, None, &mut self.staging);
        Ok(match fold {
            Some(fold) => (call, Box::new(StagedHostFold { device, fold })),
            None => (call, Box::new(device)),
        })
    }

    fn resize(&mut self, len: usize) -> Result<()> {
        match &mut self.targets {
            DeviceTargets::Fixed(_) => Ok(()),
            DeviceTargets::Resizable(buffer) => buffer.resize(len),
        }
    }
}

/// Elements pair up by memory order, so a source and its destination must agree on it, and so must ranks.
fn check_order(
    request: &Request,
    call: &mut Call,
    sources: &[View<'_, Dynamic>],
    targets: &[ViewMut<'_, Dynamic>],
) -> Result<()> {
    let targets: Vec<_> = targets.iter().map(ViewMut::as_view).collect();
    // These are the arrays that every rank has.
    let compared =
        if sources.is_empty() || matches!(request, Request::Scatter { .. } | Request::ScatterV { .. }) {
            &targets
        } else {
            sources
        };
    if compared.iter().any(View::is_column_major) {
        let orders = compared.iter().map(|view| view.is_column_major().into());
        call.layout_hash = hash_numbers(orders.chain([call.layout_hash]));
    }
    let same_shape = matches!(request, Request::AllReduce | Request::Reduce { .. });
    for (source, &target) in sources.iter().zip(&targets) {
        // A gather or a scatter may have a flat list of elements on one side.
        if same_shape || (source.has_order() && target.has_order()) {
            source.check_same_order(target)?;
        }
    }
    Ok(())
}

/// The faults of a send-and-receive, found before either half begins.
pub(crate) fn check_halves<T: 'static>(gpu: &Gpu, src: View<'_, T>, dst: View<'_, T>) -> Result<()> {
    let src = src.resolve(gpu, "the source", BufferUsages::COPY_SRC)?;
    check_disjoint(&[dst.resolve(gpu, "the destination", BufferUsages::COPY_DST)?], &[src])
}
