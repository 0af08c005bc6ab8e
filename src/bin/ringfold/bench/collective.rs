//! Timing a collective.

use std::{sync::Mutex, time::Instant};

use clap::{Args, ValueEnum, value_parser};
use ringfold::{
    Algorithm, Communicator, Error, Gpu, Job, ReduceOp, Result,
    oracle::{
        loaded::Rank,
        trial::{Collective, Trial},
    },
};
use serde_json::json;

use super::{
    launch::{self, Ranks, Transport},
    plot::Plot,
    report::{Report, Row, count_or_none},
    room,
    sweep::{Sweep, parse_size},
    timing::Timing,
};
use crate::{
    device::{Device, Tuned},
    info::adapter_line,
};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Memory {
    #[value(alias = "gpu")]
    Device,
    #[value(alias = "cpu")]
    Host,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Fold {
    Wgsl,
    Host,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Order {
    /// As ringfold chooses in a program.
    Auto,
    Ring,
    Ordered,
    Halving,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    ranks: Ranks,
    /// Bind each rank to a core, as mpirun does. With device memory that can starve a software driver.
    #[arg(long)]
    bind: bool,
    /// Where the data is.
    #[arg(long, value_enum, ignore_case = true, default_value = "device")]
    memory: Memory,
    /// What folds device buffers.
    #[arg(long, value_enum, ignore_case = true, default_value = "wgsl")]
    fold: Fold,
    /// How long messages are reduced.
    #[arg(long, value_enum, ignore_case = true, default_value = "auto")]
    algorithm: Order,
    /// The segment size, in place of the tuned one.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    segment: Option<usize>,
    /// The short-message threshold, in place of the tuned one.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    short: Option<usize>,
    /// The root of a reduce, a broadcast, a gather or a scatter, or "all" for each in turn.
    #[arg(short, long, default_value = "0", value_parser = parse_root)]
    root: Root,
    /// How many calls are checked at each point. With 0, none is.
    #[arg(short, long, value_name = "COUNT", default_value_t = 1)]
    check: u32,
    /// Calls in a row that make up one sample.
    #[arg(short = 'm', long = "agg_iters", value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    calls: u32,
    /// 1 starts each sample after a barrier, and 0 straight after the one before.
    #[arg(short = 'z', long, value_name = "0|1", default_value_t = 1, value_parser = value_parser!(u8).range(..=1))]
    blocking: u8,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    sweep: Sweep,
}

#[derive(Clone, Copy)]
enum Root {
    Rank(usize),
    All,
}

fn parse_root(text: &str) -> Result<Root, &'static str> {
    match text.trim() {
        text if text.eq_ignore_ascii_case("all") => Ok(Root::All),
        text => text.parse().map(Root::Rank).map_err(|_| "expected a rank, or \"all\""),
    }
}

#[derive(Clone, Copy)]
struct Figures {
    timing: Timing,
    algbw: f64,
    busbw: f64,
    wrong: Option<usize>,
}

/// What rank 0 makes of the results.
struct Results {
    report: Report,
    plot: Plot,
    title: String,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map_or("launcher".into(), |value| value.get_name().to_owned())
}

/// How many ranks' parts make up the size that is reported.
fn parts(collective: Collective, ranks: usize) -> usize {
    use Collective::*;
    if matches!(collective, ReduceScatter | AllGather | AllGatherV | Gather | Scatter | AllToAll) {
        ranks
    } else {
        1
    }
}

impl Options {
    pub fn run(&self, collective: Collective) -> Result<()> {
        // Bad flags fail once, before any rank starts.
        self.sweep.sizes().and(self.sweep.pairs(collective.reduces()))?;
        let job = self.segment.into_iter().fold(Job::new(), Job::segment_bytes);
        let job = self.short.into_iter().fold(job, Job::short_bytes);
        let tunings = self.device.combinations()?;
        // They are judged once the job is over, so that a slow result is no failure of the job.
        let finished = Mutex::new(None);
        self.ranks.run(&job, |comm, transport| {
            let report = (comm.rank() == 0).then(|| Report::open(&self.sweep.repeats.output)).transpose()?;
            let mut results =
                report.map(|report| Results { report, plot: Plot::default(), title: String::new() });
            for tuned in &tunings {
                self.rank_main(comm, collective, transport, tuned, results.as_mut())?;
            }
            if results.is_some() {
                *finished.lock().map_err(|_| Error::other("a rank panicked"))? = results;
            }
            Ok(())
        })?;
        let Ok(Some(Results { report, plot, title })) = finished.into_inner() else { return Ok(()) };
        self.sweep.plot.iter().try_for_each(|path| plot.write(path, &format!("{title}: bus bandwidth")))?;
        report.finish()
    }

    fn rank_main(
        &self,
        comm: &Communicator,
        collective: Collective,
        transport: Transport,
        tuned: &Tuned,
        mut results: Option<&mut Results>,
    ) -> Result<()> {
        let gpu = (self.memory == Memory::Device).then(|| tuned.open(comm.local_rank())).transpose()?;
        if self.bind {
            launch::bind(comm.local_rank())?;
        }
        let chosen = match self.algorithm {
            Order::Ring => comm.with_algorithm(Algorithm::Ring),
            Order::Ordered => comm.with_algorithm(Algorithm::Ordered),
            Order::Halving => comm.with_algorithm(Algorithm::Halving),
            Order::Auto => comm.clone(),
        };
        let rank = Rank { comm: &chosen.fold_on_host(self.fold == Fold::Host), gpu: gpu.as_ref() };
        let (ranks, fold) = (comm.size(), name(if gpu.is_some() { self.fold } else { Fold::Host }));
        let (transport, memory) = (name(transport), name(self.memory));
        if let Some(Results { report, title, .. }) = &mut results {
            *title = format!("{collective}, {ranks} ranks on {transport}, {memory} memory, {fold} fold");
            print_heading(report, &format!("{title}{tuned}"), gpu.as_ref())?;
        }
        let roots = match self.root {
            Root::Rank(root) => root..=root,
            Root::All => 0..=if collective.has_root() { ranks - 1 } else { 0 },
        };
        let pairs = self.sweep.pairs(collective.reduces())?;
        for ((element, op), root) in
            pairs.into_iter().flat_map(|pair| roots.clone().map(move |root| (pair, root)))
        {
            for size in self.sweep.sizes()? {
                let count = size / element.size() / parts(collective, ranks);
                let bytes = count * element.size() * parts(collective, ranks);
                let trial = Trial { root, ..Trial::new(collective, element, op, count) };
                let main = self.measure(rank, trial, bytes)?;
                let into = Trial { collective: Collective::AllReduceInto, ..trial };
                let into = (collective == Collective::AllReduce)
                    .then(|| self.measure(rank, into, bytes))
                    .transpose()?;
                let Some(Results { report, plot, .. }) = &mut results else { continue };

                let op = if collective.reduces() { op.to_string() } else { "none".into() };
                let root = if collective.has_root() { root as i64 } else { -1 };
                let of_root =
                    if roots.start() < roots.end() { format!(", root {root}") } else { String::new() };
                plot.add(format!("{element} {op}{of_root}{tuned}"), bytes, main.busbw);
                let json = json!({
                    "collective": collective.to_string(), "ranks": ranks, "transport": transport, "memory": memory,
                    "fold": fold, "algorithm": name(self.algorithm), "bytes": bytes, "count": count,
                    "type": element.to_string(), "op": op, "root": root, "algbw": main.algbw, "busbw": main.busbw,
                    "in_place": collective.is_in_place(), "tune": tuned.json(),
                    "out_of_place_time_us": into.map(|figures| figures.timing.median * 1e6),
                });
                let [apart, in_place] =
                    if collective.is_in_place() { [into, Some(main)] } else { [Some(main), None] }
                        .map(columns);
                let text =
                    format!("{bytes:>12} {count:>12} {element:>6} {op:>11} {root:>5} {apart} {in_place}");
                let wrong =
                    main.wrong.map(|wrong| wrong + into.and_then(|figures| figures.wrong).unwrap_or(0));
                report.add(Row { gpu: gpu.as_ref(), timing: main.timing, wrong, json, text })?;
            }
        }
        Ok(())
    }

    fn measure(&self, rank: Rank<'_>, trial: Trial, bytes: usize) -> Result<Figures> {
        let Rank { comm, gpu } = rank;
        let repeats = &self.sweep.repeats;
        gpu.map_or(Ok(()), |gpu| room::check_buffer(gpu, bytes))?;
        // The last rank of a machine counts all of them, before any allocates.
        let arrays = if trial.collective.is_in_place() { 1 } else { 2 };
        let held = bytes.saturating_mul(arrays * (comm.local_rank() + 1));
        room::check_memory(gpu, held, held)?;
        comm.barrier()?;
        let mut loaded = trial.load(rank)?;
        let mut sample = |_| {
            if self.blocking == 1 {
                comm.barrier()?;
            }
            let started = Instant::now();
            (0..self.calls).try_for_each(|_| loaded.run(rank))?;
            Ok(started.elapsed().as_secs_f64() / f64::from(self.calls))
        };
        (0..repeats.warmup).try_for_each(|index| sample(index).map(drop))?;
        let mut times = (0..repeats.iters()).map(sample).collect::<Result<Vec<_>>>()?;
        comm.all_reduce(&mut times, ReduceOp::Max)?;
        // Calls in place have overwritten their input, so a check takes a call of its own.
        drop(loaded);
        let mut wrong = [(0..self.check).map(|_| trial.wrong(rank)).sum::<Result<usize>>()? as u64];
        comm.all_reduce(&mut wrong, ReduceOp::Sum)?;

        let (timing, ranks) = (Timing::of(&times), comm.size() as f64);
        let share = match trial.collective {
            Collective::AllReduce | Collective::AllReduceInto => 2.0 * (ranks - 1.0) / ranks,
            Collective::Reduce | Collective::Broadcast | Collective::SendRecv => 1.0,
            _ => (ranks - 1.0) / ranks,
        };
        let algbw = bytes as f64 / timing.median / 1e9;
        Ok(Figures {
            timing,
            algbw,
            busbw: algbw * share,
            wrong: (self.check > 0).then_some(wrong[0] as usize),
        })
    }
}

fn print_heading(report: &Report, title: &str, gpu: Option<&Gpu>) -> Result<()> {
    report.note(title)?;
    gpu.map_or(Ok(()), |gpu| report.note(adapter_line(gpu)))?;
    let names = format!("{:>10} {:>7} {:>7} {:>6}", "time", "algbw", "busbw", "#wrong");
    let units = format!("{:>10} {:>7} {:>7} {:>6}", "(us)", "(GB/s)", "(GB/s)", "");
    report.note(format!("{:49}{:^33} {:^33}", "", "out-of-place", "in-place"))?;
    report.columns(&format!(
        "{:>10} {:>12} {:>6} {:>11} {:>5} {names} {names}",
        "size", "count", "type", "redop", "root"
    ))?;
    report.note(format!("{:>10} {:>12} {:24} {units} {units}", "(B)", "(elements)", ""))
}

fn columns(figures: Option<Figures>) -> String {
    match figures {
        Some(Figures { timing, algbw, busbw, wrong }) => {
            format!("{:>10.1} {algbw:>7.2} {busbw:>7.2} {:>6}", timing.median * 1e6, count_or_none(wrong))
        }
        None => format!("{0:>10} {0:>7} {0:>7} {0:>6}", "N/A"),
    }
}
