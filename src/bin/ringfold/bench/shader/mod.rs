//! Timing a user's compute shader.

mod contents;
mod inputs;
mod layout;
mod loaded;
mod loop_limit;
mod number;
mod outputs;
mod plan;
mod reflection;

use std::{path::PathBuf, time::Duration};

use clap::Args;
use ringfold::{Gpu, Result, Timer, internals, wgpu::Features};
use serde_json::json;

use self::{
    inputs::{Combination, Inputs},
    loaded::Loaded,
    outputs::Outputs,
    plan::{Plan, Planner},
    reflection::Shader,
};
use super::{
    files,
    plot::Plot,
    report::{Report, Row, count_or_none, parse_percent},
    sampler::{Sampler, Until},
    sweep::Repeats,
};

const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// A result that seems slower than its baseline is measured up to this many times, and the best counts.
const ATTEMPTS: usize = 3;

/// The largest copy that a shader's rate is set against.
const MAX_COPY_BYTES: usize = 128 << 20;

#[derive(Args)]
pub struct Options {
    /// The WGSL file.
    #[arg(value_name = "FILE.wgsl")]
    file: PathBuf,
    /// The entry point, if there are several.
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    #[command(flatten)]
    inputs: Inputs,
    /// Put the first contents back into the buffers that the shader writes, before each run.
    #[arg(long)]
    restore: bool,
    #[command(flatten)]
    outputs: Outputs,
    /// Stop sampling once the median's standard error is this share of it.
    #[arg(long, value_name = "PERCENT", default_value = "0.5%", value_parser = parse_percent)]
    noise: f64,
    /// Stop sampling after this long, however noisy.
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    max_time: Duration,
    /// Give up on a run that takes this long.
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = parse_seconds)]
    timeout: Duration,
    /// Use the host's clock even where timestamps work.
    #[arg(long)]
    host_clock: bool,
    /// Draw the rate against the size.
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    repeats: Repeats,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches(['s', 'S']).trim().parse().ok();
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0")
}

/// The shader that is timed, and those that are run beside it.
struct Shaders {
    timed: Shader,
    reference: Option<Shader>,
    /// See [`loop_limit`].
    counting: Vec<Shader>,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let text = files::read_text(&self.file, MAX_SOURCE_BYTES)?;
        let reference = self
            .outputs
            .same_as
            .as_deref()
            .map(|path| files::read_text(path, MAX_SOURCE_BYTES))
            .transpose()?;
        let both = [&text, reference.as_deref().unwrap_or("")].concat();
        internals::with_stack_for(&both, || self.run_on(text, reference))
    }

    fn run_on(&self, text: String, reference: Option<String>) -> Result<()> {
        let (combinations, mut report) = (self.inputs.combinations()?, Report::open(&self.repeats.output)?);
        if combinations.len() > 1 && !self.outputs.save.is_empty() {
            bail!("--save keeps one run, and the flags give {}", combinations.len());
        }
        let timed = Shader::new(&self.file, text, self.entry.as_deref())?;
        // A reference with several entry points is run at the one of the same name.
        let reference = self.outputs.same_as.as_deref().zip(reference).map(|(path, text)| {
            Shader::new(path, text.clone(), Some(&timed.entry)).or_else(|_| Shader::new(path, text, None))
        });
        let features = Features::SHADER_F16
            | Features::SHADER_I16
            | Features::SHADER_FLOAT32_ATOMIC
            | Features::SHADER_INT64_ATOMIC_MIN_MAX
            | Features::SUBGROUP_BARRIER;
        let gpu = internals::with_optional_features(Gpu::builder().timeout(self.timeout), features).open()?;
        let mut shaders = Shaders { reference: reference.transpose()?, timed, counting: Vec::new() };
        if loop_limit::driver_has_one(&gpu)? {
            for shader in [&shaders.timed].into_iter().chain(&shaders.reference) {
                shaders.counting.extend(loop_limit::counting_copy(shader)?);
            }
        }
        let planner = Planner::new(&gpu, &self.inputs, &shaders.timed)?;

        let timer = if self.host_clock { Timer::with_host_clock(&gpu) } else { Timer::new(&gpu)? };
        let until = self.repeats.iters.map_or(Until::Quiet(self.noise, self.max_time), Until::Count);
        let (mut sampler, mut plot) =
            (Sampler { gpu: &gpu, timer, warmup: self.repeats.warmup, until }, Plot::default());
        let title = format!("{} in {}", shaders.timed.entry, shaders.timed.name);
        for (index, combination) in combinations.iter().enumerate() {
            let mut plan = planner.plan(combination)?;
            if self.restore {
                plan.label.add_value("restore", true.into())?;
            }
            if index == 0 && self.inputs.grid.is_none() && plan.workgroup[1..] != [1, 1] {
                let sides = plan.workgroup;
                eprintln!(
                    "ringfold: warning: the workgroup is {sides:?}, and --threads dispatches along x alone; give --grid"
                );
            }
            let (loaded, first_run, wrong) = self.first_run(&planner, &shaders, &plan, combination)?;
            if index == 0 {
                report.note(&title)?;
                let columns = format!(
                    "{:<28} {:>10} {:>11} {:>9} {:>8} {:>12} {:>7} {:>6}",
                    "settings",
                    "threads",
                    "time (us)",
                    "GB/s",
                    "of copy",
                    "compile (ms)",
                    "samples",
                    "#wrong"
                );
                sampler.print_heading(&report, "", &columns)?;
            }
            let mut row = measure(&mut sampler, &plan, &loaded, first_run, wrong)?;
            for _ in 1..ATTEMPTS {
                if report.compare(&row).is_some_and(|(_, change)| change.is_slower) {
                    let again = measure(&mut sampler, &plan, &loaded, first_run, wrong)?;
                    row = std::cmp::min_by(row, again, |a, b| a.timing.median.total_cmp(&b.timing.median));
                }
            }
            let bytes = moved_bytes(&plan);
            plot.add(
                format!("{} {}", shaders.timed.name, plan.label.text()),
                bytes,
                bytes as f64 / row.timing.median / 1e9,
            );
            report.add(row)?;
        }
        self.plot.iter().try_for_each(|path| {
            plot.write(path, &format!("{}: bytes read and written a second", shaders.timed.entry))
        })?;
        report.finish()
    }

    /// Loads the shader, runs it once, and checks that run.
    fn first_run<'a>(
        &self,
        planner: &Planner<'a>,
        shaders: &'a Shaders,
        plan: &Plan<'_>,
        combination: &Combination,
    ) -> Result<(Loaded, Duration, Option<usize>)> {
        let loaded = Loaded::new(planner.gpu, plan, self.restore)?;
        for counting in &shaders.counting {
            let counted =
                Loaded::new(planner.gpu, &planner.plan_beside(counting, combination, plan)?, false)?;
            counted.run()?;
            loop_limit::check(counting, &counted.buffers[counted.buffers.len() - 1].to_vec()?)?;
        }
        let first_run = loaded.run()?;
        let reference = shaders
            .reference
            .as_ref()
            .map(|shader| planner.plan_beside(shader, combination, plan))
            .transpose()?;
        let wrong = self.outputs.check(planner.gpu, plan, &loaded, reference.as_ref())?;
        Ok((loaded, first_run, wrong))
    }
}

/// Each storage buffer counts once if the shader reads it, and once if it writes it.
fn moved_bytes(plan: &Plan<'_>) -> usize {
    let storage = plan.buffers.iter().map(|(extent, _)| extent).filter(|extent| !extent.binding.is_uniform);
    storage
        .map(|extent| {
            extent.bytes() * (usize::from(extent.binding.is_read) + usize::from(extent.binding.is_written))
        })
        .sum()
}

fn measure<'a>(
    sampler: &mut Sampler<'a>,
    plan: &Plan<'_>,
    loaded: &Loaded,
    first_run: Duration,
    wrong: Option<usize>,
) -> Result<Row<'a>> {
    let timing = loaded.unless_stuck(sampler.time(
        &mut (),
        |()| loaded.restore(),
        |(), encoder| {
            loaded.record(encoder);
            Ok(())
        },
    ))?;
    // Some drivers compile only at the first dispatch.
    let compile = loaded.compile_time.as_secs_f64() + (first_run.as_secs_f64() - timing.median).max(0.0);
    let bytes = moved_bytes(plan);
    let copied = (bytes / 2).clamp(4, MAX_COPY_BYTES);
    let (rate, copy_rate) = (bytes as f64 / timing.median, 2.0 * copied as f64 / sampler.copy(copied)?);
    let Plan { shader, label, threads, grid, .. } = plan;
    let json = json!({
        "kernel": "shader", "shader": shader.name, "entry": shader.entry, "threads": threads, "grid": grid, "set": label.0,
        "timer": sampler.clock(), "bytes": bytes, "moved_gbs": rate / 1e9, "share_of_copy": rate / copy_rate,
        "compile_us": compile * 1e6,
    });
    let text = format!(
        "  {:<28} {threads:>10} {:>11.1} {:>9.2} {:>7.0}% {:>12.1} {:>7} {:>6}",
        if label.0.is_empty() { "-".into() } else { label.text() },
        timing.median * 1e6,
        rate / 1e9,
        100.0 * rate / copy_rate,
        compile * 1e3,
        timing.samples,
        count_or_none(wrong)
    );
    Ok(Row { gpu: Some(sampler.gpu), timing, wrong, json, text })
}
