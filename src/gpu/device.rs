//! A device and its queue, with wgpu's errors turned into values.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use super::{
    AdapterClass, Span, Tuning, Variant, faults::Faults, pipeline::Pipeline, pool::Pool, profile::Profile,
    queue::Queue, receipts::Receipts, scopes::guard, span::new_buffer, version,
};
use crate::{ElementType, Error, Result, error::check_limit, sync::lock};

/// A wgpu device and queue, with ringfold's pipelines for it. Clones share all three.
///
/// ringfold is a guest on the device: it leaves the error and device-lost handlers alone.
///
/// Dropping the last clone waits for submitted work, up to the [timeout](crate::GpuBuilder::timeout). If a wait
/// has just timed out, it returns, and the device is closed in the background.
#[derive(Clone, derive_more::Debug)]
#[debug("Gpu({})", self.device().adapter_info().name)]
pub struct Gpu {
    pub(super) faults: Arc<Faults>,
    pub(super) shared: Arc<Shared>,
}

pub(super) struct Shared {
    device: wgpu::Device,
    limits: wgpu::Limits,
    tuning: Tuning,
    pub timeout: Duration,
    pub pool: Pool,
    pub receipts: Receipts,
    /// Stand-ins for empty bindings: one to read and one to write.
    pub fillers: [wgpu::Buffer; 2],
    stats: Mutex<GpuStats>,
    pub profile: Mutex<Option<Profile>>,
    /// Last, since dropping it closes the device.
    queue: Queue,
}

/// Running totals of what ringfold has asked of a device, from [`Gpu::stats`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuStats {
    /// Buffers created.
    pub buffers: u64,
    /// The size of those buffers in bytes, freed ones included.
    pub buffer_bytes: u64,
    /// Kernels' dispatches recorded. Each pass ends with one more, of a single thread, which shows that it ran.
    pub dispatches: u64,
    /// Submissions to the queue.
    pub submissions: u64,
    /// Buffers mapped for reading.
    pub readbacks: u64,
}

impl Gpu {
    pub(super) fn from_parts(
        device: wgpu::Device,
        queue: wgpu::Queue,
        tuning: Tuning,
        timeout: Duration,
    ) -> Result<Self> {
        if !version::is_queue_of(&device, &queue) {
            return Err(Error::Device { message: "the queue belongs to another device".into() });
        }
        let filler = || new_buffer(&device, "ringfold filler", 64, wgpu::BufferUsages::STORAGE);
        let (faults, receipts, fillers) =
            guard(&device, || Ok((Faults::new(&device), Receipts::new(&device), [filler(), filler()])))?;
        let shared = Arc::new(Shared {
            limits: device.limits(),
            queue: Queue::new(queue, device.clone(), timeout),
            device,
            tuning,
            timeout,
            receipts,
            fillers,
            pool: Pool::default(),
            stats: Mutex::default(),
            profile: Mutex::default(),
        });
        let gpu = Self { faults: Arc::new(faults), shared };
        gpu.write_stamps()?;
        // The totals are of the caller's work.
        *gpu.count() = GpuStats::default();
        Ok(gpu)
    }

    /// The device, for your own resources.
    pub fn device(&self) -> &wgpu::Device {
        &self.shared.device
    }

    /// The queue that ringfold submits to.
    pub fn queue(&self) -> &wgpu::Queue {
        &self.shared.queue
    }

    /// The family of kernel shapes in use.
    pub fn class(&self) -> AdapterClass {
        self.shared.tuning.class
    }

    /// Whether shaders compute in `element` itself. Other types work too, on `u32` words.
    pub fn is_native(&self, element: ElementType) -> bool {
        match element {
            ElementType::I32 | ElementType::U32 | ElementType::F32 => true,
            ElementType::I64 | ElementType::U64 => self.shared.tuning.offers.native_i64,
            ElementType::F64 => self.shared.tuning.offers.native_f64,
            _ => false,
        }
    }

    /// What ringfold has asked of this device so far.
    pub fn stats(&self) -> GpuStats {
        *self.count()
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        &self.shared.tuning
    }

    pub(crate) fn limits(&self) -> &wgpu::Limits {
        &self.shared.limits
    }

    /// The most bytes that one binding holds wherever they start. Shaders index bytes with `u32`.
    pub(crate) fn max_binding_bytes(&self) -> u64 {
        let limits = self.limits();
        let whole = limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(1 << 31);
        whole.saturating_sub(2 * u64::from(limits.min_storage_buffer_offset_alignment))
    }

    /// The binding that covers `span`, and how many items of `unit` bytes into it the span starts.
    pub(crate) fn window<'a>(&self, span: Span<'a>, unit: u64) -> (Span<'a>, u32) {
        let alignment = self.limits().min_storage_buffer_offset_alignment as usize;
        if span.len == 0 {
            return (span, 0);
        }
        let window = span.widened(crate::element::lcm(alignment, unit as usize) as u64);
        (window, ((span.offset - window.offset) / unit) as u32)
    }

    pub(crate) fn check_binding(&self, what: &'static str, bytes: u64) -> Result<()> {
        check_limit(what, bytes, self.max_binding_bytes())
    }

    pub(crate) fn check_owns(&self, what: &'static str, other: &Gpu) -> Result<()> {
        // Two `Gpu`s on one device keep separate records of faults, so they do not mix either.
        if !Arc::ptr_eq(&self.shared, &other.shared) {
            return Err(Error::ForeignBuffer { what });
        }
        Ok(())
    }

    pub(crate) fn pipeline(&self, variant: &Variant) -> Result<Pipeline> {
        self.shared.queue.pipelines.get(self.device(), variant)
    }

    pub(super) fn has_pipeline(&self, variant: &Variant) -> bool {
        self.shared.queue.pipelines.has(variant)
    }

    /// The same `Gpu`, except that its kernels' faults reach only its own waits, and no others do.
    pub(crate) fn with_own_faults(&self) -> Result<Self> {
        let faults = Arc::new(self.guard(|| Ok(Faults::new(self.device())))?);
        Ok(Self { faults, shared: self.shared.clone() })
    }

    /// The binding in which a kernel reports its first fault.
    pub(crate) fn fault_record(&self) -> Span<'_> {
        self.faults.for_kernel()
    }

    pub(super) fn count(&self) -> MutexGuard<'_, GpuStats> {
        lock(&self.shared.stats)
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
        let buffer = self.guard(|| Ok(new_buffer(self.device(), label, size, usage)))?;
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
            self.shared.queue.set_overdue(!finished);
        }
        Ok(finished)
    }
}
