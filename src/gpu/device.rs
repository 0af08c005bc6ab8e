//! A device and its queue, with wgpu's errors turned into values.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard, PoisonError, atomic::AtomicBool},
    time::Duration,
};

use super::{
    AdapterClass, GpuBuilder, Tuning, download, faults::Faults, pipeline::Pipelines, pool::Pool, queue::Queue,
};
use crate::{ElementType, Error, Result, error::check_limit};

/// A wgpu device and queue, with ringfold's pipelines for it. Clones share all three.
///
/// ringfold is a guest on the device: it leaves the error and device-lost handlers alone.
///
/// Dropping the last clone waits for submitted work, up to the [timeout](GpuBuilder::timeout). If a wait
/// has just timed out, it returns, and the device is closed in the background.
///
/// ```
/// let gpu = ringfold::Gpu::open()?;
/// let numbers = gpu.upload(&[1u8, 2, 3])?;
/// assert_eq!(numbers.view(1..)?.to_vec()?, [2, 3]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu(pub(super) Arc<Shared>, pub(super) Arc<Faults>);

pub(super) struct Shared {
    device: wgpu::Device,
    queue: Queue,
    limits: wgpu::Limits,
    tuning: Tuning,
    pub timeout: Duration,
    pub pipelines: Pipelines,
    pub pool: Pool,
    pub receipts: wgpu::Buffer,
    pub runs_shaders: AtomicBool,
    /// Stand-ins for empty bindings: one to read and one to write.
    pub fillers: [wgpu::Buffer; 2],
    stats: Mutex<GpuStats>,
}

/// Running totals of what ringfold has asked of a device, from [`Gpu::stats`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuStats {
    /// Buffers created.
    pub buffers: u64,
    /// The size of those buffers in bytes, freed ones included.
    pub buffer_bytes: u64,
    /// Dispatches recorded.
    pub dispatches: u64,
    /// Submissions to the queue.
    pub submissions: u64,
    /// Buffers mapped for reading.
    pub readbacks: u64,
}

impl Gpu {
    /// Opens the best adapter. wgpu's variables `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` apply.
    ///
    /// # Errors
    /// [`Error::NoAdapter`], which says what to install.
    pub fn open() -> Result<Self> {
        Self::builder().open()
    }

    /// Opens the GPU for one of this machine's ranks: see [`GpuBuilder::local_rank`].
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn for_local_rank(local_rank: usize) -> Result<Self> {
        Self::builder().local_rank(local_rank).open()
    }

    /// Works on the caller's device, which needs no features and no limits above wgpu's defaults.
    /// Adopt a device once and clone the result: buffers of two `Gpu`s do not mix.
    ///
    /// # Errors
    /// As [`GpuBuilder::adopt`].
    pub fn adopt(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        Self::builder().adopt(device, queue)
    }

    /// Options, and the async way to open.
    pub fn builder() -> GpuBuilder {
        GpuBuilder::default()
    }

    pub(super) fn from_parts(
        device: wgpu::Device,
        queue: wgpu::Queue,
        tuning: Tuning,
        timeout: Duration,
    ) -> Result<Self> {
        // `Device::queue` panics if that queue has been dropped, and then this is not it either.
        if catch_unwind(AssertUnwindSafe(|| device.queue() != queue)).unwrap_or(true) {
            return Err(Error::Device { message: "the queue belongs to another device".into() });
        }
        let filler = wgpu::BufferDescriptor {
            label: Some("ringfold filler"),
            size: 64,
            usage: wgpu::BufferUsages::STORAGE,
            mapped_at_creation: false,
        };
        let (faults, receipts, fillers) = guard(&device, || {
            Ok((
                Faults::new(&device),
                download::create_receipts(&device),
                [(); 2].map(|()| device.create_buffer(&filler)),
            ))
        })?;
        let shared = Arc::new(Shared {
            limits: device.limits(),
            device,
            queue: Queue::new(queue, timeout),
            tuning,
            timeout,
            receipts,
            runs_shaders: AtomicBool::new(false),
            fillers,
            pipelines: Pipelines::default(),
            pool: Pool::default(),
            stats: Mutex::default(),
        });
        let gpu = Self(shared, Arc::new(faults));
        gpu.write_receipts()?;
        // The totals are of the caller's work.
        *gpu.count() = GpuStats::default();
        Ok(gpu)
    }

    /// The device, for your own resources.
    pub fn device(&self) -> &wgpu::Device {
        &self.0.device
    }

    /// The queue that ringfold submits to.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.0.queue
    }

    /// The family of kernel shapes in use.
    pub fn class(&self) -> AdapterClass {
        self.0.tuning.class
    }

    /// Whether shaders compute in `element` itself. Other types work too, on `u32` words.
    pub fn is_native(&self, element: ElementType) -> bool {
        match element {
            ElementType::I32 | ElementType::U32 | ElementType::F32 => true,
            ElementType::I64 | ElementType::U64 => self.0.tuning.offers.native_i64,
            ElementType::F64 => self.0.tuning.offers.native_f64,
            _ => false,
        }
    }

    /// What ringfold has asked of this device so far.
    pub fn stats(&self) -> GpuStats {
        *self.count()
    }

    /// Runs `record` on a new encoder and submits it, without waiting. If `record` fails, nothing is
    /// submitted.
    ///
    /// # Errors
    /// The closure's error, or [`Error::Device`] for whatever wgpu refuses, your own commands
    /// included.
    pub fn submit<R>(&self, record: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<R>) -> Result<R> {
        Ok(self.submit_indexed(record)?.0)
    }

    pub(crate) fn submit_indexed<R>(
        &self,
        record: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<R>,
    ) -> Result<(R, Option<wgpu::SubmissionIndex>)> {
        self.guard(|| {
            let mut encoder = self.device().create_command_encoder(&Default::default());
            let value = record(&mut encoder)?;
            self.count().submissions += 1;
            Ok((value, self.queue().submit([encoder.finish()])))
        })
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.0.tuning
    }

    pub(crate) fn limits(&self) -> &wgpu::Limits {
        &self.0.limits
    }

    /// The most bytes that one binding holds wherever they start. Shaders index bytes with `u32`.
    pub(crate) fn max_binding_bytes(&self) -> u64 {
        let limits = self.limits();
        let whole = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        whole.saturating_sub(2 * u64::from(limits.min_storage_buffer_offset_alignment))
    }

    pub(super) fn count(&self) -> MutexGuard<'_, GpuStats> {
        self.0.stats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` inside error scopes, so that wgpu's errors come back as values.
    pub(crate) fn guard<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        guard(self.device(), work)
    }

    pub(crate) fn create_buffer(
        &self,
        label: &str,
        size: u64,
        usage: wgpu::BufferUsages,
    ) -> Result<wgpu::Buffer> {
        check_limit("a buffer's size in bytes", size, self.limits().max_buffer_size)?;
        let descriptor =
            wgpu::BufferDescriptor { label: Some(label), size, usage, mapped_at_creation: false };
        let buffer = self.guard(|| Ok(self.device().create_buffer(&descriptor)))?;
        let mut stats = self.count();
        stats.buffers += 1;
        stats.buffer_bytes += size;
        Ok(buffer)
    }

    /// Polls once. Returns `false` if a wait timed out: callers keep their own deadlines.
    pub(crate) fn poll(&self, how: wgpu::PollType) -> Result<bool> {
        let waits = matches!(how, wgpu::PollType::Wait { .. });
        // wgpu panics here when the driver has lost the device.
        let finished = match catch_unwind(AssertUnwindSafe(|| self.device().poll(how))) {
            Ok(Ok(_)) => true,
            Ok(Err(wgpu::PollError::Timeout)) => false,
            Ok(Err(_)) | Err(_) => return Err(Error::DeviceLost),
        };
        if waits {
            self.0.queue.set_overdue(!finished);
        }
        Ok(finished)
    }
}

fn guard<R>(device: &wgpu::Device, work: impl FnOnce() -> Result<R>) -> Result<R> {
    // Three variables, because scopes must end in reverse order, also when `work` unwinds.
    let internal = device.push_error_scope(wgpu::ErrorFilter::Internal);
    let validation = device.push_error_scope(wgpu::ErrorFilter::Validation);
    let memory = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let value = work();
    let caught = [memory, validation, internal].map(|scope| pollster::block_on(scope.pop()));
    match caught.into_iter().flatten().next() {
        None => value,
        Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::OutOfMemory { memory: "device" }),
        Some(error) => {
            Err(Error::Device { message: error.to_string().split_whitespace().collect::<Vec<_>>().join(" ") })
        }
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let info = self.device().adapter_info();
        f.debug_struct("Gpu")
            .field("name", &info.name)
            .field("backend", &info.backend)
            .finish_non_exhaustive()
    }
}
