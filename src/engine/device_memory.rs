//! Doing tasks on the device, with WGSL folds.

use std::cell::RefCell;

use super::{
    memory::{Memory, Output, ReceiveTarget, Sender, Work},
    pipeline::Pipeline,
    spans::Spans,
};
use crate::{
    Gpu, Result,
    element::VECTOR_BYTES,
    gpu::{Commands, Scratch, Span, Stage, Submission, Upload},
    reduce::{DeviceFold, copy},
    schedule::{MAX_IN_FLIGHT, Task},
};

/// Staging grows in steps of this, up to about one segment a buffer.
const STAGING_STEP: u64 = 64 << 10;

/// The buffers through which one call passes, and which later calls reuse.
#[derive(Default)]
pub(super) struct Staging {
    stages: [Option<Stage>; MAX_IN_FLIGHT],
    /// Where inputs are folded. The queue runs tasks in order, so one serves all slots.
    scratch: Scratch,
}

/// Sets of staging buffers that are kept between calls.
const SPARE_STAGING: usize = 4;

/// Staging buffers that no call is using, each with its device. The latest are last.
#[derive(Default)]
pub(super) struct StagingPool(RefCell<Vec<(Staging, Gpu)>>);

impl StagingPool {
    pub(super) fn take(&self, gpu: &Gpu) -> Staging {
        let mut spare = self.0.borrow_mut();
        let index = spare.iter().rposition(|(_, owner)| owner.check_owns("", gpu).is_ok());
        index.map(|index| spare.remove(index).0).unwrap_or_default()
    }

    pub(super) fn give_back(&self, gpu: &Gpu, staging: Staging) {
        let mut spare = self.0.borrow_mut();
        spare.push((staging, gpu.clone()));
        if spare.len() > SPARE_STAGING {
            spare.remove(0);
        }
    }
}

pub(super) struct DeviceMemory<'a> {
    spans: Spans<'a>,
    fold: Option<DeviceFold>,
    staging: &'a mut Staging,
    /// Where the next message goes.
    receiving: Option<Upload>,
}

/// Where a task's inputs sit in the upload buffer and in scratch memory.
#[derive(Clone, Copy)]
struct Regions {
    /// Staged bytes are as far past a vector boundary as the caller's, so folds can load vectors.
    phase: u64,
    stride: u64,
    len: u64,
    /// The index of the local input, which is not uploaded; past the last if there is none.
    own: usize,
    uploads: usize,
}

impl Regions {
    fn new(work: &Work<'_>, spans: &Spans<'_>) -> Self {
        let Task { step, len, .. } = work.task;
        let own = || step.local_input().and(work.local()).map(|place| spans.part(work.side(), place, len));
        let stored = || work.target().map(|place| spans.target(place, len));
        // A custom record's offset must be a multiple of its size.
        let anchor = own().or_else(stored).filter(|_| step.is_move() || work.call.commutes());
        let phase = anchor.map_or(0, |span| span.offset % VECTOR_BYTES as u64);
        let stride = (phase + len as u64).next_multiple_of(work.call.grain() as u64);
        let own = step.local_input().unwrap_or(step.inputs.len());
        Self {
            phase,
            stride,
            len: len as u64,
            own,
            uploads: step.inputs.len() - usize::from(own < step.inputs.len()),
        }
    }

    /// The bytes of a buffer for this many inputs.
    fn room(self, inputs: usize) -> u64 {
        (self.stride * inputs.max(1) as u64).next_multiple_of(STAGING_STEP)
    }

    fn offset(self, index: usize) -> u64 {
        index as u64 * self.stride + self.phase
    }

    fn upload_index(self, input: usize) -> usize {
        input - usize::from(input > self.own)
    }
}

/// What came from a peer goes on from the host, without a trip through the device.
fn forwards(work: &Work<'_>) -> bool {
    let step = work.task.step;
    step.is_move() && step.local_input().is_none() && !step.send.is_empty()
}

impl<'a> DeviceMemory<'a> {
    pub(super) fn new(spans: Spans<'a>, fold: Option<DeviceFold>, staging: &'a mut Staging) -> Self {
        Self { spans, fold, staging, receiving: None }
    }

    /// The part of the task's upload buffer that is for this input.
    fn upload(&mut self, work: &Work<'_>, regions: Regions, input: usize) -> Result<Upload> {
        let start = regions.offset(regions.upload_index(input));
        stage(&mut self.staging.stages[work.slot], &self.spans, regions)?.upload(start, regions.len)
    }

    /// Submits a task whose messages are in the upload buffer.
    fn submit(&mut self, work: &Work<'_>, regions: Regions) -> Result<Output> {
        let (gpu, step, forwards) = (self.spans.gpu, work.task.step, forwards(work));
        let Staging { stages, scratch } = self.staging;
        // A last input that is local is read where it lies, unless it is in pieces.
        let reads_in_place = regions.own + 1 == step.inputs.len() && work.local().is_some();
        let scratch =
            scratch.reserve_unbound(gpu, regions.room(step.inputs.len() - usize::from(reads_in_place)))?;
        stage(&mut stages[work.slot], &self.spans, regions)?.submit(gpu, |commands, upload, download| {
            let mut recorder = Recorder { commands, work, regions, spans: &self.spans, upload, scratch };
            let result = match &self.fold {
                Some(fold) if !step.is_move() => recorder.fold(fold)?,
                _ => recorder.pass_through()?,
            };
            if step.send.is_empty() || forwards {
                return Ok(None);
            }
            commands.copy_words(download.part(0, result.words().len), result.words());
            Ok(Some(download.part(result.offset % 4, result.len)))
        })?;
        Ok(if forwards { Output::FirstMessage } else { Output::Memory })
    }
}

/// A slot's stage, grown if the task needs that.
fn stage<'s>(slot: &'s mut Option<Stage>, spans: &Spans<'_>, regions: Regions) -> Result<&'s mut Stage> {
    let needed = [regions.room(regions.uploads), regions.room(1)];
    let held = slot.as_ref().map_or([0; 2], Stage::bytes);
    let wanted = [0, 1].map(|buffer| held[buffer].max(needed[buffer]));
    if wanted != held {
        return Ok(slot.insert(Stage::new(spans.gpu, wanted)?));
    }
    Ok(slot.as_mut().expect("every task needs some room"))
}

impl ReceiveTarget for Upload {
    fn take(&mut self, message: &[u8]) {
        self.write(message);
    }

    fn place(&mut self) -> Option<&mut [u8]> {
        Some(self.bytes())
    }
}

impl Memory for DeviceMemory<'_> {
    fn pipeline(&self) -> Option<Pipeline> {
        Some(Pipeline::staged(self.spans.gpu.class()))
    }

    fn is_ready(&mut self, slot: usize) -> Result<bool> {
        self.staging.stages[slot].as_ref().map_or(Ok(true), |stage| stage.is_ready(self.spans.gpu))
    }

    fn submission(&self, slot: usize) -> Option<Submission> {
        self.staging.stages[slot].as_ref().map(|stage| stage.submission(self.spans.gpu))
    }

    fn receive_target(&mut self, work: &Work<'_>) -> Result<Option<&mut dyn ReceiveTarget>> {
        let regions = Regions::new(work, &self.spans);
        if regions.uploads != 1 || forwards(work) {
            return Ok(None);
        }
        let input = usize::from(regions.own == 0);
        let upload = self.receiving.take().map_or_else(|| self.upload(work, regions, input), Ok)?;
        Ok(Some(self.receiving.insert(upload)))
    }

    fn start_received(&mut self, work: &Work<'_>) -> Result<Output> {
        self.receiving = None;
        self.submit(work, Regions::new(work, &self.spans))
    }

    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output> {
        let regions = Regions::new(work, &self.spans);
        for (input, message) in messages.iter().enumerate().filter(|(input, _)| *input != regions.own) {
            self.upload(work, regions, input)?.write(message);
        }
        self.submit(work, regions)
    }

    fn with_output(&mut self, work: &Work<'_>, send: &mut Sender<'_>) -> Result<bool> {
        let stage = self.staging.stages[work.slot].as_ref().expect("a started task has a stage");
        stage.with_output(self.spans.gpu, |mut bytes| send(&mut bytes))?
    }
}

/// Records one task.
struct Recorder<'a, 'r, 'gpu> {
    commands: &'r mut Commands<'gpu>,
    work: &'a Work<'a>,
    regions: Regions,
    spans: &'a Spans<'a>,
    upload: Span<'a>,
    scratch: Span<'a>,
}

impl<'a> Recorder<'a, '_, '_> {
    fn pass_through(&mut self) -> Result<Span<'a>> {
        let Task { step, store, len, .. } = self.work.task;
        let uploaded = self.uploaded(0);
        let mut pieces = store.into_iter().flat_map(|store| self.work.call.target.pieces(store, len));
        let plain_copies = pieces.all(|piece| {
            piece.place.is_none_or(|place| {
                self.spans.target(place, piece.len).is_whole_words()
                    && uploaded.part(piece.start as u64, piece.len as u64).is_whole_words()
            })
        });
        let bytes = if step.local_input().is_none() && plain_copies { uploaded } else { self.readable(0)? };
        self.store(bytes).map(|()| bytes)
    }

    fn fold(&mut self, fold: &DeviceFold) -> Result<Span<'a>> {
        let work = self.work;
        if let (true, Some((other, pass)), Some(place)) = (work.is_in_place(), work.onto_own(), work.target())
        {
            let (own, message) = (self.spans.target(place, work.task.len), self.readable(other)?);
            return fold.record(self.commands, own, message, pass, work.exact).map(|()| own);
        }
        let result = self.in_scratch(0)?;
        let inputs = work.task.step.inputs.len();
        // All copies come first, so that the folds share a pass.
        let readable = |index| Ok((index, if index == 0 { result } else { self.readable(index)? }));
        for (index, input) in (usize::from(inputs > 1)..inputs).map(readable).collect::<Result<Vec<_>>>()? {
            fold.record(self.commands, result, input, work.pass(index), work.exact)?;
        }
        self.store(result).map(|()| result)
    }

    fn uploaded(&self, index: usize) -> Span<'a> {
        self.upload.part(self.regions.offset(self.regions.upload_index(index)), self.regions.len)
    }

    /// An input where a shader can read it, copied only if it must be.
    fn readable(&mut self, index: usize) -> Result<Span<'a>> {
        match (index == self.regions.own, self.work.local()) {
            (true, Some(place)) => Ok(self.spans.part(self.work.side(), place, self.work.task.len)),
            (false, _) if self.commands.gpu.tuning().bind_uploads => Ok(self.uploaded(index)),
            _ => self.in_scratch(index),
        }
    }

    /// A copy of an input that may be overwritten.
    fn in_scratch(&mut self, index: usize) -> Result<Span<'a>> {
        let region = self.scratch.part(self.regions.offset(index), self.regions.len);
        if index != self.regions.own {
            self.commands.copy_words(region.words(), self.uploaded(index).words());
            return Ok(region);
        }
        let pieces = self.work.local_pieces();
        if pieces.clone().any(|piece| piece.place.is_none()) {
            self.commands.clear_words(region.words());
        }
        let pairs = pieces.filter_map(|piece| {
            let own = self.spans.part(self.work.side(), piece.place?, piece.len);
            Some((region.part(piece.start as u64, piece.len as u64), own))
        });
        copy(self.commands, pairs).map(|()| region)
    }

    fn store(&mut self, bytes: Span<'a>) -> Result<()> {
        let Task { store, len, .. } = self.work.task;
        let pieces = store.into_iter().flat_map(|store| self.work.call.target.pieces(store, len));
        let pairs = pieces.filter_map(|piece| {
            Some((
                self.spans.target(piece.place?, piece.len),
                bytes.part(piece.start as u64, piece.len as u64),
            ))
        });
        copy(self.commands, pairs)
    }
}
