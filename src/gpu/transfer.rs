//! Moving bytes between host and device, and waiting for the device.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use wgpu::{BufferUsages, MapMode};

use super::{
    Gpu, Span, faults,
    shader::{Variant, part},
};
use crate::{Error, Result};

/// Transfers move this much at a time, so that their staging stays small.
const CHUNK_BYTES: u64 = 8 << 20;

/// A mapping that has been asked for.
#[derive(Clone, Default)]
pub(super) struct Mapping(Arc<OnceLock<bool>>);

impl Mapping {
    pub(super) fn request(span: Span<'_>, mode: MapMode) -> Self {
        let mapping = Self::default();
        let outcome = mapping.0.clone();
        span.buffer.map_async(mode, span.offset..span.end(), move |result| _ = outcome.set(result.is_ok()));
        mapping
    }

    pub(super) fn is_ready(&self) -> Result<bool> {
        match self.0.get() {
            Some(false) => Err(Error::DeviceLost),
            outcome => Ok(outcome.is_some()),
        }
    }
}

/// A buffer that ringfold mapped stops being mapped only when it is destroyed with its device.
pub(super) fn unmapped(_: wgpu::MapRangeError) -> Error {
    Error::DeviceLost
}

impl Gpu {
    /// Waits for all submitted work.
    ///
    /// # Errors
    /// The first fault that a kernel has met since the last wait, such as
    /// [`Error::RowOutOfRange`]; [`Error::DeviceLost`]; [`Error::Timeout`].
    pub fn synchronize(&self) -> Result<()> {
        // Only a mapping reveals a destroyed device, so this maps a buffer even with no faults to read.
        self.read_chunk(None, true, &mut |_| ())
    }

    /// Submits the queued writes, and waits for them.
    pub(crate) fn finish_writes(&self) -> Result<()> {
        self.guard(|| Ok(self.queue().submit([])))?;
        self.wait_idle()
    }

    fn wait_idle(&self) -> Result<()> {
        let after = self.0.timeout;
        let finished = self.poll(wgpu::PollType::Wait { submission_index: None, timeout: Some(after) })?;
        if finished { Ok(()) } else { Err(Error::Timeout { waiting_for: "the device".into(), after }) }
    }

    /// Never submits, so a kernel may use it while recording.
    pub(super) fn queue_write(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.guard(|| {
            self.queue().write_buffer(buffer, offset, bytes);
            Ok(())
        })
    }

    pub(super) fn write_words(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut at = offset;
        for chunk in bytes.chunks(CHUNK_BYTES as usize) {
            if at > offset {
                self.finish_writes()?;
            }
            self.queue_write(buffer, at, chunk)?;
            at += chunk.len() as u64;
        }
        Ok(())
    }

    /// Queues a write of `bytes` to `span`, at any offset and length.
    pub(crate) fn write(&self, span: Span<'_>, bytes: &[u8]) -> Result<()> {
        span.require("the buffer to write", BufferUsages::COPY_DST)?;
        let head = (span.offset.next_multiple_of(4) - span.offset).min(span.len);
        let tail = head + (span.len - head) / 4 * 4;
        self.write_words(span.buffer, span.offset + head, &bytes[head as usize..tail as usize])?;
        for edge in [0..head, tail..span.len].into_iter().filter(|edge| !edge.is_empty()) {
            self.write_within_word(
                span.part(edge.start, edge.end - edge.start),
                &bytes[edge.start as usize..edge.end as usize],
            )?;
        }
        Ok(())
    }

    fn write_within_word(&self, span: Span<'_>, bytes: &[u8]) -> Result<()> {
        let (mut value, mut mask) = ([0; 4], [0; 4]);
        let at = (span.offset % 4) as usize;
        value[at..at + bytes.len()].copy_from_slice(bytes);
        mask[at..at + bytes.len()].fill(0xff);
        let (window, word) = self.window(span.words(), 4);
        let variant = Variant::default().with(part!("write_bytes"));
        let params = [word, u32::from_le_bytes(value), u32::from_le_bytes(mask)];
        self.submit(|encoder| {
            self.record(encoder, |commands| commands.dispatch(&variant, &params, &[window], 1))
        })
    }

    /// Hands the bytes of `span` to `take`, a part at a time. With `faults`, reports those first.
    pub(crate) fn read(&self, span: Span<'_>, faults: bool, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        span.require("the buffer to read", BufferUsages::COPY_SRC)?;
        if span.len == 0 && faults {
            return self.synchronize();
        }
        let chunk = CHUNK_BYTES.min(self.limits().max_buffer_size / 2) - 64;
        (0..span.len).step_by(chunk as usize).try_for_each(|at| {
            self.read_chunk(Some(span.part(at, chunk.min(span.len - at))), faults && at == 0, take)
        })
    }

    fn read_chunk(
        &self,
        span: Option<Span<'_>>,
        with_faults: bool,
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let faults = self.fault_record_in_use().filter(|_| with_faults);
        let words = span.map(Span::words);
        let size = faults::RECORD_BYTES + words.map_or(0, |words| words.len);
        let loan = self.borrow(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?;
        let staging = Span::whole(&loan).part(0, size);
        let copy = |encoder: &mut _| {
            self.record(encoder, |commands| {
                if let Some(record) = faults {
                    commands.copy_words(staging.part(0, record.len), record);
                    commands.clear_words(record);
                }
                if let Some(words) = words {
                    commands.copy_words(staging.part(faults::RECORD_BYTES, words.len), words);
                }
                Ok(())
            })
        };
        if faults.or(words).is_some() {
            self.submit(copy)?
        } else {
            self.wait_idle()?
        }
        let outcome = self.map_and_read(staging, |bytes| {
            let (record, data) = bytes.split_at(faults::RECORD_BYTES as usize);
            if faults.is_some() {
                faults::decode(record)?;
            }
            if let Some(span) = span {
                take(&data[(span.offset % 4) as usize..][..span.len as usize]);
            }
            Ok(())
        });
        outcome.inspect_err(|_| self.write_off(&loan))?
    }

    /// Maps `span` itself, once the work that uses its buffer is done.
    pub(crate) fn map_and_read<R>(&self, span: Span<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        self.count().readbacks += 1;
        self.while_mapped(span, MapMode::Read, |slice, range| {
            Ok(read(&slice.get_mapped_range().map_err(unmapped)?[range]))
        })
    }

    pub(crate) fn map_and_write(&self, span: Span<'_>, bytes: &[u8]) -> Result<()> {
        self.while_mapped(span, MapMode::Write, |slice, range| {
            slice.get_mapped_range_mut().map_err(unmapped)?.slice(range).copy_from_slice(bytes);
            Ok(())
        })
    }

    fn while_mapped<R>(
        &self,
        span: Span<'_>,
        mode: MapMode,
        access: impl FnOnce(wgpu::BufferSlice<'_>, std::ops::Range<usize>) -> Result<R>,
    ) -> Result<R> {
        let window = span.widened(wgpu::MAP_ALIGNMENT);
        let mapping = self.guard(|| Ok(Mapping::request(window, mode)))?;
        let start = (span.offset - window.offset) as usize;
        let value = self.await_mapping(&mapping).and_then(|()| {
            access(window.buffer.slice(window.offset..window.end()), start..start + span.len as usize)
        });
        let released = self.unmap(span.buffer);
        value.and_then(|value| released.map(|()| value))
    }

    fn unmap(&self, buffer: &wgpu::Buffer) -> Result<()> {
        self.guard(|| {
            buffer.unmap();
            Ok(())
        })
    }

    pub(super) fn await_mapping(&self, mapping: &Mapping) -> Result<()> {
        let (started, after) = (Instant::now(), self.0.timeout);
        // A buffer that no queued work uses need not wait for that work.
        self.poll(wgpu::PollType::Poll)?;
        while !mapping.is_ready()? {
            let Some(left) = after.checked_sub(started.elapsed()) else {
                return Err(Error::Timeout { waiting_for: "the device".into(), after });
            };
            self.poll(wgpu::PollType::Wait { submission_index: None, timeout: Some(left) })?;
        }
        Ok(())
    }
}
