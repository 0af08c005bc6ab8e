//! The device's side of [the ledger](super::ledger): its pages, and the three ways to stamp a slot.

use std::sync::{Arc, Mutex, MutexGuard};

use wgpu::BufferUsages;

use super::{
    Span,
    ledger::{Ledger, Moment, PAGE_SLOTS, Stamps},
    pipeline::Pipeline,
    span::new_buffer,
};
use crate::{Result, sync::lock};

pub(super) const PAGE_BYTES: u64 = 4 * PAGE_SLOTS as u64;

/// As in `shaders/stamp.wgsl`.
const SLOTS_IN_ROW: usize = 8;

/// The longest side of the grid that stamps a slot.
pub(super) const GRID_SIDE: usize = PAGE_SLOTS.div_ceil(SLOTS_IN_ROW);

pub(super) struct Receipts {
    ledger: Arc<Mutex<Ledger>>,
    pages: Mutex<Vec<Page>>,
    /// Both stamps, for passes and copies to take.
    stamps: wgpu::Buffer,
}

#[derive(Clone)]
struct Page {
    buffer: wgpu::Buffer,
    group: wgpu::BindGroup,
}

/// A receipt whose piece of work has not been sent. Dropping it says that it never will be.
pub(super) struct Receipt {
    ledger: Arc<Mutex<Ledger>>,
    issued: Moment,
    page: Page,
    slot: usize,
    turn: usize,
}

impl Receipts {
    pub(super) fn new(device: &wgpu::Device) -> Self {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        let stamps = new_buffer(device, "ringfold stamps", size_of::<Stamps>() as u64, usage);
        Self { ledger: Arc::default(), pages: Mutex::default(), stamps }
    }

    /// Where a shader must write a stamp when the device is opened. If it does not, none can stamp.
    pub(super) fn stamp(&self, turn: usize) -> Span<'_> {
        self.stamps().part(4 * turn as u64, 4)
    }

    pub(super) fn stamps(&self) -> Span<'_> {
        Span::whole(&self.stamps)
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    pub(super) fn page(&self, index: usize) -> wgpu::Buffer {
        lock(&self.pages)[index].buffer.clone()
    }

    /// `create` makes a page's buffer, of a size and a usage, and its bind group.
    pub(super) fn issue(
        &self,
        create: impl Fn(u64, BufferUsages) -> Result<(wgpu::Buffer, wgpu::BindGroup)>,
    ) -> Result<Receipt> {
        let (issued, slot, turn) = self.ledger().issue();
        let mut pages = lock(&self.pages);
        while pages.len() <= slot / PAGE_SLOTS {
            let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let (buffer, group) =
                create(PAGE_BYTES, usage).inspect_err(|_| self.ledger().withdraw(issued))?;
            pages.push(Page { buffer, group });
        }
        let page = pages[slot / PAGE_SLOTS].clone();
        Ok(Receipt { ledger: self.ledger.clone(), issued, page, slot: slot % PAGE_SLOTS, turn })
    }

    /// Notes that ringfold has put these receipts' work in the queue, and returns when.
    pub(super) fn send(&self, receipts: Vec<Receipt>) -> Moment {
        self.ledger().send(receipts.iter().map(|receipt| receipt.issued), false)
    }
}

impl Receipt {
    /// `stamp` is the pipeline of `shaders/stamp.wgsl`.
    pub(super) fn stamp_pass(&self, pass: &mut wgpu::ComputePass<'_>, stamp: &Pipeline) {
        let [x, y] = [self.slot % SLOTS_IN_ROW, self.slot / SLOTS_IN_ROW].map(|index| index as u32 + 1);
        pass.set_pipeline(&stamp.raw);
        pass.set_bind_group(0, &self.page.group, &[]);
        pass.dispatch_workgroups(x, y, self.turn as u32 + 1);
    }

    pub(super) fn stamp_copies(&self, encoder: &mut wgpu::CommandEncoder, receipts: &Receipts) {
        let from = receipts.stamp(self.turn);
        encoder.copy_buffer_to_buffer(from.buffer, from.offset, &self.page.buffer, 4 * self.slot as u64, 4);
    }

    /// wgpu runs all the writes that are queued as one piece, at the start of the next submission.
    pub(super) fn stamp_writes(&self, queue: &wgpu::Queue) {
        let stamp = lock(&self.ledger).stamps.0[self.turn];
        queue.write_buffer(&self.page.buffer, 4 * self.slot as u64, &stamp.to_le_bytes());
    }

    /// Notes that wgpu has called a caller's encoder finished.
    pub(super) fn finish(self) {
        lock(&self.ledger).send([self.issued], true);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        lock(&self.ledger).withdraw(self.issued);
    }
}
