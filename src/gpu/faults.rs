//! The buffer in which kernels leave their first fault for the host.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use wgpu::BufferUsages;

use super::{Gpu, Span};
use crate::{Result, fault};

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
        let record = device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("ringfold faults"),
            size: RECORD_BYTES,
            usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        Self { record, possible: AtomicBool::new(false) }
    }
}

impl Gpu {
    /// The same `Gpu`, except that its kernels' faults reach only its own waits, and no others do.
    pub(crate) fn with_own_faults(&self) -> Result<Self> {
        Ok(Self(self.0.clone(), Arc::new(self.guard(|| Ok(Faults::new(self.device())))?)))
    }

    /// The binding in which a kernel reports its first fault.
    pub(crate) fn fault_record(&self) -> Span<'_> {
        self.1.possible.store(true, Ordering::Release);
        Span::whole(&self.1.record)
    }

    /// The record, once any kernel can have written it. Until then, a wait needs no submission.
    pub(super) fn fault_record_in_use(&self) -> Option<Span<'_>> {
        self.1.possible.load(Ordering::Acquire).then(|| Span::whole(&self.1.record))
    }
}

pub(super) fn decode(record: &[u8]) -> Result<()> {
    match bytemuck::pod_read_unaligned::<Record>(record) {
        [_, 0, ..] => Ok(()),
        [_, number, details @ ..] => Err(fault::to_error(number, details)),
    }
}
