//! Timing a collective.

use std::time::Instant;

use clap::{Args, ValueEnum, builder::RangedU64ValueParser};
use ringfold::{
    Algorithm, Communicator, Gpu, Job, ReduceOp, Result,
    oracle::trial::{Collective, Rank, Trial},
};
use serde_json::json;

use super::{
    launch::{self, Transport},
    median,
    plot::Plot,
    room,
    sweep::{Sweep, parse_size},
    verdict,
};
use crate::{
    device::{Device, Tuned},
    info::adapter_line,
    say,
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
    Ring,
    Ordered,
}

#[derive(Args)]
pub struct Options {
    /// Start this many ranks here. Without it, threads run 2, and tcp and mpi join the environment's job.
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    ranks: Option<usize>,
    /// Bind each rank to a core, as mpirun does. With device memory that can starve a software driver.
    #[arg(long)]
    bind: bool,
    /// What carries the data between ranks.
    #[arg(long, value_enum, ignore_case = true, default_value = "threads")]
    transport: Transport,
    /// Where the data is.
    #[arg(long, value_enum, ignore_case = true, default_value = "device")]
    memory: Memory,
    /// What folds device buffers.
    #[arg(long, value_enum, ignore_case = true, default_value = "wgsl")]
    fold: Fold,
    /// How long messages are reduced.
    #[arg(long, value_enum, ignore_case = true, default_value = "ring")]
    algorithm: Order,
    /// The segment size, in place of the tuned one.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    segment: Option<usize>,
    /// The short-message threshold, in place of the tuned one.
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    short: Option<usize>,
    /// The root of a reduce or a broadcast.
    #[arg(short, long, default_value_t = 0)]
    root: usize,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    sweep: Sweep,
}

#[derive(Clone, Copy)]
struct Figures {
    time_us: f64,
    algbw: f64,
    busbw: f64,
    wrong: usize,
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

/// How many ranks' parts make up the size that is reported.
fn parts(collective: Collective, ranks: usize) -> usize {
    if matches!(collective, Collective::ReduceScatter | Collective::AllGather | Collective::AllGatherV) {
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
        launch::run(&job, self.transport, self.ranks, |comm| {
            let mut plot = Plot::default();
            tunings.iter().try_for_each(|tuned| self.rank_main(comm, collective, tuned, &mut plot))
        })
    }

    fn rank_main(
        &self,
        comm: &Communicator,
        collective: Collective,
        tuned: &Tuned,
        plot: &mut Plot,
    ) -> Result<()> {
        let gpu = (self.memory == Memory::Device).then(|| tuned.open(comm.local_rank())).transpose()?;
        if self.bind {
            launch::bind(comm.local_rank())?;
        }
        let algorithm = if self.algorithm == Order::Ring { Algorithm::Ring } else { Algorithm::Ordered };
        let mut rank = Rank::new(&comm.with_algorithm(algorithm), gpu.as_ref(), self.fold == Fold::Host);
        let (ranks, leads, fold) =
            (comm.size(), comm.rank() == 0, name(if gpu.is_some() { self.fold } else { Fold::Host }));
        let title = format!(
            "{collective}, {ranks} ranks on {}, {} memory, {fold} fold",
            name(self.transport),
            name(self.memory)
        );
        if leads && !self.sweep.repeats.json {
            print_heading(&format!("{title}{tuned}"), gpu.as_ref())?;
        }

        let mut wrong = 0;
        for (element, op) in self.sweep.pairs(collective.reduces())? {
            for size in self.sweep.sizes()? {
                let count = size / element.size() / parts(collective, ranks);
                let bytes = count * element.size() * parts(collective, ranks);
                let trial = Trial { root: self.root, ..Trial::new(collective, element, op, count) };
                let main = self.measure(&mut rank, trial, bytes)?;
                let into = Trial { collective: Collective::AllReduceInto, ..trial };
                let into = (collective == Collective::AllReduce)
                    .then(|| self.measure(&mut rank, into, bytes))
                    .transpose()?;
                let both_wrong = main.wrong + into.map_or(0, |figures| figures.wrong);
                wrong += both_wrong;
                let op = if collective.reduces() { op.to_string() } else { "none".into() };
                let root = if matches!(collective, Collective::Reduce | Collective::Broadcast) {
                    self.root as i64
                } else {
                    -1
                };
                plot.add(format!("{element} {op}{tuned}"), bytes, main.busbw);
                if leads && self.sweep.repeats.json {
                    say(json!({
                        "collective": collective.to_string(), "ranks": ranks, "transport": name(self.transport), "memory": name(self.memory),
                        "fold": fold, "algorithm": name(self.algorithm), "adapter": gpu.as_ref().map(adapter_line),
                        "bytes": bytes, "count": count, "type": element.to_string(), "op": op, "root": root,
                        "time_us": main.time_us, "algbw": main.algbw, "busbw": main.busbw, "wrong": both_wrong,
                        "in_place": collective.is_in_place(), "out_of_place_time_us": into.map(|figures| figures.time_us),
                        "tune": tuned.json(),
                    }))?;
                } else if leads {
                    let [apart, in_place] =
                        if collective.is_in_place() { [into, Some(main)] } else { [Some(main), None] }
                            .map(columns);
                    say(format!(
                        "{bytes:>12} {count:>12} {element:>6} {op:>11} {root:>5} {apart} {in_place}"
                    ))?;
                }
            }
        }
        self.sweep
            .plot
            .iter()
            .filter(|_| leads)
            .try_for_each(|path| plot.write(path, &format!("{title}: bus bandwidth")))?;
        verdict(wrong)
    }

    fn measure(&self, rank: &mut Rank, trial: Trial, bytes: usize) -> Result<Figures> {
        let (repeats, comm) = (&self.sweep.repeats, rank.comm.clone());
        let gpu = rank.device.as_ref().map(|device| &device.0);
        gpu.map_or(Ok(()), |gpu| room::check_buffer(gpu, bytes))?;
        // The last rank of a machine counts all of them, before any allocates.
        let arrays = if trial.collective.is_in_place() { 1 } else { 2 };
        let held = bytes.saturating_mul(arrays * (comm.local_rank() + 1));
        room::check_memory(gpu, held, held)?;
        comm.barrier()?;
        let mut loaded = trial.load(rank)?;
        let mut time = |_| {
            comm.barrier()?;
            let started = Instant::now();
            loaded.run(rank).map(|()| started.elapsed().as_secs_f64())
        };
        (0..repeats.warmup).try_for_each(|index| time(index).map(drop))?;
        let mut times = (0..repeats.iters).map(time).collect::<Result<Vec<_>>>()?;
        comm.all_reduce(&mut times, ReduceOp::Max)?;
        // Calls in place have overwritten their input, so the check takes a call of its own.
        drop(loaded);
        let mut wrong = [trial.wrong(rank)? as u64];
        comm.all_reduce(&mut wrong, ReduceOp::Sum)?;

        let (seconds, ranks) = (median(times), comm.size() as f64);
        let share = match trial.collective {
            Collective::AllReduce | Collective::AllReduceInto => 2.0 * (ranks - 1.0) / ranks,
            Collective::Reduce | Collective::Broadcast => 1.0,
            _ => (ranks - 1.0) / ranks,
        };
        let algbw = bytes as f64 / seconds / 1e9;
        Ok(Figures { time_us: seconds * 1e6, algbw, busbw: algbw * share, wrong: wrong[0] as usize })
    }
}

fn print_heading(title: &str, gpu: Option<&Gpu>) -> Result<()> {
    say(format!("# {title}"))?;
    gpu.map_or(Ok(()), |gpu| say(format!("# {}", adapter_line(gpu))))?;
    let names = format!("{:>10} {:>7} {:>7} {:>6}", "time", "algbw", "busbw", "#wrong");
    let units = format!("{:>10} {:>7} {:>7} {:>6}", "(us)", "(GB/s)", "(GB/s)", "");
    say(format!("#{:50}{:^33} {:^33}", "", "out-of-place", "in-place").trim_end())?;
    say(format!(
        "#{:>11} {:>12} {:>6} {:>11} {:>5} {names} {names}",
        "size", "count", "type", "redop", "root"
    ))?;
    say(format!("#{:>11} {:>12} {:24} {units} {units}", "(B)", "(elements)", "").trim_end())
}

fn columns(figures: Option<Figures>) -> String {
    match figures {
        Some(Figures { time_us, algbw, busbw, wrong }) => {
            format!("{time_us:>10.1} {algbw:>7.2} {busbw:>7.2} {wrong:>6}")
        }
        None => format!("{0:>10} {0:>7} {0:>7} {0:>6}", "N/A"),
    }
}
