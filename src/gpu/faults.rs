//! Faults that shaders find in data that never passed through the host.

use std::sync::atomic::Ordering;

use wgpu::BufferUsages;

use super::{Gpu, Span};
use crate::{Error, Result};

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
    let [_, kind, a, b, c, d]: Record = bytemuck::pod_read_unaligned(record);
    let (node, row) = (a as usize, a as usize);
    let bad_gradient = |problem| Error::BadGradient {
        row,
        gradient: f32::from_bits(b),
        hessian: f32::from_bits(c),
        problem,
    };
    Err(match kind {
        0 => return Ok(()),
        1 => Error::NodeOutOfRange { node, begin: b, end: c, rows: d as usize },
        2 => Error::NodeOverlap { node, other: b as usize },
        3 => Error::FeatureOutOfRange { node, feature: b as usize, features: c as usize },
        4 => Error::CategoriesOutOfRange { node, end: u64::from(b) + u64::from(c), words: d as usize },
        5 => Error::RowOutOfRange { row, rows: b as usize },
        6 => Error::BinOutOfRange { row, column: b as usize, bin: c, bins: d },
        7 => Error::UnsortedRow { row, previous: b, bin: c },
        8 => bad_gradient("not finite"),
        9 => bad_gradient("larger than the scale allows; set it again whenever the pairs change"),
        10 => Error::LimitExceeded {
            what: "the number of device ranges in no order",
            value: a.into(),
            limit: b.into(),
        },
        11 => Error::invalid(format!("the gain of node {node} overflows f32; scale the gradients down")),
        12 => Error::UnknownFlags { node, flags: b },
        13 => Error::invalid(format!(
            "a sum or a weight of node {node} overflows f32; scale the gradient pairs down, or raise `l2`"
        )),
        14 => Error::LimitExceeded {
            what: "the number of rows in the job",
            value: u64::from(b) << 32 | u64::from(a),
            limit: 1 << 40,
        },
        _ => Error::Device { message: format!("a kernel reported the unknown fault {kind}") },
    })
}
