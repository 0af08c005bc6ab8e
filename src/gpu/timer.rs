//! Timing work on a device.

use std::time::{Duration, Instant};

use wgpu::BufferUsages;

use super::{DeviceBuffer, Gpu};
use crate::Result;

/// Times what you record: with the device's timestamps where they work, and otherwise with the host's clock.
///
/// Timestamps need the feature `TIMESTAMP_QUERY`, which [`Gpu::open`] asks for. The host's clock also counts
/// recording, submitting and waiting, which take some tens of microseconds.
#[derive(Debug)]
pub struct Timer {
    timestamps: Option<Timestamps>,
    gpu: Gpu,
}

/// Queries, and the buffer through which they are read.
#[derive(Debug)]
pub(super) struct Timestamps {
    pub queries: wgpu::QuerySet,
    resolved: DeviceBuffer<[u64; 2]>,
}

impl Timestamps {
    /// Room for this many pairs of a start and an end.
    pub(super) fn new(gpu: &Gpu, pairs: u32) -> Result<Self> {
        let descriptor = wgpu::QuerySetDescriptor {
            label: Some("ringfold timer"),
            ty: wgpu::QueryType::Timestamp,
            count: 2 * pairs,
        };
        let queries = gpu.guard(|| Ok(gpu.device().create_query_set(&descriptor)))?;
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::STORAGE | BufferUsages::COPY_SRC;
        let resolved =
            gpu.adopt_buffer(gpu.create_buffer("ringfold timer", 16 * u64::from(pairs), usage)?)?;
        Ok(Self { queries, resolved })
    }

    /// Waits for the first `pairs`, and returns the time from each start to its end.
    pub(super) fn read(&self, gpu: &Gpu, pairs: u32) -> Result<Vec<Duration>> {
        gpu.submit(|encoder| {
            encoder.resolve_query_set(&self.queries, 0..2 * pairs, self.resolved.raw(), 0);
            Ok(())
        })?;
        let nanoseconds = |ticks: u64| ticks as f64 * f64::from(gpu.queue().get_timestamp_period());
        let length =
            |[start, end]: [u64; 2]| Duration::from_nanos(nanoseconds(end.saturating_sub(start)) as u64);
        Ok(self.resolved.view(..pairs as usize)?.to_vec()?.into_iter().map(length).collect())
    }

    fn stamp(&self, encoder: &mut wgpu::CommandEncoder, index: u32) {
        let writes = wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(index),
        };
        encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: Some("ringfold timer"),
            timestamp_writes: Some(writes),
        });
    }
}

impl Timer {
    /// A timer that uses timestamps if the device has them and a trial shows them to work.
    pub fn new(gpu: &Gpu) -> Result<Self> {
        // The stamps come from empty passes, which Metal may skip.
        if !gpu.device().features().contains(wgpu::Features::TIMESTAMP_QUERY)
            || gpu.device().adapter_info().backend == wgpu::Backend::Metal
        {
            return Ok(Self::with_host_clock(gpu));
        }
        let mut timer = Self { gpu: gpu.clone(), timestamps: Some(Timestamps::new(gpu, 1)?) };
        let (buffer, started) = (gpu.zeros::<u32>(1 << 18)?, Instant::now());
        let trial = timer.time(|encoder| {
            encoder.clear_buffer(buffer.raw(), 0, None);
            Ok(())
        })?;
        Ok(if trial.is_zero() || trial > started.elapsed() { Self::with_host_clock(gpu) } else { timer })
    }

    /// A timer that uses the host's clock, whatever the device has.
    pub fn with_host_clock(gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), timestamps: None }
    }

    /// Whether times come from the device's timestamps.
    pub fn uses_timestamps(&self) -> bool {
        self.timestamps.is_some()
    }

    /// Waits for earlier work, submits what `record` records, waits for that, and returns its time.
    pub fn time(&mut self, record: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<()>) -> Result<Duration> {
        self.gpu.synchronize()?;
        let Some(timestamps) = &self.timestamps else {
            let started = Instant::now();
            self.gpu.submit(record)?;
            return self.gpu.synchronize().map(|()| started.elapsed());
        };
        self.gpu.submit(|encoder| {
            timestamps.stamp(encoder, 0);
            record(encoder).map(|()| timestamps.stamp(encoder, 1))
        })?;
        Ok(timestamps.read(&self.gpu, 1)?[0])
    }
}

#[cfg(feature = "internals")]
impl Gpu {
    /// The kernel and the time of each pass that `work` submits. The device must have timestamps.
    pub(crate) fn time_passes(
        &self,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<(&'static str, Duration)>> {
        const MAX_PASSES: u32 = wgpu::QUERY_SET_MAX_QUERIES / 2;
        let (timestamps, profile) =
            (Timestamps::new(self, MAX_PASSES)?, || crate::sync::lock(&self.shared.profile));
        *profile() =
            Some(super::profile::Profile { queries: timestamps.queries.clone(), passes: Vec::new() });
        let outcome = work();
        let passes = profile().take().map(|profile| profile.passes).unwrap_or_default();
        outcome.and(crate::error::check_limit(
            "the number of passes in a profile",
            passes.len() as u64,
            MAX_PASSES.into(),
        ))?;
        let times = timestamps.read(self, passes.len() as u32)?;
        Ok(passes.into_iter().zip(times).collect())
    }
}
