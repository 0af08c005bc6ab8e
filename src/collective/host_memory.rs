//! Doing tasks on the CPU, over host slices or over device buffers.

use wgpu::BufferUsages;

use super::{
    executor::{Memory, Output, Work},
    pace::Pace,
};
use crate::{
    Gpu, Result,
    gpu::Span,
    reduce::HostFold,
    schedule::{Input, Task},
};

/// How the CPU reaches the tensors of a call.
pub(super) trait Tensors {
    /// Whether reading is free, so that it can be left until a send has room.
    fn lends(&self) -> bool;

    fn read<R>(&mut self, place: (usize, usize), len: usize, read: impl FnOnce(&[u8]) -> R) -> Result<R>;
    fn write(&mut self, place: (usize, usize), bytes: &[u8]) -> Result<()>;
    fn target_mut(&mut self, place: (usize, usize), len: usize) -> Option<&mut [u8]>;
}

/// Without sources, the targets are the sources too.
pub(super) struct Slices<'a> {
    pub sources: Vec<&'a [u8]>,
    pub targets: Vec<&'a mut [u8]>,
}

impl Tensors for Slices<'_> {
    fn lends(&self) -> bool {
        true
    }

    fn read<R>(
        &mut self,
        (tensor, offset): (usize, usize),
        len: usize,
        read: impl FnOnce(&[u8]) -> R,
    ) -> Result<R> {
        let whole = self.sources.get(tensor).copied().unwrap_or_else(|| self.targets[tensor]);
        Ok(read(&whole[offset..offset + len]))
    }

    fn write(&mut self, (tensor, offset): (usize, usize), bytes: &[u8]) -> Result<()> {
        self.targets[tensor][offset..offset + bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn target_mut(&mut self, (tensor, offset): (usize, usize), len: usize) -> Option<&mut [u8]> {
        Some(&mut self.targets[tensor][offset..offset + len])
    }
}

/// The device buffers of a call. Without sources, the targets are the sources too.
pub(super) struct Spans<'a> {
    pub gpu: &'a Gpu,
    pub sources: Vec<Span<'a>>,
    pub targets: Vec<Span<'a>>,
}

impl<'a> Spans<'a> {
    fn all_sources(&self) -> &[Span<'a>] {
        if self.sources.is_empty() { &self.targets } else { &self.sources }
    }

    pub(super) fn source(&self, (tensor, offset): (usize, usize), len: usize) -> Span<'a> {
        self.all_sources()[tensor].part(offset as u64, len as u64)
    }

    pub(super) fn target(&self, (tensor, offset): (usize, usize), len: usize) -> Span<'a> {
        self.targets[tensor].part(offset as u64, len as u64)
    }
}

/// Buffers are mapped where they allow it, and staged otherwise.
impl Tensors for Spans<'_> {
    fn lends(&self) -> bool {
        self.all_sources().first().is_some_and(|span| span.buffer.usage().contains(BufferUsages::MAP_READ))
    }

    fn read<R>(&mut self, place: (usize, usize), len: usize, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let span = self.source(place, len);
        if span.buffer.usage().contains(BufferUsages::MAP_READ) {
            return self.gpu.map_and_read(span, read);
        }
        let mut copy = Vec::with_capacity(len);
        self.gpu.read(span, false, &mut |bytes| copy.extend_from_slice(bytes))?;
        Ok(read(&copy))
    }

    fn write(&mut self, place: (usize, usize), bytes: &[u8]) -> Result<()> {
        let span = self.target(place, bytes.len());
        if span.buffer.usage().contains(BufferUsages::MAP_WRITE) {
            return self.gpu.map_and_write(span, bytes);
        }
        // wgpu stages each write in memory of its own, which only finishing it frees.
        self.gpu.write(span, bytes).and_then(|()| self.gpu.finish_writes())
    }

    fn target_mut(&mut self, _: (usize, usize), _: usize) -> Option<&mut [u8]> {
        // A mapping can be read or written, never both.
        None
    }
}

pub(super) struct HostMemory<T> {
    pub tensors: T,
    pub fold: Option<HostFold>,
}

impl<T: Tensors> HostMemory<T> {
    fn gather(&mut self, work: &Work<'_>, into: &mut Vec<u8>) -> Result<()> {
        into.clear();
        for piece in work.call.source.pieces(work.task.source, work.task.len) {
            match piece.place {
                Some(place) => self.tensors.read(place, piece.len, |bytes| into.extend_from_slice(bytes))?,
                None => into.resize(piece.start + piece.len, 0),
            }
        }
        Ok(())
    }

    fn store(&mut self, work: &Work<'_>, bytes: &[u8]) -> Result<()> {
        let pieces =
            work.task.store.into_iter().flat_map(|store| work.call.target.pieces(store, bytes.len()));
        for piece in pieces {
            piece
                .place
                .map_or(Ok(()), |place| self.tensors.write(place, &bytes[piece.start..][..piece.len]))?;
        }
        Ok(())
    }

    /// Leaves the fold of all inputs in the first message.
    fn fold(&mut self, work: &Work<'_>, fold: &HostFold, messages: &mut [Vec<u8>]) -> Result<()> {
        let Task { step, source, len, .. } = work.task;
        let [result, others @ ..] = messages else { return Ok(()) };
        if others.is_empty() {
            fold.apply(result, &[], work.pass(0));
        }
        for (index, message) in (1..).zip(others) {
            let (pass, pieces) = (work.pass(index), work.call.source.pieces(source, len));
            if step.inputs[index] != Input::Own {
                fold.apply(result, message, pass);
                continue;
            }
            for piece in pieces {
                let part = &mut result[piece.start..][..piece.len];
                match piece.place {
                    Some(place) => self.tensors.read(place, piece.len, |own| fold.apply(part, own, pass))?,
                    None => fold.apply(part, &vec![0; piece.len], pass),
                }
            }
        }
        Ok(())
    }
}

impl<T: Tensors> Memory for HostMemory<T> {
    fn pace(&self) -> Option<Pace> {
        (!self.tensors.lends()).then_some(Pace::STAGED)
    }

    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output> {
        let Task { step, source, store, len } = work.task;
        if let (Some(fold), Some((other, pass, place))) = (&self.fold, work.in_place())
            && let Some(own) = self.tensors.target_mut(place, len)
        {
            fold.apply(own, &messages[other], pass);
            return Ok(Output::Memory);
        }
        if step.inputs[0] == Input::Own {
            if step.is_move()
                && store.is_none()
                && self.tensors.lends()
                && work.call.source.contiguous(source, len).is_some()
            {
                return Ok(Output::Memory);
            }
            self.gather(work, &mut messages[0])?;
        }
        if let Some(fold) = self.fold.clone().filter(|_| !step.is_move()) {
            self.fold(work, &fold, messages)?;
        }
        self.store(work, &messages[0])?;
        Ok(Output::FirstMessage)
    }

    fn lend<R>(&mut self, work: &Work<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let place = work
            .call
            .source
            .contiguous(work.task.source, work.task.len)
            .expect("only contiguous bytes are lent");
        self.tensors.read(place, work.task.len, read)
    }
}
