//! Untyped buffers, and byte ranges of them.

use wgpu::BufferUsages;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Span<'a> {
    pub buffer: &'a wgpu::Buffer,
    pub offset: u64,
    pub len: u64,
}

impl<'a> Span<'a> {
    pub(crate) fn whole(buffer: &'a wgpu::Buffer) -> Self {
        Self { buffer, offset: 0, len: buffer.size() }
    }

    pub(crate) fn end(self) -> u64 {
        self.offset + self.len
    }

    pub(crate) fn part(self, offset: u64, len: u64) -> Self {
        debug_assert!(offset + len <= self.len);
        Self { offset: self.offset + offset, len, ..self }
    }

    /// Whether a buffer copy, which moves whole words, can move exactly these bytes.
    pub(crate) fn is_whole_words(self) -> bool {
        (self.offset | self.len).is_multiple_of(4)
    }

    /// The whole words that hold these bytes.
    pub(crate) fn words(self) -> Self {
        self.widened(4)
    }

    /// These bytes from the multiple of `alignment` before them to the end of their last word.
    pub(crate) fn widened(self, alignment: u64) -> Self {
        let offset = self.offset - self.offset % alignment;
        Self { offset, len: self.end().next_multiple_of(4) - offset, ..self }
    }

    pub(crate) fn require(self, what: &'static str, usage: BufferUsages) -> Result<Self> {
        let missing = usage - self.buffer.usage();
        if !missing.is_empty() {
            let names: Vec<_> = missing.iter_names().map(|(name, _)| name).collect();
            return Err(Error::MissingUsage { what, usage: names.join(" | ") });
        }
        Ok(self)
    }
}

/// Its errors go to the device's scopes.
pub(super) fn new_buffer(device: &wgpu::Device, label: &str, size: u64, usage: BufferUsages) -> wgpu::Buffer {
    device.create_buffer(&wgpu::BufferDescriptor {
        label: Some(label),
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// Fails if a span in `written` shares a byte with any other span.
pub(crate) fn check_disjoint(written: &[Span<'_>], read: &[Span<'_>]) -> Result<()> {
    let tagged = written.iter().map(|span| (span, true)).chain(read.iter().map(|span| (span, false)));
    let mut spans: Vec<_> = tagged.filter(|(span, _)| span.len > 0).collect();
    spans.sort_by_key(|(span, _)| (span.buffer, span.offset));
    for same_buffer in spans.chunk_by(|a, b| a.0.buffer == b.0.buffer) {
        let (mut used_to, mut written_to) = (0, 0);
        for &(span, writes) in same_buffer {
            if span.offset < if writes { used_to } else { written_to } {
                return Err(Error::Overlap { offset: span.offset });
            }
            used_to = used_to.max(span.end());
            if writes {
                written_to = span.end();
            }
        }
    }
    Ok(())
}
