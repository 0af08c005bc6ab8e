//! Timing the tree kernels, as a share of the adapter's copy bandwidth.

use std::cell::OnceCell;

use clap::{Args, builder::RangedU64ValueParser, value_parser};
use ringfold::{
    Gpu, Result,
    oracle::{
        scene::{Layout, Scene},
        workload::{self, Histograms, Level},
    },
    tree::{BinMatrix, Partitioner},
};
use serde_json::json;

use super::{
    report::{Report, Row},
    room,
    sampler::Sampler,
    sweep::{Repeats, parse_size},
    timing::Timing,
};
use crate::device::{Device, Tuned};

/// The size of the made-up data.
#[derive(Args)]
pub struct Data {
    /// Rows; K and M are powers of 1,024.
    #[arg(long, default_value = "1M", value_parser = parse_size)]
    pub rows: usize,
    /// Features, of 256 bins each.
    #[arg(long, default_value_t = 28, value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    pub features: usize,
}

impl Data {
    pub fn check(&self, gpu: &Gpu) -> Result<()> {
        if !(1..=1 << 29).contains(&self.rows) {
            bail!("--rows is {}, and must be from 1 to 512M", self.rows);
        }
        // A row's bins, and the ids, pairs and answers that go with it.
        let held = self.rows * (self.features + 32);
        room::check_memory(Some(gpu), held, held)
    }
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    data: Data,
    /// The levels to time.
    #[arg(long, value_delimiter = ',', default_value = "0,6,10", value_parser = value_parser!(u32).range(..=20))]
    depth: Vec<u32>,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    repeats: Repeats,
}

/// A tree kernel's table, on one device.
struct Table<'a> {
    data: &'a Data,
    gpu: &'a Gpu,
    tuned: &'a Tuned,
    sampler: Sampler<'a>,
    report: &'a mut Report,
    /// Bytes that a copy reads and writes a second.
    copy_rate: f64,
}

impl<'a> Table<'a> {
    fn new(options: &'a Options, gpu: &'a Gpu, tuned: &'a Tuned, report: &'a mut Report) -> Result<Self> {
        let data = &options.data;
        data.check(gpu)?;
        let mut sampler = Sampler::new(gpu, &options.repeats)?;
        let columns = format!(
            "{:<13} {:>10} {:>5} {:>7} {:>11} {:>9} {:>8} {:>6}",
            "kernel", "rows", "depth", "nodes", "time (us)", "Mrows/s", "of copy", "#wrong"
        );
        sampler.print_heading(report, tuned, &columns)?;
        let copy_rate = 8.0 * data.rows as f64 / sampler.copy(4 * data.rows)?;
        Ok(Self { data, gpu, tuned, sampler, report, copy_rate })
    }

    /// `bytes` is the least that the kernel must read and write.
    fn row(
        &mut self,
        kernel: &str,
        depth: u32,
        nodes: usize,
        bytes: usize,
        timing: Timing,
        wrong: usize,
    ) -> Result<()> {
        let (rows, time) = (self.data.rows, timing.median);
        let (rate, algbw, share) =
            (rows as f64 / time / 1e6, bytes as f64 / time / 1e9, bytes as f64 / time / self.copy_rate);
        let json = json!({
            "kernel": kernel, "timer": self.sampler.clock(), "count": rows, "features": self.data.features, "depth": depth,
            "nodes": nodes, "bytes": bytes, "type": "u8", "op": "none", "algbw": algbw, "busbw": algbw,
            "share_of_copy": share, "device_bytes_created": self.gpu.stats().buffer_bytes, "tune": self.tuned.json(),
        });
        let text = format!(
            "  {kernel:<13} {rows:>10} {depth:>5} {nodes:>7} {:>11.1} {rate:>9.1} {:>7.0}% {wrong:>6}",
            time * 1e6,
            share * 100.0
        );
        self.report.add(Row { gpu: Some(self.gpu), timing, wrong: Some(wrong), json, text })
    }
}

impl Options {
    /// Calls `measure` for each tuning and depth.
    fn run(&self, measure: impl Fn(&mut Table<'_>, &Scene, &BinMatrix, u32) -> Result<()>) -> Result<()> {
        // It is made only once its size has been checked.
        let (scene, mut report) = (OnceCell::new(), Report::open(&self.repeats.output)?);
        self.device.for_each(|gpu, tuned| {
            let mut table = Table::new(self, gpu, tuned, &mut report)?;
            let scene = scene.get_or_init(|| workload::scene(self.data.rows, self.data.features));
            let matrix = scene.upload(gpu, Layout::Dense, 8)?;
            self.depth.iter().try_for_each(|&depth| measure(&mut table, scene, &matrix, depth))
        })?;
        report.finish()
    }

    pub fn partition(&self) -> Result<()> {
        // A row id in, its bin, and the id out.
        let bytes = self.data.rows.saturating_mul(9);
        self.run(|table, scene, matrix, depth| {
            let gpu = table.gpu;
            let mut measure = |level, nodes, stable| {
                let mut work =
                    (level, if stable { Partitioner::stable(matrix) } else { Partitioner::atomic(matrix) });
                let time = table.sampler.time(
                    &mut work,
                    |work| Level::reset(&mut work.0),
                    |(level, partitioner), encoder| level.partition(encoder, partitioner),
                )?;
                table.row(
                    if stable { "stable" } else { "atomic" },
                    depth,
                    nodes,
                    bytes,
                    time,
                    work.0.wrong_rows(stable)?,
                )
            };
            if depth > 0 {
                measure(Level::new(gpu, scene, depth, true)?, 1, false)?;
            }
            [false, true]
                .into_iter()
                .try_for_each(|stable| measure(Level::new(gpu, scene, depth, false)?, 1 << depth, stable))
        })
    }

    pub fn histogram(&self) -> Result<()> {
        // A row id, its gradient pair and its bins.
        let bytes = self.data.rows.saturating_mul(12 + self.data.features);
        self.run(|table, scene, matrix, depth| {
            let gpu = table.gpu;
            let level = Level::new(gpu, scene, depth, false)?;
            let mut work = (Histograms::new(&level, matrix)?, level, Partitioner::atomic(matrix));
            let time = table.sampler.time(
                &mut work,
                |_| Ok(()),
                |(histograms, level, _), encoder| histograms.build(encoder, level),
            )?;
            table.row("histogram", depth, 1 << depth, bytes, time, work.0.wrong_sums(&work.1)?)?;
            let time = table.sampler.time(
                &mut work,
                |work| work.1.reset(),
                |(histograms, level, partitioner), encoder| {
                    histograms.build(encoder, level)?;
                    histograms.search(encoder, level)?;
                    level.partition(encoder, partitioner)
                },
            )?;
            table.row(
                "whole-level",
                depth,
                1 << depth,
                bytes + 9 * self.data.rows,
                time,
                work.1.wrong_rows(false)?,
            )
        })
    }

    pub fn search(&self) -> Result<()> {
        self.run(|table, scene, matrix, depth| {
            let level = Level::new(table.gpu, scene, depth, false)?;
            let mut work = (Histograms::new(&level, matrix)?, level);
            for (kernel, empty) in [("search", false), ("search-empty", true)] {
                table.gpu.submit(|encoder| {
                    if empty { work.0.clear(encoder) } else { work.0.build(encoder, &work.1) }
                })?;
                let time = table.sampler.time(
                    &mut work,
                    |_| Ok(()),
                    |(histograms, level), encoder| histograms.search(encoder, level),
                )?;
                let bytes = if empty { 0 } else { work.0.bytes() };
                table.row(kernel, depth, 1 << depth, bytes, time, work.0.wrong_splits(&work.1)?)?;
            }
            Ok(())
        })
    }
}
