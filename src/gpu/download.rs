//! Buffers that the host reads, each with a receipt that shows that its submission really ran.
//!
//! Some drivers report work as finished that they dropped or killed. So a shader writes two receipts
//! when the device is opened, and every submission that is read back ends by copying one of them.

use std::sync::atomic::Ordering;

use wgpu::BufferUsages;

use super::{Commands, Gpu, Span};
use crate::{Error, Result};

/// A buffer takes them in turn, so the one that its last use left there does not pass.
const RECEIPTS: [u32; 2] = [0x676e_6972, 0x646c_6f66];

/// Where the data starts. It is past the receipt, and aligned for fast copies.
const HEADER_BYTES: u64 = 64;

pub(super) fn create_receipts(device: &wgpu::Device) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: Some("ringfold receipts"),
        size: size_of_val(&RECEIPTS) as u64,
        usage: BufferUsages::STORAGE | BufferUsages::COPY_SRC,
        mapped_at_creation: false,
    })
}

impl Gpu {
    pub(super) fn write_receipts(&self) -> Result<()> {
        let words = Span::whole(&self.0.receipts);
        (0..).zip(RECEIPTS).try_for_each(|(index, receipt)| {
            self.write_within_word(words.part(4 * index, 4), &receipt.to_le_bytes())
        })
    }

    /// Whether a receipt has come back, which proves that this device runs shaders.
    pub(super) fn runs_shaders(&self) -> bool {
        self.0.runs_shaders.load(Ordering::Relaxed)
    }
}

/// After a failed check it must not be used again: which receipt it holds is unknown.
pub(super) struct Download {
    buffer: wgpu::Buffer,
    /// The index of the receipt that was last asked for.
    receipt: usize,
}

impl Download {
    pub(super) fn new(gpu: &Gpu, data_bytes: u64) -> Result<Self> {
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        Ok(Self {
            buffer: gpu.create_buffer("ringfold download", HEADER_BYTES + data_bytes, usage)?,
            receipt: 0,
        })
    }

    pub(super) fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }

    /// The room for data.
    pub(super) fn data(&self) -> Span<'_> {
        Span::whole(&self.buffer).part(HEADER_BYTES, self.buffer.size() - HEADER_BYTES)
    }

    /// This must be the last command of its submission.
    pub(super) fn record_receipt(&mut self, commands: &mut Commands<'_>) {
        self.receipt = 1 - self.receipt;
        let receipt = Span::whole(&commands.gpu.0.receipts).part(4 * self.receipt as u64, 4);
        commands.copy_words(Span::whole(&self.buffer).part(0, 4), receipt);
    }

    /// `mapped` is the buffer from its start.
    pub(super) fn check_receipt(&self, gpu: &Gpu, mapped: &[u8]) -> Result<()> {
        if mapped[..4] == RECEIPTS[self.receipt].to_le_bytes() {
            gpu.0.runs_shaders.store(true, Ordering::Relaxed);
            return Ok(());
        }
        let evidence = if gpu.runs_shaders() {
            "a submission did not reach its end, as when a watchdog kills it"
        } else {
            "a test shader wrote nothing, so this driver does not run compute shaders"
        };
        Err(Error::DroppedWork { evidence })
    }
}
