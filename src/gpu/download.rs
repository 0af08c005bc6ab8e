//! Buffers that the host reads. Each starts with the evidence that its contents can be trusted.

use wgpu::BufferUsages;

use super::{
    Span,
    ledger::{PAGE_SLOTS, Submitted},
    receipts::{PAGE_BYTES, Receipts},
};
use crate::Result;

/// The header is a page of receipts, and a stamp that shows the page to be fresh. The data is aligned for fast
/// copies.
const HEADER_BYTES: u64 = (PAGE_BYTES + 4).next_multiple_of(64);

/// After a failed check it must not be used again: which stamp it holds is unknown.
pub(super) struct Download {
    buffer: wgpu::Buffer,
    /// The index of the stamp that was last asked for, and of the page.
    turn: usize,
    page: usize,
}

impl Download {
    /// `create` makes a buffer of a size and a usage.
    pub(super) fn new(
        data_bytes: u64,
        create: impl FnOnce(u64, BufferUsages) -> Result<wgpu::Buffer>,
    ) -> Result<Self> {
        let buffer = create(HEADER_BYTES + data_bytes, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        Ok(Self { buffer, turn: 0, page: 0 })
    }

    pub(super) fn buffer(&self) -> &wgpu::Buffer {
        &self.buffer
    }

    pub(super) fn header(&self) -> Span<'_> {
        Span::whole(&self.buffer).part(0, HEADER_BYTES)
    }

    /// The room for data.
    pub(super) fn data(&self) -> Span<'_> {
        Span::whole(&self.buffer).part(HEADER_BYTES, self.buffer.size() - HEADER_BYTES)
    }

    /// This must come last in the submission that fills the buffer.
    pub(super) fn record_header(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        receipts: &Receipts,
        page: usize,
    ) {
        (self.turn, self.page) = (1 - self.turn, page);
        let stamp = receipts.stamp(self.turn);
        encoder.copy_buffer_to_buffer(&receipts.page(page), 0, &self.buffer, 0, PAGE_BYTES);
        encoder.copy_buffer_to_buffer(stamp.buffer, stamp.offset, &self.buffer, PAGE_BYTES, 4);
    }

    /// `mapped` is the buffer from its start, as the submission `read` has left it.
    pub(super) fn check_header(&self, receipts: &Receipts, mapped: &[u8], read: Submitted) -> Result<()> {
        let (page, rest) = mapped.split_at(PAGE_BYTES as usize);
        let mut ledger = receipts.ledger();
        if rest[..4] != ledger.stamps.0[self.turn].to_le_bytes() {
            ledger.note_dropped("a readback did not reach its end, as when a watchdog kills it");
            return ledger.status();
        }
        let mut slots = [0; PAGE_SLOTS];
        bytemuck::cast_slice_mut(&mut slots).copy_from_slice(page);
        ledger.check_page(self.page, &slots, read)
    }
}
