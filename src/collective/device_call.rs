//! Checking a device call's arguments, and choosing where they are folded.

use std::time::Duration;

use wgpu::BufferUsages;

use super::{
    Communicator,
    device_memory::{DeviceMemory, Staging},
    host_memory::HostMemory,
    memory::{Memory, Output, Work},
    pace::Pace,
    request::{Call, Request},
    signature::hash_numbers,
    spans::Spans,
};
use crate::{
    DeviceOp, Gpu, Result, View, ViewMut,
    element::Item,
    gpu::{Span, check_disjoint},
    schedule::Collective,
};

pub(super) struct Device {
    pub gpu: Gpu,
    pub host_fold: bool,
    staging: Staging,
}

impl Device {
    pub(super) fn new(gpu: Gpu) -> Self {
        Self { gpu, host_fold: false, staging: Staging::default() }
    }

    pub(super) fn prepare<'a, T: 'static>(
        &'a mut self,
        comm: &Communicator,
        request: Request<'_>,
        op: Option<&DeviceOp<T>>,
        sources: &[View<'a, T>],
        targets: &[ViewMut<'a, T>],
    ) -> Result<(Call, Folder<'a>)> {
        let (call, spans) = check(comm, &self.gpu, request, op, sources, targets)?;
        // An empty list of arrays has no element type to check the operator against.
        let op = op.filter(|_| !(sources.is_empty() && targets.is_empty()));
        if self.host_fold {
            let fold = op.map(|op| op.for_host(call.item)).transpose()?;
            // Mapping a buffer does not wait for writes that are still queued.
            self.gpu.finish_writes()?;
            spans
                .sources
                .iter()
                .chain(&spans.targets)
                .try_for_each(|span| self.gpu.check_unmapped(span.buffer))?;
            return Ok((call, Folder::Host(HostMemory { tensors: spans, fold })));
        }
        let fold = op.map(|op| op.for_device(&self.gpu, call.item)).transpose()?;
        Ok((call, Folder::Shader(DeviceMemory { spans, fold, staging: &mut self.staging })))
    }
}

fn check<'a, T: 'static>(
    comm: &Communicator,
    gpu: &'a Gpu,
    request: Request<'_>,
    op: Option<&DeviceOp<T>>,
    sources: &[View<'a, T>],
    targets: &[ViewMut<'a, T>],
) -> Result<(Call, Spans<'a>)> {
    let views = || sources.iter().copied().chain(targets.iter().map(ViewMut::as_view));
    let item = views()
        .next()
        .map_or(if size_of::<T>() == 0 { Item::Record(1) } else { Item::of::<T>() }, |view| view.item());
    views().try_for_each(|view| Item::check_same(item, view.item()))?;

    let mut written = BufferUsages::COPY_DST;
    written.set(BufferUsages::COPY_SRC, sources.is_empty() && request.collective() == Collective::AllReduce);
    let spans = Spans {
        gpu,
        sources: sources
            .iter()
            .map(|view| view.resolve(gpu, "the source", BufferUsages::COPY_SRC))
            .collect::<Result<_>>()?,
        targets: targets
            .iter()
            .map(|view| view.resolve(gpu, "the destination", written))
            .collect::<Result<_>>()?,
    };
    check_disjoint(&spans.targets, &spans.sources)?;
    let bytes = |span: &Span<'_>| span.len as usize;
    let mut call = request.check(
        &comm.group,
        item,
        op.map(|op| &op.name),
        spans.sources.iter().map(bytes),
        spans.targets.iter().map(bytes),
    )?;

    // Elements pair up by memory order, so ranks must agree on that order.
    let inputs = if sources.is_empty() { targets.len() } else { sources.len() };
    if views().take(inputs).any(|view| view.is_column_major()) {
        call.layout_hash = hash_numbers(
            views().take(inputs).map(|view| view.is_column_major().into()).chain([call.layout_hash]),
        );
    }
    let same_shape = matches!(request, Request::AllReduce | Request::Reduce { .. });
    for (source, target) in sources.iter().zip(targets.iter().map(ViewMut::as_view)) {
        // A gather or a scatter may have a flat list of elements on one side.
        if same_shape || (source.has_order() && target.has_order()) {
            source.check_same_order(target)?;
        }
    }
    Ok((call, spans))
}

pub(super) enum Folder<'a> {
    Shader(DeviceMemory<'a>),
    Host(HostMemory<Spans<'a>>),
}

macro_rules! either {
    ($folder:expr, $memory:ident => $call:expr) => {
        match $folder {
            Folder::Shader($memory) => $call,
            Folder::Host($memory) => $call,
        }
    };
}

impl Memory for Folder<'_> {
    fn pace(&self) -> Option<Pace> {
        either!(self, memory => memory.pace())
    }

    fn is_ready(&mut self, slot: usize) -> Result<bool> {
        either!(self, memory => memory.is_ready(slot))
    }

    fn wait(&mut self, slot: usize, timeout: Duration) -> Result<()> {
        either!(self, memory => memory.wait(slot, timeout))
    }

    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output> {
        either!(self, memory => memory.start(work, messages))
    }

    fn lend<R>(&mut self, work: &Work<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        either!(self, memory => memory.lend(work, read))
    }
}
