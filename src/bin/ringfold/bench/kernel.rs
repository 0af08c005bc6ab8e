//! Timing one kernel, as a share of the adapter's copy bandwidth.

use clap::{Args, builder::RangedU64ValueParser, value_parser};
use ringfold::{
    ArrayView, Error, Gpu, ReduceOp, Result,
    oracle::{
        kernels,
        scene::Layout,
        workload::{self, AtomicPerRow, Histograms, Level},
    },
    tree::Partitioner,
};
use serde_json::json;

use super::{
    plot::Plot,
    room,
    sweep::{Repeats, Sweep, parse_size},
    timer::Timer,
    verdict,
};
use crate::{device::Device, info::adapter_line, say};

fn heading(gpu: &Gpu, timer: &Timer<'_>, repeats: &Repeats, columns: String) -> Result<()> {
    if repeats.json {
        Ok(())
    } else {
        say(format!("# {}\n# times from {}\n#{columns}", adapter_line(gpu), timer.name()))
    }
}

#[derive(Args)]
pub struct FoldOptions {
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    sweep: Sweep,
}

impl FoldOptions {
    pub fn run(&self) -> Result<()> {
        let (sizes, pairs, repeats) = (self.sweep.sizes()?, self.sweep.pairs(true)?, &self.sweep.repeats);
        let gpu = self.device.open()?;
        let timer = Timer::new(&gpu, repeats)?;
        let columns = format!(
            "{:>11} {:>6} {:>11} {:>11} {:>11} {:>9} {:>8} {:>6}",
            "size", "type", "redop", "time (us)", "copy (us)", "GB/s", "of copy", "#wrong"
        );
        heading(&gpu, &timer, repeats, columns)?;
        let (mut plot, mut all_wrong) = (Plot::default(), 0);
        for size in sizes {
            room::check_buffer(&gpu, size)?;
            room::check_memory(Some(&gpu), 2 * size, 4 * size)?;
            let copy = timer.copy(size)?;
            plot.add("device copy".into(), size, 2.0 * size as f64 / copy / 1e9);
            // Local records nothing, so there is nothing to time.
            for &(element, op) in pairs.iter().filter(|pair| pair.1 != ReduceOp::Local) {
                let count = size / element.size();
                let array = || ArrayView::new(&gpu, gpu.upload(&vec![0u8; size])?.raw(), element, &[count]);
                let (mut dst, src) = (array()?, array()?);
                let time = timer.time(
                    &mut dst,
                    |_| Ok(()),
                    |dst, encoder| gpu.record_fold(encoder, dst, &src, op),
                )?;
                let (bytes, wrong) =
                    (count * element.size(), kernels::fold(&gpu, element, op, count, [0, 0])?);
                // A fold reads two arrays and writes one; a copy reads one and writes one.
                let (moved, share) = (3.0 * bytes as f64 / time / 1e9, 1.5 * copy / time);
                plot.add(format!("{element} {op}"), bytes, moved);
                all_wrong += wrong;
                say(if repeats.json {
                    let algbw = bytes as f64 / time / 1e9;
                    json!({
                        "kernel": "fold", "adapter": adapter_line(&gpu), "timer": timer.name(), "bytes": bytes, "count": count,
                        "type": element.to_string(), "op": op.to_string(), "time_us": time * 1e6, "algbw": algbw, "busbw": algbw,
                        "copy_us": copy * 1e6, "moved_gbs": moved, "share_of_copy": share, "wrong": wrong,
                    }).to_string()
                } else {
                    format!(
                        "{bytes:>12} {element:>6} {op:>11} {:>11.1} {:>11.1} {moved:>9.2} {:>7.0}% {wrong:>6}",
                        time * 1e6,
                        copy * 1e6,
                        share * 100.0
                    )
                })?;
            }
        }
        self.sweep
            .plot
            .iter()
            .try_for_each(|path| plot.write(path, "fold: bytes read and written a second"))?;
        verdict(all_wrong)
    }
}

#[derive(Args)]
pub struct TreeOptions {
    /// Rows; K and M are powers of 1,024.
    #[arg(long, default_value = "1M", value_parser = parse_size)]
    rows: usize,
    /// Features, of 256 bins each.
    #[arg(long, default_value_t = 28, value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    features: usize,
    /// The levels to time.
    #[arg(long, value_delimiter = ',', default_value = "0,6,10", value_parser = value_parser!(u32).range(..=20))]
    depth: Vec<u32>,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    repeats: Repeats,
}

/// Prints the rows of a tree kernel's table.
struct Report<'a> {
    options: &'a TreeOptions,
    gpu: &'a Gpu,
    timer: Timer<'a>,
    /// Bytes that a copy reads and writes a second.
    copy_rate: f64,
    wrong: usize,
}

impl<'a> Report<'a> {
    fn new(options: &'a TreeOptions, gpu: &'a Gpu) -> Result<Self> {
        if !(1..=1 << 29).contains(&options.rows) {
            return Err(Error::other(format!("--rows is {}, and must be from 1 to 512M", options.rows)));
        }
        // A row's bins, and the ids, pairs and answers that go with it.
        let held = options.rows * (options.features + 32);
        room::check_memory(Some(gpu), held, held)?;
        let timer = Timer::new(gpu, &options.repeats)?;
        let columns = format!(
            "{:<14} {:>10} {:>5} {:>7} {:>11} {:>9} {:>8} {:>6}",
            " kernel", "rows", "depth", "nodes", "time (us)", "Mrows/s", "of copy", "#wrong"
        );
        heading(gpu, &timer, &options.repeats, columns)?;
        Ok(Self {
            options,
            gpu,
            copy_rate: 8.0 * options.rows as f64 / timer.copy(4 * options.rows)?,
            timer,
            wrong: 0,
        })
    }

    /// `row_bytes` is the least that the kernel must read and write for one row.
    fn row(
        &mut self,
        kernel: &str,
        depth: u32,
        nodes: usize,
        row_bytes: usize,
        time: f64,
        wrong: usize,
    ) -> Result<()> {
        let (rows, bytes) = (self.options.rows, self.options.rows * row_bytes);
        let (rate, algbw, share) =
            (rows as f64 / time / 1e6, bytes as f64 / time / 1e9, bytes as f64 / time / self.copy_rate);
        self.wrong += wrong;
        say(if self.options.repeats.json {
            json!({
                "kernel": kernel, "adapter": adapter_line(self.gpu), "timer": self.timer.name(), "count": rows, "features": self.options.features,
                "depth": depth, "nodes": nodes, "bytes": bytes, "type": "u8", "op": "none", "time_us": time * 1e6, "algbw": algbw, "busbw": algbw,
                "share_of_copy": share, "wrong": wrong, "device_bytes_created": self.gpu.stats().buffer_bytes,
            }).to_string()
        } else {
            format!(
                "  {kernel:<13} {rows:>10} {depth:>5} {nodes:>7} {:>11.1} {rate:>9.1} {:>7.0}% {wrong:>6}",
                time * 1e6,
                share * 100.0
            )
        })
    }
}

impl TreeOptions {
    pub fn partition(&self) -> Result<()> {
        // A row id in, its bin, and the id out.
        const ROW_BYTES: usize = 9;
        let (gpu, scene) = (self.device.open()?, workload::scene(self.rows, self.features));
        let mut report = Report::new(self, &gpu)?;
        let matrix = scene.upload(&gpu, Layout::Dense, 8)?;
        for &depth in &self.depth {
            let mut whole = Level::new(&gpu, &scene, depth, true)?;
            if let Some(baseline) = AtomicPerRow::new(&whole)?.filter(|_| depth == 0) {
                let time = report.timer.time(&mut whole, Level::reset, |level, encoder| {
                    baseline.record(encoder, level);
                    Ok(())
                })?;
                report.row(
                    "atomic-a-row",
                    depth,
                    1,
                    ROW_BYTES,
                    time,
                    whole.wrong_rows(Some(baseline.children()?), false)?,
                )?;
            }
            let mut measure = |level, nodes, stable| {
                let mut work =
                    (level, if stable { Partitioner::stable(&matrix) } else { Partitioner::atomic(&matrix) });
                let time = report.timer.time(
                    &mut work,
                    |work| Level::reset(&mut work.0),
                    |(level, partitioner), encoder| level.partition(encoder, partitioner),
                )?;
                report.row(
                    if stable { "stable" } else { "atomic" },
                    depth,
                    nodes,
                    ROW_BYTES,
                    time,
                    work.0.wrong_rows(None, stable)?,
                )
            };
            if depth > 0 {
                measure(whole, 1, false)?;
            }
            [false, true].into_iter().try_for_each(|stable| {
                measure(Level::new(&gpu, &scene, depth, false)?, 1 << depth, stable)
            })?;
        }
        verdict(report.wrong)
    }

    pub fn histogram(&self) -> Result<()> {
        let (gpu, scene) = (self.device.open()?, workload::scene(self.rows, self.features));
        let mut report = Report::new(self, &gpu)?;
        // A row id, its gradient pair and its bins.
        let (matrix, row_bytes) = (scene.upload(&gpu, Layout::Dense, 8)?, 12 + self.features);
        for &depth in &self.depth {
            let level = Level::new(&gpu, &scene, depth, false)?;
            let mut work = (Histograms::new(&level, &matrix)?, level, Partitioner::atomic(&matrix));
            let time = report.timer.time(
                &mut work,
                |_| Ok(()),
                |(histograms, level, _), encoder| histograms.build(encoder, level),
            )?;
            report.row("histogram", depth, 1 << depth, row_bytes, time, work.0.wrong_sums(&work.1)?)?;
            let time = report.timer.time(
                &mut work,
                |work| work.1.reset(),
                |(histograms, level, partitioner), encoder| {
                    histograms.build(encoder, level)?;
                    histograms.search(encoder, level)?;
                    level.partition(encoder, partitioner)
                },
            )?;
            report.row(
                "whole-level",
                depth,
                1 << depth,
                row_bytes + 9,
                time,
                work.1.wrong_rows(None, false)?,
            )?;
        }
        verdict(report.wrong)
    }
}
