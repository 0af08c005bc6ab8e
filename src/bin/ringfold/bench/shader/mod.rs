//! Timing a user's compute shader.

mod binding;
mod contents;
mod data_file;
mod deadline;
mod difference;
mod dispatches;
mod features;
mod inputs;
mod layout;
mod loaded;
mod loop_limit;
mod measure;
mod number;
mod outputs;
mod plan;
mod probes;
mod reference;
mod reflection;
mod resource;
mod source;
mod steering;

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use clap::Args;
use naga::BuiltIn;
use ringfold::{Gpu, Result, Timer, internals};

use self::{
    contents::Fill,
    dispatches::Dispatch,
    inputs::{Combination, Inputs},
    loaded::{Loaded, Loader},
    measure::Subject,
    outputs::{Outputs, has_changed_nothing},
    plan::{Plan, Planner, Program},
    reference::Reference,
    reflection::list,
    source::Source,
};
use super::{
    files,
    plot::{self, Plot},
    report::{Report, parse_percent},
    sampler::{Sampler, Until},
    sweep::Repeats,
    verdict::Verdict,
};

/// A result that does not pass its baseline is measured up to this many times.
const ATTEMPTS: usize = 3;

#[derive(Args)]
pub struct Options {
    /// The WGSL file, or - for standard input.
    #[arg(value_name = "FILE.wgsl")]
    file: PathBuf,
    #[command(flatten)]
    inputs: Inputs,
    /// Whether buffers that the shader reads and writes get their first contents back before each run, outside the timing.
    #[arg(long, value_name = "BOOL", default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true)]
    #[arg(action = clap::ArgAction::Set, value_parser = clap::builder::BoolishValueParser::new())]
    restore: bool,
    #[command(flatten)]
    outputs: Outputs,
    #[command(flatten)]
    reference: reference::Flags,
    /// Stop sampling once the median's standard error is this share of it.
    #[arg(long, value_name = "PERCENT", default_value = "0.5%", value_parser = parse_percent)]
    noise: f64,
    /// Stop sampling after this long, however noisy.
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = parse_seconds)]
    max_time: Duration,
    /// Give up if compiling and the first run take this long, or a later run does.
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = parse_seconds)]
    timeout: Duration,
    /// Use the host's clock even where timestamps work.
    #[arg(long)]
    host_clock: bool,
    /// Draw the rate against the size.
    #[arg(long, value_name = "FILE.svg", value_parser = plot::parse_path)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    repeats: Repeats,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches(['s', 'S']).trim().parse().ok();
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a number of seconds above 0")
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let reference = self.reference.path(self.repeats.output.shader_baseline())?;
        if [Some(&*self.file), reference] == [Some(Path::new("-")); 2] {
            bail!("only one shader can come from standard input");
        }
        self.check_written_files()?;
        let (source, reference) = (Source::read(&self.file)?, reference.map(Source::read).transpose()?);
        let both = [source.text.as_str(), reference.as_ref().map_or("", |own| &own.text)].concat();
        internals::with_stack_for(&both, || self.run_on(source, reference))
    }

    /// None of them may be one that this run reads, or another that it writes.
    fn check_written_files(&self) -> Result<()> {
        let filled = self.inputs.fill.iter().filter_map(|(_, what)| what.strip_prefix('@'));
        let mut known =
            Vec::from_iter(filled.chain(self.outputs.expect.iter().map(|(_, file)| &**file)).map(Path::new));
        known.extend(
            [Some(&self.file), self.reference.same_as.as_ref(), self.repeats.output.baseline.as_ref()]
                .into_iter()
                .flatten()
                .map(PathBuf::as_path),
        );
        let saved = self.outputs.save.iter().map(|(_, file)| Path::new(file));
        saved.clone().try_for_each(data_file::check_name)?;
        for path in saved.chain(self.plot.as_deref()) {
            if known.iter().any(|other| files::is_same(path, other)) {
                bail!("{} is named twice, and would be overwritten", path.display());
            }
            known.push(path);
        }
        Ok(())
    }

    fn run_on(&self, source: Source, reference: Option<Source>) -> Result<()> {
        let (combinations, mut report) =
            (self.inputs.combinations()?, Report::open_for_shaders(&self.repeats.output)?);
        if combinations.len() > 1 && !self.outputs.save.is_empty() {
            bail!("--save keeps one run, and the flags give {}", combinations.len());
        }
        let program = Program { source, passes: self.inputs.entry.clone() };
        let gpu = internals::with_optional_features(Gpu::builder().timeout(self.timeout), features::wanted())
            .open()?;
        let planner = Planner::new(&gpu, &self.inputs)?;
        let loader = Loader {
            gpu: &gpu,
            timeout: self.timeout,
            restores: self.restore,
            cuts_loops: loop_limit::driver_has_one(&gpu)?,
        };
        let slow = format!("the shaders did not compile within {:?}; raise --timeout", self.timeout);
        let reference = deadline::within(Instant::now().checked_add(self.timeout), slow, || {
            // Later parses then take no longer than this one.
            _ = reflection::Shader::new(program.source.clone(), &[]);
            reference.map(|source| self.reference.program(source, &program))
        });
        let tolerance = self.outputs.tolerance();
        let reference = reference.map(|program| Reference {
            flags: &self.reference,
            program,
            planner: &planner,
            loader: &loader,
            tolerance,
        });

        let timer = if self.host_clock { Timer::with_host_clock(&gpu) } else { Timer::new(&gpu)? };
        let until = self.repeats.iters.map_or(Until::Quiet(self.noise, self.max_time), Until::Count);
        let mut sampler = Sampler { gpu: &gpu, timer, warmup: self.repeats.warmup, until };
        let mut plot = Plot::default();
        let mut first: Option<(String, Vec<Dispatch>)> = None;
        for combination in &combinations {
            let plan = planner.plan(&program, combination, &Fill::Random(None), None)?;
            first.iter().try_for_each(|(_, dispatches)| check_same_work(&plan, combination, dispatches))?;
            let mut timed = loader.run_once(plan)?;
            let mut wrong = self.outputs.check(&timed)?;
            let name = timed.plan.shader.source.name.clone();
            if first.is_none() {
                first_run_warnings(&loader, &mut timed)?;
            }
            let mut other =
                reference.as_ref().map(|own| own.compare(&program, combination, &mut timed)).transpose()?;
            if let Some((_, Some(more))) = other {
                *wrong.get_or_insert(0) += more;
            }
            let dispatches = timed.plan.dispatches.clone();
            if let Some((other, _)) = &mut other {
                let is_given =
                    combination.grid.is_some() || program.passes.iter().any(|pass| pass.grid.is_some());
                probes::drop_idle_workgroups([&mut timed, other], [is_given, self.reference.has_grid()])?;
            }
            if first.is_none() {
                let entries = timed.plan.shader.entry_names();
                report.note(format!("{entries} in {name}"))?;
                sampler.print_heading(&report, "", &measure::columns(other.is_some()))?;
                first = Some((entries, dispatches));
            }
            let subject = Subject {
                timed: &timed,
                reference: other.as_ref().map(|own| &own.0),
                wrong,
                restores: self.restore,
            };
            let (mut row, mut ratio) = subject.measure(&mut sampler)?;
            for _ in 1..ATTEMPTS {
                if report.verdict(&row, ratio).is_some_and(|verdict| verdict != Verdict::Passes) {
                    (row, ratio) = subject.measure(&mut sampler)?;
                }
            }
            let bytes = timed.plan.moved_bytes();
            plot.add(
                format!("{name} {}", timed.plan.label.text()),
                bytes,
                bytes as f64 / row.timing.median / 1e9,
            );
            report.add_with(row, ratio)?;
        }
        if let Some((path, (entries, _))) = self.plot.as_ref().zip(first) {
            plot.write(path, &format!("{entries}: bytes read and written a second"))?;
        }
        report.finish()
    }
}

/// Says what may keep a shader, which has run once, from doing the work that it is meant for.
fn first_run_warnings(loader: &Loader<'_>, timed: &mut Loaded) -> Result<()> {
    let plan = &timed.plan;
    let unset = Vec::from_iter(plan.unset.iter().filter(|path| !path.to_lowercase().contains("pad")));
    let random = plan.random_parameters();
    let mut warnings = Vec::new();
    warnings.extend((!unset.is_empty()).then(|| format!("these were left at 0: {}", list(unset))));
    warnings.extend((!random.is_empty()).then(|| format!("these hold random numbers: {}", list(random))));
    warnings.extend(
        has_changed_nothing(timed)?
            .then(|| format!("{} changes nothing on these inputs", plan.shader.source.name)),
    );
    warnings.extend(probes::reads_past_an_end(loader, timed)?);
    warnings.iter().for_each(|warning| eprintln!("ringfold: warning: {warning}"));
    Ok(())
}

/// On a fixed grid, another workgroup means other threads. That is the same work only for a shader that shares its arrays among however many there are.
fn check_same_work(plan: &Plan, combination: &Combination, first: &[Dispatch]) -> Result<()> {
    let is_sized = combination.threads.is_some() || !combination.sizes.is_empty();
    for ((entry, own), first) in plan.shader.entries.iter().zip(&plan.dispatches).zip(first) {
        let takes = |input| plan.shader.takes(entry, input);
        let adapts = is_sized && (takes(BuiltIn::NumWorkGroups) || !takes(BuiltIn::GlobalInvocationId));
        if combination.grid.is_some() && own.workgroup != first.workgroup && !adapts {
            bail!(
                "on this --grid, workgroups of {} and of {} do different work; in its place, give --threads {}",
                first.workgroup,
                own.workgroup,
                first.threads()
            );
        }
    }
    Ok(())
}
