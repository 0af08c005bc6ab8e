//! Doing tasks on the device, with WGSL folds.

use std::time::Duration;

use super::{
    memory::{Memory, Output, Work},
    pace::Pace,
    spans::Spans,
};
use crate::{
    Result,
    element::VECTOR_BYTES,
    gpu::{Commands, Scratch, Span, Stage},
    reduce::{DeviceFold, copy},
    schedule::{Input, Task, WINDOW},
};

/// Staging grows in steps of this, up to about one segment a buffer.
const STAGING_STEP: u64 = 64 << 10;

/// The buffers that a device communicator reuses from call to call.
#[derive(Default)]
pub(super) struct Staging {
    stages: [Option<Stage>; WINDOW],
    /// Where inputs are folded. The queue runs tasks in order, so one serves all slots.
    bench: Scratch,
}

pub(super) struct DeviceMemory<'a> {
    pub spans: Spans<'a>,
    pub fold: Option<DeviceFold>,
    pub staging: &'a mut Staging,
}

/// Where a task's inputs sit in the upload buffer and on the bench.
#[derive(Clone, Copy)]
struct Regions {
    /// Staged bytes are as far past a vector boundary as the caller's, so folds can load vectors.
    phase: u64,
    stride: u64,
    len: u64,
    /// The index of this rank's own input, which is not uploaded; past the last if there is none.
    own: usize,
    uploads: usize,
}

impl Regions {
    fn new(work: &Work<'_>, spans: &Spans<'_>) -> Self {
        let Task { step, source, len, .. } = work.task;
        let own = || {
            work.call
                .source
                .contiguous(source, len)
                .filter(|_| step.inputs.contains(&Input::Own))
                .map(|place| spans.source(place, len))
        };
        let stored = || work.target().map(|place| spans.target(place, len));
        // A custom record's offset must be a multiple of its size.
        let anchor = own().or_else(stored).filter(|_| step.is_move() || work.call.commutes());
        let phase = anchor.map_or(0, |span| span.offset % VECTOR_BYTES as u64);
        let stride = (phase + len as u64).next_multiple_of(work.call.grain() as u64);
        let own = step.inputs.iter().take_while(|input| **input != Input::Own).count();
        Self {
            phase,
            stride,
            len: len as u64,
            own,
            uploads: step.inputs.len() - usize::from(own < step.inputs.len()),
        }
    }

    fn offset(self, index: usize) -> u64 {
        index as u64 * self.stride + self.phase
    }

    fn upload_index(self, input: usize) -> usize {
        input - usize::from(input > self.own)
    }
}

impl Memory for DeviceMemory<'_> {
    fn pace(&self) -> Option<Pace> {
        Some(Pace::STAGED)
    }

    fn is_ready(&mut self, slot: usize) -> Result<bool> {
        self.staging.stages[slot].as_ref().map_or(Ok(true), |stage| stage.is_ready(self.spans.gpu))
    }

    fn wait(&mut self, slot: usize, timeout: Duration) -> Result<()> {
        self.staging.stages[slot].as_ref().map_or(Ok(()), |stage| stage.wait(self.spans.gpu, timeout))
    }

    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output> {
        let (gpu, step) = (self.spans.gpu, work.task.step);
        let regions = Regions::new(work, &self.spans);
        let room = |count: usize| (regions.stride * count.max(1) as u64).next_multiple_of(STAGING_STEP);
        let Staging { stages, bench } = self.staging;
        let (needed, stage) = ([room(regions.uploads), room(1)], &mut stages[work.slot]);
        let stage = match (stage.as_ref().map_or([0; 2], Stage::bytes), stage) {
            (held, Some(stage)) if held[0] >= needed[0] && held[1] >= needed[1] => stage,
            (held, stage) => stage.insert(Stage::new(gpu, [0, 1].map(|i| held[i].max(needed[i])))?),
        };
        let bench = bench.reserve_unbound(gpu, room(step.inputs.len()))?;
        for (index, message) in messages.iter().enumerate().filter(|(index, _)| *index != regions.own) {
            stage.fill(regions.offset(regions.upload_index(index)), message)?;
        }

        // What came from a peer goes on from the host, without a trip through the device.
        let forwards = step.is_move() && step.inputs[0] != Input::Own;
        stage.submit(gpu, |commands, upload, download| {
            let mut recorder = Recorder { commands, work, regions, spans: &self.spans, upload, bench };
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

    fn lend<R>(&mut self, work: &Work<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        self.staging.stages[work.slot]
            .as_ref()
            .expect("a started task has a stage")
            .with_output(self.spans.gpu, read)
    }
}

/// Records one task.
struct Recorder<'a, 'r, 'gpu> {
    commands: &'r mut Commands<'gpu>,
    work: &'a Work<'a>,
    regions: Regions,
    spans: &'a Spans<'a>,
    upload: Span<'a>,
    bench: Span<'a>,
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
        let bytes = if step.inputs[0] != Input::Own && plain_copies { uploaded } else { self.readable(0)? };
        self.store(bytes).map(|()| bytes)
    }

    fn fold(&mut self, fold: &DeviceFold) -> Result<Span<'a>> {
        let work = self.work;
        if let (true, Some((other, pass)), Some(place)) = (work.call.in_place, work.onto_own(), work.target())
        {
            let (own, message) = (self.spans.target(place, work.task.len), self.readable(other)?);
            return fold.record(self.commands, own, message, pass, work.exact).map(|()| own);
        }
        let result = self.on_bench(0)?;
        let inputs = work.task.step.inputs.len();
        for index in usize::from(inputs > 1)..inputs {
            let input = if index == 0 { result } else { self.readable(index)? };
            fold.record(self.commands, result, input, work.pass(index), work.exact)?;
        }
        self.store(result).map(|()| result)
    }

    fn uploaded(&self, index: usize) -> Span<'a> {
        self.upload.part(self.regions.offset(self.regions.upload_index(index)), self.regions.len)
    }

    /// An input where a shader can read it, copied only if it must be.
    fn readable(&mut self, index: usize) -> Result<Span<'a>> {
        let Task { step, source, len, .. } = self.work.task;
        match (step.inputs[index], self.work.call.source.contiguous(source, len)) {
            (Input::Own, Some(place)) => Ok(self.spans.source(place, len)),
            (Input::Raw(_) | Input::Folded(_), _) if self.commands.gpu.tuning().bind_uploads => {
                Ok(self.uploaded(index))
            }
            _ => self.on_bench(index),
        }
    }

    /// A copy of an input that may be overwritten.
    fn on_bench(&mut self, index: usize) -> Result<Span<'a>> {
        let Task { step, source, len, .. } = self.work.task;
        let region = self.bench.part(self.regions.offset(index), self.regions.len);
        if step.inputs[index] != Input::Own {
            self.commands.copy_words(region.words(), self.uploaded(index).words());
            return Ok(region);
        }
        let pieces = self.work.call.source.pieces(source, len);
        if pieces.clone().any(|piece| piece.place.is_none()) {
            self.commands.clear_words(region.words());
        }
        for piece in pieces {
            if let Some(place) = piece.place {
                copy(
                    self.commands,
                    region.part(piece.start as u64, piece.len as u64),
                    self.spans.source(place, piece.len),
                )?;
            }
        }
        Ok(region)
    }

    fn store(&mut self, bytes: Span<'_>) -> Result<()> {
        let Task { store, len, .. } = self.work.task;
        for piece in store.into_iter().flat_map(|store| self.work.call.target.pieces(store, len)) {
            if let Some(place) = piece.place {
                copy(
                    self.commands,
                    self.spans.target(place, piece.len),
                    bytes.part(piece.start as u64, piece.len as u64),
                )?;
            }
        }
        Ok(())
    }
}
