//! Memory that a kernel needs only while it runs.

use wgpu::BufferUsages;

use super::{Gpu, Span};
use crate::Result;

/// A buffer that only grows. Recordings may share it: each fills it before reading it, and the queue
/// runs them one after another.
#[derive(Debug, Default)]
pub(crate) struct Scratch(Option<(wgpu::Buffer, Gpu)>);

impl Scratch {
    /// One binding of `bytes`. `what` names it if that is too many.
    pub(crate) fn reserve(&mut self, gpu: &Gpu, what: &'static str, bytes: u64) -> Result<Span<'_>> {
        gpu.check_binding(what, bytes)?;
        self.reserve_unbound(gpu, bytes)
    }

    /// For memory that is bound a part at a time.
    pub(crate) fn reserve_unbound(&mut self, gpu: &Gpu, bytes: u64) -> Result<Span<'_>> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = match self.0.take().filter(|(buffer, _)| buffer.size() >= bytes) {
            Some((buffer, _)) => buffer,
            None => gpu.create_buffer(
                "ringfold scratch",
                bytes.next_multiple_of(4096).min(gpu.limits().max_buffer_size).max(bytes),
                usage,
            )?,
        };
        Ok(Span::whole(&self.0.insert((buffer, gpu.clone())).0).part(0, bytes))
    }
}
