//! Moving bytes between host and device, and waiting for the device.

use wgpu::BufferUsages;

use super::{Gpu, Grid, Kernel, Recording, Span, faults, params};
use crate::{Error, Result, error::reserve};

/// Transfers move this much at a time, so that their staging stays small.
const CHUNK_BYTES: u64 = 8 << 20;

params! {
    struct WriteParams { word: u32, value: u32, mask: u32 }
}

pub(crate) fn write_bytes() -> Kernel<WriteParams> {
    Kernel::new("write_bytes")
}

impl Gpu {
    /// Waits for all submitted work.
    ///
    /// # Errors
    /// The first fault that a kernel has met since the last wait, such as
    /// [`Error::RowOutOfRange`]; [`Error::DeviceLost`]; [`Error::DroppedWork`]; [`Error::Timeout`].
    pub fn synchronize(&self) -> Result<()> {
        // Only a mapping reveals a destroyed device, so this maps a buffer even with no faults to read.
        self.read_chunk(&[], &[], true, &mut |_| ())
    }

    /// Like [`synchronize`](Self::synchronize), but leaves the kernels' faults for their own reader.
    pub(super) fn check_alive(&self) -> Result<()> {
        self.read_chunk(&[], &[], false, &mut |_| ())
    }

    /// Submits the queued writes, and waits for them.
    pub(crate) fn finish_writes(&self) -> Result<()> {
        self.guard(|| Ok(self.queue().submit([])))?;
        self.wait_idle()
    }

    fn wait_idle(&self) -> Result<()> {
        let after = self.shared.timeout;
        let finished = self.poll(wgpu::PollType::Wait { submission_index: None, timeout: Some(after) })?;
        if finished { Ok(()) } else { Err(Error::timeout("the device", after)) }
    }

    /// Never submits, so a kernel may use it while recording. `stamp_writes` must follow.
    pub(super) fn queue_write(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.guard(|| {
            self.queue().write_buffer(buffer, offset, bytes);
            Ok(())
        })
    }

    pub(super) fn write_words(&self, buffer: &wgpu::Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        self.keep_up()?;
        let mut at = offset;
        for chunk in bytes.chunks(CHUNK_BYTES as usize) {
            if at > offset {
                self.finish_writes()?;
            }
            self.queue_write(buffer, at, chunk)?;
            self.stamp_writes()?;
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

    pub(super) fn write_stamps(&self) -> Result<()> {
        let stamps = self.shared.receipts.ledger().stamps;
        (stamps.0.iter().enumerate()).try_for_each(|(turn, stamp)| {
            self.write_within_word(self.shared.receipts.stamp(turn), &stamp.to_le_bytes())
        })
    }

    fn write_within_word(&self, span: Span<'_>, bytes: &[u8]) -> Result<()> {
        let (mut value, mut mask) = ([0; 4], [0; 4]);
        let at = (span.offset % 4) as usize;
        value[at..at + bytes.len()].copy_from_slice(bytes);
        mask[at..at + bytes.len()].fill(0xff);
        let (window, word) = self.window(span.words(), 4);
        let params = WriteParams { word, value: u32::from_le_bytes(value), mask: u32::from_le_bytes(mask) };
        self.run(|encoder| {
            self.record(encoder, |commands| {
                commands.dispatch(&write_bytes(), params, &[("words", window)], Grid::ONE)
            })
        })
    }

    /// Hands the bytes of `span` to `take`, a part at a time. With `faults`, reports those first.
    pub(crate) fn read(&self, span: Span<'_>, faults: bool, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        span.require("the buffer to read", BufferUsages::COPY_SRC)?;
        if span.len == 0 && faults {
            return self.synchronize();
        }
        let chunk = self.read_chunk_bytes();
        (0..span.len).step_by(chunk as usize).try_for_each(|at| {
            self.read_chunk(&[], &[span.part(at, chunk.min(span.len - at))], faults && at == 0, take)
        })
    }

    fn read_chunk_bytes(&self) -> u64 {
        CHUNK_BYTES.min(self.limits().max_buffer_size / 16 * 4) - 64
    }

    /// Runs `work`, and reads lists of whole words that it leaves. Unless they are long, that takes one submission
    /// and one wait. Faults are reported first.
    pub(crate) fn run_and_read(&self, work: &[Recording], spans: &[Span<'_>]) -> Result<Vec<u8>> {
        let (mut bytes, mut room) = (Vec::new(), self.read_chunk_bytes());
        reserve(&mut bytes, spans.iter().map(|span| span.len as usize).sum())?;
        let fitting = |span: &Span<'_>| room.checked_sub(span.len).inspect(|&left| room = left).is_some();
        let (first, rest) = spans.split_at(spans.iter().copied().take_while(fitting).count());
        let take = &mut |part: &[u8]| bytes.extend_from_slice(part);
        self.read_chunk(work, first, true, take)?;
        rest.iter().try_for_each(|&span| self.read(span, false, take))?;
        Ok(bytes)
    }

    fn read_chunk(
        &self,
        work: &[Recording],
        spans: &[Span<'_>],
        with_faults: bool,
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let faults = self.faults.in_use().filter(|_| with_faults);
        let size = faults::RECORD_BYTES + spans.iter().map(|span| span.words().len).sum::<u64>();
        let mut download = self.take_download(size)?;
        let start = download.data().offset;
        let has_work = faults.is_some() || !spans.is_empty() || !work.is_empty();
        if !has_work {
            // On lavapipe, a submission can wait for the one before it, with no deadline.
            self.wait_idle()?;
        }
        let sent = if has_work || self.shared.receipts.ledger().unchecked() > 0 {
            let copies = self.prepare(|commands| {
                if let Some(record) = faults {
                    commands.copy_words(download.data().part(0, record.len), record);
                    commands.clear_words(record);
                }
                spans.iter().map(|span| span.words()).fold(faults::RECORD_BYTES, |at, words| {
                    commands.copy_words(download.data().part(at, words.len), words);
                    at + words.len
                });
                Ok(())
            })?;
            let ((), sent) = self.submit_as(true, |encoder| {
                self.replay(encoder, &[work, &[copies]].concat())?;
                download.record_header(encoder, &self.shared.receipts, 0);
                Ok(())
            })?;
            Some(sent)
        } else {
            None
        };
        let fault = self.map_and_read(Span::whole(download.buffer()).part(0, start + size), |mapped| {
            sent.map_or_else(|| self.audit_all(), |sent| self.audit(&download, mapped, sent.when))?;
            let (record, mut data) = mapped[start as usize..].split_at(faults::RECORD_BYTES as usize);
            let fault = faults.and_then(|_| faults::decode(record).err());
            for span in spans.iter().filter(|_| fault.is_none()) {
                take(&data[(span.offset % 4) as usize..][..span.len as usize]);
                data = &data[span.words().len as usize..];
            }
            Ok::<_, Error>(fault)
        })??;
        self.shared.pool.return_download(download);
        fault.map_or(Ok(()), Err)
    }
}
