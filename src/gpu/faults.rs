//! The buffer in which kernels leave their first fault for the host.

use std::sync::atomic::{AtomicBool, Ordering};

use wgpu::BufferUsages;

use super::{Span, span::new_buffer};
use crate::{Result, fault, last_error};

/// `Fault` in `shaders/shared/faults.wgsl`: a claim flag, a kind and four details.
type Record = [u32; 6];

pub(super) const RECORD_BYTES: u64 = size_of::<Record>() as u64;

pub(super) struct Faults {
    record: wgpu::Buffer,
    /// Some kernel has been given the record.
    possible: AtomicBool,
}

impl Faults {
    pub(super) fn new(device: &wgpu::Device) -> Self {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let record = new_buffer(device, "ringfold faults", RECORD_BYTES, usage);
        Self { record, possible: AtomicBool::new(false) }
    }

    /// The record, for a kernel to bind.
    pub(super) fn for_kernel(&self) -> Span<'_> {
        self.possible.store(true, Ordering::Release);
        Span::whole(&self.record)
    }

    /// The record, once any kernel can have written it. Until then, a wait needs no submission.
    pub(super) fn in_use(&self) -> Option<Span<'_>> {
        self.possible.load(Ordering::Acquire).then(|| Span::whole(&self.record))
    }
}

pub(super) fn decode(record: &[u8]) -> Result<()> {
    match bytemuck::pod_read_unaligned::<Record>(record) {
        [_, 0, ..] => Ok(()),
        [_, number, details @ ..] => Err(fault::to_error(number, details)).inspect_err(last_error::note),
    }
}
