//! Timing work on the device again and again.

use std::time::{Duration, Instant};

use ringfold::{Gpu, Result, Timer, wgpu};

use super::{report::Report, sweep::Repeats, timing::Timing};
use crate::info::adapter_line;

/// Sampling that goes by the noise lasts at least this long, so that it outlasts a short disturbance.
const LEAST_TIME: Duration = Duration::from_secs(1);
const LEAST_SAMPLES: usize = 10;
/// Even when the time is up. Fewer give no interval of 95%.
const FEWEST_SAMPLES: usize = 6;
const MAX_SAMPLES: usize = 1_000_000;

#[derive(Clone, Copy)]
pub enum Until {
    Count(u32),
    /// The median's noise is at most this share, or the time is up.
    Quiet(f64, Duration),
}

pub struct Sampler<'a> {
    pub gpu: &'a Gpu,
    pub timer: Timer,
    pub warmup: u32,
    pub until: Until,
}

impl<'a> Sampler<'a> {
    pub fn new(gpu: &'a Gpu, repeats: &Repeats) -> Result<Self> {
        Ok(Self {
            gpu,
            timer: Timer::new(gpu)?,
            warmup: repeats.warmup,
            until: Until::Count(repeats.iters()),
        })
    }

    pub fn clock(&self) -> &'static str {
        if self.timer.uses_timestamps() { "timestamp queries" } else { "host clock" }
    }

    /// `more` ends the line that names the clock.
    pub fn print_heading(&self, report: &Report, more: impl std::fmt::Display, columns: &str) -> Result<()> {
        report.note(adapter_line(self.gpu))?;
        report.note(format!("times from {}{more}", self.clock()))?;
        report.columns(columns)
    }

    /// Times what `record` records. `reset` runs before each sample, and is not timed.
    pub fn time<W>(
        &mut self,
        work: &mut W,
        reset: impl Fn(&mut W) -> Result<()>,
        record: impl Fn(&mut W, &mut wgpu::CommandEncoder) -> Result<()>,
    ) -> Result<Timing> {
        let sample = |this: &mut Self| {
            reset(work)?;
            this.timer.time(|encoder| record(work, encoder)).map(|time| time.as_secs_f64())
        };
        self.collect(sample, |samples| Timing::of(samples).noise()).map(|samples| Timing::of(&samples))
    }

    /// Takes samples until there are enough. `noise` is the standard error of what they come to, as a share of that.
    pub fn collect<T>(
        &mut self,
        mut sample: impl FnMut(&mut Self) -> Result<T>,
        noise: impl Fn(&[T]) -> f64,
    ) -> Result<Vec<T>> {
        (0..self.warmup).try_for_each(|_| sample(self).map(drop))?;
        let (mut samples, started, mut next_look) = (Vec::new(), Instant::now(), LEAST_SAMPLES);
        loop {
            samples.push(sample(self)?);
            let (count, elapsed) = (samples.len(), started.elapsed());
            let is_enough = match self.until {
                Until::Count(wanted) => count >= wanted as usize,
                Until::Quiet(_, longest) if elapsed >= longest || count == MAX_SAMPLES => {
                    count >= FEWEST_SAMPLES
                }
                Until::Quiet(wanted, _) if elapsed >= LEAST_TIME && count >= next_look => {
                    // Each look sorts the samples.
                    next_look = count + count / 8;
                    noise(&samples) <= wanted
                }
                Until::Quiet(..) => false,
            };
            if is_enough {
                return Ok(samples);
            }
        }
    }

    /// The time in seconds to copy `bytes` from one buffer to another.
    pub fn copy(&mut self, bytes: usize) -> Result<f64> {
        let values = vec![1u32; bytes.div_ceil(4)];
        let (from, to) = (self.gpu.upload(&values)?, self.gpu.upload(&values)?);
        let until = self.until;
        if let Until::Quiet(..) = until {
            self.until = Until::Count(20);
        }
        let timing = self.time(
            &mut (),
            |()| Ok(()),
            |(), encoder| {
                encoder.copy_buffer_to_buffer(from.raw(), 0, to.raw(), 0, from.raw().size());
                Ok(())
            },
        );
        self.until = until;
        Ok(timing?.median)
    }
}
