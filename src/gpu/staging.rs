//! A reusable pair of staging buffers, for one segment on its way through the device.

use std::{ops::Range, time::Duration};

use wgpu::{BufferUsages, MapMode};

use super::{
    Commands, Gpu, Span,
    download::Download,
    mapping::{Mapping, unmapped},
    submit::Sent,
    version::HAS_SAFE_TIMEOUTS,
};
use crate::Result;

const POLL_INTERVAL: Duration = Duration::from_micros(20);

/// Work on a device that can be waited for.
pub(crate) struct Submission {
    index: Option<wgpu::SubmissionIndex>,
    gpu: Gpu,
}

impl Submission {
    /// Returns when the work is done, after `timeout`, or sooner.
    pub(crate) fn wait(&self, timeout: Duration) -> Result<()> {
        if !HAS_SAFE_TIMEOUTS {
            std::thread::sleep(timeout.min(POLL_INTERVAL));
            return Ok(());
        }
        self.gpu
            .poll(wgpu::PollType::Wait { submission_index: self.index.clone(), timeout: Some(timeout) })
            .map(drop)
    }
}

/// Part of an upload buffer, while that is mapped.
pub(crate) struct Upload {
    view: wgpu::BufferViewMut,
    range: Range<usize>,
}

impl Upload {
    /// Does nothing if `bytes` has another length.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        if bytes.len() == self.range.len() {
            self.view.slice(self.range.clone()).copy_from_slice(bytes);
        }
    }

    /// For a socket to write to. On a GPU, reading these bytes is very slow.
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the view keeps the range mapped, and to itself. Its type does not promise that the bytes are
        // initialised and readable, but wgpu clears a buffer before it first maps it, and every native back end
        // maps memory that the host may read.
        unsafe { self.view.slice(self.range.clone()).as_raw_ptr().as_mut() }
    }
}

/// At rest, `upload` is mapped for writing and `download` holds the last segment's output.
pub(crate) struct Stage {
    upload: wgpu::Buffer,
    download: Download,
    upload_mapping: Mapping,
    download_mapping: Option<Mapping>,
    filled: bool,
    sent: Sent,
    output: Range<usize>,
}

impl Stage {
    pub(crate) fn new(gpu: &Gpu, [upload_bytes, download_bytes]: [u64; 2]) -> Result<Self> {
        let mut usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
        usage.set(BufferUsages::STORAGE, gpu.tuning().bind_uploads);
        let upload = gpu.create_buffer("ringfold upload", upload_bytes, usage)?;
        let download = gpu.new_download(download_bytes)?;
        let upload_mapping = gpu.guard(|| Ok(Mapping::request(Span::whole(&upload), MapMode::Write)))?;
        gpu.await_mapping(&upload_mapping)?;
        Ok(Self {
            upload,
            download,
            upload_mapping,
            download_mapping: None,
            filled: false,
            sent: Sent::default(),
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

    /// The work that [`is_ready`](Self::is_ready) waits for.
    pub(crate) fn submission(&self, gpu: &Gpu) -> Submission {
        Submission { gpu: gpu.clone(), index: self.sent.index.clone() }
    }

    /// Room for input to the next [`submit`](Self::submit), before which it must be dropped.
    pub(crate) fn upload(&mut self, offset: u64, len: u64) -> Result<Upload> {
        let view = self.upload.get_mapped_range_mut(..).map_err(unmapped)?;
        self.filled = true;
        Ok(Upload { view, range: offset as usize..(offset + len) as usize })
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
        (output, self.sent) = gpu.submit_as(true, |encoder| {
            if filled {
                self.upload.unmap();
            }
            if self.download_mapping.take().is_some() {
                self.download.buffer().unmap();
            }
            let output = gpu.record(encoder, |commands| build(commands, upload, self.download.data()))?;
            let output = output.map(|span| span.offset..span.end());
            if output.is_some() {
                self.download.record_header(encoder, &gpu.shared.receipts, 0);
            }
            Ok(output)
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

    /// Shows `read` the output, straight from mapped memory.
    pub(crate) fn with_output<R>(&self, gpu: &Gpu, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        let mapped = self
            .download
            .buffer()
            .get_mapped_range(..self.output.end.next_multiple_of(4) as u64)
            .map_err(unmapped)?;
        gpu.audit(&self.download, &mapped, self.sent.when)?;
        Ok(read(&mapped[self.output.clone()]))
    }
}
