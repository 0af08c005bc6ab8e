//! Putting commands into encoders, and those into the queue, with a receipt for each piece of the work.

use std::{
    cell::RefCell,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    ptr,
    sync::{Arc, Mutex},
};

use wgpu::CommandEncoder;

use super::{
    Commands, Gpu, Recording, Span,
    commands::stamp,
    ledger::Submitted,
    pieces::{self, Command},
    receipts::Receipt,
    version,
};
use crate::{Result, sync::lock};

/// One of ringfold's own submissions has at most this many pieces, which is far from Metal's limit.
const MAX_PIECES: usize = 256;

/// It also costs at most as much as this many dispatches, since some watchdogs time whole submissions.
const MAX_DISPATCH_COSTS: u64 = 4;

/// A device, and a hash of an encoder's identity.
type Owner = (*const (), u64);

/// What has been recorded into an encoder that ringfold will submit.
struct Open {
    /// Kernels take any encoder, so this is how they find the rest.
    owner: Owner,
    may_divide: bool,
    /// The encoders that it has filled, with their receipts. They take no command buffer until they are finished.
    full: Vec<(CommandEncoder, Vec<Receipt>)>,
    receipts: Arc<Mutex<Vec<Receipt>>>,
    cost: u64,
}

impl Open {
    fn take_receipts(&self) -> Vec<Receipt> {
        std::mem::take(&mut lock(&self.receipts))
    }
}

thread_local! {
    /// One for each submission whose closure is running on this thread.
    static OPEN: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
}

/// Forgets a submission whose closure has panicked.
struct Unwinding(usize);

impl Drop for Unwinding {
    fn drop(&mut self) {
        drop(OPEN.with_borrow_mut(|open| open.split_off(self.0)));
    }
}

/// The last submission that some work has become.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sent {
    pub(super) index: Option<wgpu::SubmissionIndex>,
    pub(super) when: Submitted,
}

impl Gpu {
    /// Runs `record` on a new encoder and submits it, without waiting. If `record` fails, nothing is
    /// submitted.
    ///
    /// # Errors
    /// The closure's error, or [`Error::Device`](crate::Error::Device) for whatever wgpu refuses, your own commands
    /// included.
    pub fn submit<R>(&self, record: impl FnOnce(&mut CommandEncoder) -> Result<R>) -> Result<R> {
        self.keep_up()?;
        let stamped = |encoder: &mut CommandEncoder| {
            let value = record(encoder)?;
            // The caller's own commands have no receipts, so this one is for the submission as a whole.
            let receipt = self.issue_receipt()?;
            receipt.stamp_copies(encoder, &self.shared.receipts);
            if let Some(receipt) = self.keep_if_open(encoder, receipt) {
                encoder.on_submitted_work_done(move || receipt.finish());
            }
            Ok(value)
        };
        Ok(self.submit_as(false, stamped)?.0)
    }

    /// Like [`submit`](Self::submit), for a closure that records only through [`record`](Self::record). Long work
    /// becomes several submissions, between which other threads' may run.
    pub(crate) fn run<R>(&self, record: impl FnOnce(&mut CommandEncoder) -> Result<R>) -> Result<R> {
        Ok(self.submit_as(true, record)?.0)
    }

    pub(super) fn submit_as<R>(
        &self,
        may_divide: bool,
        record: impl FnOnce(&mut CommandEncoder) -> Result<R>,
    ) -> Result<(R, Sent)> {
        let (value, encoders) = self.guard(|| {
            let mut encoder = self.device().create_command_encoder(&Default::default());
            let open = Open {
                owner: self.owner(&encoder),
                may_divide,
                full: vec![],
                receipts: Arc::default(),
                cost: 0,
            };
            if !may_divide {
                // The closure may swap the encoder for another, and submit it itself.
                let receipts = open.receipts.clone();
                encoder.on_submitted_work_done(move || lock(&receipts).drain(..).for_each(Receipt::finish));
            }
            let _unwinding = Unwinding(OPEN.with_borrow(Vec::len));
            OPEN.with_borrow_mut(|all| all.push(open));
            let value = record(&mut encoder)?;
            let mut open = OPEN.with_borrow_mut(Vec::pop).expect("submissions end in reverse order");
            let receipts = if open.owner == self.owner(&encoder) { open.take_receipts() } else { Vec::new() };
            open.full.push((encoder, receipts));
            Ok((value, open.full))
        })?;
        let mut sent = Sent::default();
        for (encoder, receipts) in encoders {
            let before = self.shared.receipts.ledger().now();
            let index = self.guard(|| Ok(version::submit(self.queue(), encoder.finish())))?;
            sent = Sent { index, when: Submitted { before, after: self.shared.receipts.send(receipts) } };
            self.count().submissions += 1;
        }
        Ok((value, sent))
    }

    /// Records what `build` asks for, or nothing at all.
    pub(crate) fn record<R>(
        &self,
        encoder: &mut CommandEncoder,
        build: impl FnOnce(&mut Commands<'_>) -> Result<R>,
    ) -> Result<R> {
        let (recording, value) = self.prepare_with_value(build)?;
        self.replay(encoder, &[recording]).map(|()| value)
    }

    /// Records all of `recordings`, or nothing at all. Neighbouring dispatches share a pass.
    pub(crate) fn replay(&self, encoder: &mut CommandEncoder, recordings: &[Recording]) -> Result<()> {
        self.keep_up()?;
        let list: Vec<_> = recordings.iter().flat_map(|recording| &*recording.list).collect();
        let mut most_cost = u64::from(self.tuning().dispatch_cost);
        if self.with_open(encoder, |open, _| open.may_divide) != Some(true) {
            most_cost = most_cost.max(pieces::cost_for_few_passes(&list));
        }
        let pieces = pieces::cut(&list, most_cost, lock(&self.shared.profile).is_some());
        let receipts = pieces.iter().map(|_| self.issue_receipt()).collect::<Result<Vec<_>>>()?;
        let stamp = self.pipeline(&stamp().variant)?;
        let mut callers = Vec::new();
        for (piece, receipt) in pieces.into_iter().zip(receipts) {
            self.with_open(encoder, |open, encoder| self.make_room(open, encoder, pieces::cost_of(piece)));
            match piece[0].dispatch() {
                Some(first) => {
                    receipt.stamp_pass(&mut self.encode_pass(encoder, first.kernel, piece), &stamp)
                }
                None => {
                    encode_copies(encoder, piece);
                    receipt.stamp_copies(encoder, &self.shared.receipts);
                }
            }
            callers.extend(self.keep_if_open(encoder, receipt));
        }
        // The closure is dropped with the encoder if that is never submitted.
        let held: Vec<_> = recordings.iter().map(|recording| recording.held.clone()).collect();
        encoder.on_submitted_work_done(move || {
            callers.into_iter().for_each(Receipt::finish);
            drop(held);
        });
        Ok(())
    }

    /// Gives the writes that have just been queued a receipt.
    pub(super) fn stamp_writes(&self) -> Result<()> {
        let receipt = self.issue_receipt()?;
        self.guard(|| {
            receipt.stamp_writes(self.queue());
            Ok(())
        })?;
        self.shared.receipts.send(vec![receipt]);
        Ok(())
    }

    fn issue_receipt(&self) -> Result<Receipt> {
        self.shared.receipts.issue(|size, usage| {
            let (page, stamp) =
                (self.create_buffer("ringfold receipts", size, usage)?, self.pipeline(&stamp().variant)?);
            let spans = [Span::whole(&page), self.shared.receipts.stamps()];
            let group = self.guard(|| Ok(self.bind_group(&stamp, &spans)))?;
            Ok((page, group))
        })
    }

    fn owner(&self, encoder: &CommandEncoder) -> Owner {
        (ptr::from_ref(&*self.shared).cast(), BuildHasherDefault::<DefaultHasher>::new().hash_one(encoder))
    }

    /// Gives the receipt back if the encoder is one that the caller will submit.
    fn keep_if_open(&self, encoder: &mut CommandEncoder, receipt: Receipt) -> Option<Receipt> {
        let mut receipt = Some(receipt);
        self.with_open(encoder, |open, _| lock(&open.receipts).extend(receipt.take()));
        receipt
    }

    /// `None` if the encoder is one that the caller will submit.
    fn with_open<R>(
        &self,
        encoder: &mut CommandEncoder,
        work: impl FnOnce(&mut Open, &mut CommandEncoder) -> R,
    ) -> Option<R> {
        let owner = self.owner(encoder);
        OPEN.with_borrow_mut(|all| {
            all.iter_mut().find(|open| open.owner == owner).map(|open| work(open, encoder))
        })
    }

    /// Goes on in a new encoder if another piece would make this one too long.
    fn make_room(&self, open: &mut Open, encoder: &mut CommandEncoder, cost: u64) {
        let is_costly =
            open.cost.saturating_add(cost) > MAX_DISPATCH_COSTS * u64::from(self.tuning().dispatch_cost);
        if open.may_divide
            && (lock(&open.receipts).len() >= MAX_PIECES || (is_costly && open.cost > 0 && cost > 0))
        {
            let full = std::mem::replace(encoder, self.device().create_command_encoder(&Default::default()));
            open.full.push((full, open.take_receipts()));
            (open.owner, open.cost) = (self.owner(encoder), 0);
        }
        open.cost = open.cost.saturating_add(cost);
    }

    /// `kernel` is the first of the pass.
    fn encode_pass<'e>(
        &self,
        encoder: &'e mut CommandEncoder,
        kernel: &'static str,
        dispatches: &[&Command],
    ) -> wgpu::ComputePass<'e> {
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: Some(&format!("ringfold {kernel}")),
            timestamp_writes: lock(&self.shared.profile)
                .as_mut()
                .and_then(|profile| profile.next_pass(kernel)),
        });
        for dispatch in dispatches.iter().copied().filter_map(Command::dispatch) {
            pass.set_pipeline(&dispatch.pipeline);
            pass.set_bind_group(0, &dispatch.group, &[]);
            pass.dispatch_workgroups(dispatch.grid[0], dispatch.grid[1], 1);
        }
        self.count().dispatches += dispatches.len() as u64;
        pass
    }
}

fn encode_copies(encoder: &mut CommandEncoder, copies: &[&Command]) {
    for command in copies {
        match command {
            Command::Copy { from, from_offset, to, to_offset, len } => {
                encoder.copy_buffer_to_buffer(from, *from_offset, to, *to_offset, *len);
            }
            Command::Clear { buffer, offset, len } => encoder.clear_buffer(buffer, *offset, Some(*len)),
            Command::Dispatch(_) => unreachable!("a piece is all dispatches, or has none"),
        }
    }
}
