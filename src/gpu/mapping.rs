//! Mapping buffers, and waiting for that.

use std::{
    ops::Range,
    sync::{Arc, OnceLock},
    time::Instant,
};

use wgpu::{BufferUsages, MapMode};

use super::{Gpu, Span};
use crate::{Error, Result};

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
    /// Fails if the caller has mapped `buffer`, and leaves that mapping alone. Only trying can tell, so
    /// no other thread may use the buffer meanwhile.
    pub(crate) fn check_unmapped(&self, buffer: &wgpu::Buffer) -> Result<()> {
        let mode = match buffer.usage() {
            _ if buffer.size() == 0 => return Ok(()),
            usage if usage.contains(BufferUsages::MAP_READ) => MapMode::Read,
            usage if usage.contains(BufferUsages::MAP_WRITE) => MapMode::Write,
            _ => return Ok(()),
        };
        let request = self.guard(|| Ok(Mapping::request(Span::whole(buffer).part(0, 4), mode)));
        // wgpu refuses at once, and gives no reason, for a mapped buffer and for a lost device alike.
        if request.as_ref().is_ok_and(|mapping| mapping.is_ready().is_err()) {
            self.check_alive()?;
            return Err(Error::Device {
                message: "a buffer of the call is still mapped; unmap it first".into(),
            });
        }
        // Cancelling the request would race with other threads' polls, which carry it out.
        let mapped = request.and_then(|mapping| self.await_mapping(&mapping));
        let released = self.unmap(buffer);
        mapped.and(released)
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

    pub(super) fn while_mapped<R>(
        &self,
        span: Span<'_>,
        mode: MapMode,
        access: impl FnOnce(wgpu::BufferSlice<'_>, Range<usize>) -> Result<R>,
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
        let (started, after) = (Instant::now(), self.shared.timeout);
        // A buffer that no queued work uses need not wait for that work.
        self.poll(wgpu::PollType::Poll)?;
        while !mapping.is_ready()? {
            let Some(left) = after.checked_sub(started.elapsed()) else {
                return Err(Error::timeout("the device", after));
            };
            self.poll(wgpu::PollType::Wait { submission_index: None, timeout: Some(left) })?;
        }
        Ok(())
    }
}
