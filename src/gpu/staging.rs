//! A reusable pair of staging buffers, for one segment on its way through the device.

use std::time::Duration;

use wgpu::{BufferUsages, MapMode};

use super::{
    Commands, Gpu, Span,
    download::Download,
    mapping::{Mapping, unmapped},
};
use crate::Result;

/// At rest, `upload` is mapped for writing and `download` holds the last segment's output.
pub(crate) struct Stage {
    upload: wgpu::Buffer,
    download: Download,
    upload_mapping: Mapping,
    download_mapping: Option<Mapping>,
    filled: bool,
    submission: Option<wgpu::SubmissionIndex>,
    output: std::ops::Range<usize>,
}

impl Stage {
    pub(crate) fn new(gpu: &Gpu, [upload_bytes, download_bytes]: [u64; 2]) -> Result<Self> {
        let mut usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
        usage.set(BufferUsages::STORAGE, gpu.tuning().bind_uploads);
        let upload = gpu.create_buffer("ringfold upload", upload_bytes, usage)?;
        let download = Download::new(gpu, download_bytes)?;
        let upload_mapping = gpu.guard(|| Ok(Mapping::request(Span::whole(&upload), MapMode::Write)))?;
        gpu.await_mapping(&upload_mapping)?;
        Ok(Self {
            upload,
            download,
            upload_mapping,
            download_mapping: None,
            filled: false,
            submission: None,
            output: 0..0,
        })
    }

    /// The sizes of the upload and the download buffer.
    pub(crate) fn bytes(&self) -> [u64; 2] {
        [self.upload.size(), self.download.data().len]
    }

    /// Whether the output can be read and the next segment can start.
    pub(crate) fn is_ready(&self, gpu: &Gpu) -> Result<bool> {
        let mapped = || {
            Ok(self.upload_mapping.is_ready()?
                && self.download_mapping.as_ref().map_or(Ok(true), Mapping::is_ready)?)
        };
        if mapped()? {
            return Ok(true);
        }
        gpu.poll(wgpu::PollType::Poll)?;
        mapped()
    }

    pub(crate) fn wait(&self, gpu: &Gpu, timeout: Duration) -> Result<()> {
        gpu.poll(wgpu::PollType::Wait { submission_index: self.submission.clone(), timeout: Some(timeout) })
            .map(drop)
    }

    /// Writes input for the next [`submit`](Self::submit).
    pub(crate) fn fill(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut mapped = self.upload.get_mapped_range_mut(..).map_err(unmapped)?;
        mapped.slice(offset as usize..offset as usize + bytes.len()).copy_from_slice(bytes);
        self.filled = true;
        Ok(())
    }

    /// Submits what `build` records, given the upload and the download buffer. It returns where in
    /// the download buffer its output will be, if it has any.
    pub(crate) fn submit(
        &mut self,
        gpu: &Gpu,
        build: impl for<'a> FnOnce(&mut Commands<'_>, Span<'a>, Span<'a>) -> Result<Option<Span<'a>>>,
    ) -> Result<()> {
        let upload = Span::whole(&self.upload);
        let filled = std::mem::take(&mut self.filled);
        let output;
        (output, self.submission) = gpu.submit_indexed(|encoder| {
            if filled {
                self.upload.unmap();
            }
            if self.download_mapping.take().is_some() {
                self.download.buffer().unmap();
            }
            gpu.record(encoder, |commands| {
                let output =
                    build(commands, upload, self.download.data())?.map(|span| span.offset..span.end());
                if output.is_some() {
                    self.download.record_receipt(commands);
                }
                Ok(output)
            })
        })?;
        gpu.guard(|| {
            if filled {
                self.upload_mapping = Mapping::request(upload, MapMode::Write);
            }
            if let Some(output) = output {
                self.output = output.start as usize..output.end as usize;
                let filled = Span::whole(self.download.buffer()).part(0, output.end).words();
                self.download_mapping = Some(Mapping::request(filled, MapMode::Read));
                gpu.count().readbacks += 1;
            }
            Ok(())
        })
    }

    /// Lends the output, straight from mapped memory.
    pub(crate) fn with_output<R>(&self, gpu: &Gpu, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let mapped = self
            .download
            .buffer()
            .get_mapped_range(..self.output.end.next_multiple_of(4) as u64)
            .map_err(unmapped)?;
        self.download.check_receipt(gpu, &mapped)?;
        Ok(read(&mapped[self.output.clone()]))
    }
}
