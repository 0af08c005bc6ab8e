//! Timing work on the device.

use std::time::Instant;

use ringfold::{DeviceBuffer, Gpu, Result, wgpu};

use super::{median, sweep::Repeats};
use crate::{device::Tuned, info::adapter_line, say};

pub struct Timer<'a> {
    gpu: &'a Gpu,
    repeats: &'a Repeats,
    timestamps: Option<(wgpu::QuerySet, DeviceBuffer<u64>)>,
}

impl<'a> Timer<'a> {
    pub fn new(gpu: &'a Gpu, repeats: &'a Repeats) -> Result<Self> {
        // The stamps come from empty passes, which Metal may skip.
        let usable = gpu.device().features().contains(wgpu::Features::TIMESTAMP_QUERY)
            && gpu.device().adapter_info().backend != wgpu::Backend::Metal;
        let timestamps = usable.then(|| {
            let queries = gpu.device().create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2,
            });
            let usage = wgpu::BufferUsages::QUERY_RESOLVE
                | wgpu::BufferUsages::STORAGE
                | wgpu::BufferUsages::COPY_SRC;
            let resolved = gpu.device().create_buffer(&wgpu::BufferDescriptor {
                label: None,
                size: 16,
                usage,
                mapped_at_creation: false,
            });
            gpu.adopt_buffer(resolved).map(|resolved| (queries, resolved))
        });
        Ok(Self { gpu, repeats, timestamps: timestamps.transpose()? })
    }

    pub fn name(&self) -> &'static str {
        if self.timestamps.is_some() { "timestamp queries" } else { "host clock" }
    }

    pub fn print_heading(&self, tuned: &Tuned, columns: &str) -> Result<()> {
        if self.repeats.json {
            return Ok(());
        }
        say(format!("# {}\n# times from {}{tuned}\n#{columns}", adapter_line(self.gpu), self.name()))
    }

    /// The median time in seconds of what `record` records. `reset` runs before each, untimed.
    pub fn time<W>(
        &self,
        work: &mut W,
        reset: impl Fn(&mut W) -> Result<()>,
        record: impl Fn(&mut W, &mut wgpu::CommandEncoder) -> Result<()>,
    ) -> Result<f64> {
        let mut once = |_| {
            reset(work)?;
            self.gpu.synchronize()?;
            self.once(|encoder| record(work, encoder))
        };
        (0..self.repeats.warmup).try_for_each(|index| once(index).map(drop))?;
        (0..self.repeats.iters).map(once).collect::<Result<_>>().map(median)
    }

    fn once(&self, record: impl FnOnce(&mut wgpu::CommandEncoder) -> Result<()>) -> Result<f64> {
        let Some((query_set, resolved)) = &self.timestamps else {
            let started = Instant::now();
            self.gpu.submit(record)?;
            return self.gpu.synchronize().map(|()| started.elapsed().as_secs_f64());
        };
        let stamp = |encoder: &mut wgpu::CommandEncoder, index| {
            let writes = wgpu::ComputePassTimestampWrites {
                query_set,
                beginning_of_pass_write_index: None,
                end_of_pass_write_index: Some(index),
            };
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                label: None,
                timestamp_writes: Some(writes),
            });
        };
        self.gpu.submit(|encoder| {
            stamp(encoder, 0);
            record(encoder)?;
            stamp(encoder, 1);
            encoder.resolve_query_set(query_set, 0..2, resolved.raw(), 0);
            Ok(())
        })?;
        let ticks = resolved.to_vec()?;
        Ok(ticks[1].wrapping_sub(ticks[0]) as f64 * f64::from(self.gpu.queue().get_timestamp_period()) / 1e9)
    }

    /// The time to copy `bytes` from one buffer to another.
    pub fn copy(&self, bytes: usize) -> Result<f64> {
        let values = vec![1u32; bytes.div_ceil(4)];
        let (from, to) = (self.gpu.upload(&values)?, self.gpu.upload(&values)?);
        self.time(
            &mut (),
            |()| Ok(()),
            |(), encoder| {
                encoder.copy_buffer_to_buffer(from.raw(), 0, to.raw(), 0, from.raw().size());
                Ok(())
            },
        )
    }
}
