//! The buffer in which kernels leave their first fault for the host.

use std::sync::atomic::Ordering;

use wgpu::BufferUsages;

use super::{Gpu, Span};
use crate::{Result, fault};

/// `Fault` in `shaders/shared/faults.wgsl`: a claim flag, a kind and four details.
type Record = [u32; 6];

pub(super) const RECORD_BYTES: u64 = size_of::<Record>() as u64;

pub(super) fn create_record(device: &wgpu::Device) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: Some("ringfold faults"),
        size: RECORD_BYTES,
        usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    })
}

impl Gpu {
    /// The binding in which a kernel reports its first fault.
    pub(crate) fn fault_record(&self) -> Span<'_> {
        self.0.faults_possible.store(true, Ordering::Release);
        Span::whole(&self.0.faults)
    }

    /// The record, once any kernel can have written it. Until then, a wait needs no submission.
    pub(super) fn fault_record_in_use(&self) -> Option<Span<'_>> {
        self.0.faults_possible.load(Ordering::Acquire).then(|| Span::whole(&self.0.faults))
    }
}

pub(super) fn decode(record: &[u8]) -> Result<()> {
    match bytemuck::pod_read_unaligned::<Record>(record) {
        [_, 0, ..] => Ok(()),
        [_, number, details @ ..] => Err(fault::to_error(number, details)),
    }
}
