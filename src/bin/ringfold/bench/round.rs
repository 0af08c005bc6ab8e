//! Timing the growth of a whole tree, and each kernel's part in that.

use std::{collections::BTreeMap, time::Instant};

use clap::{Args, value_parser};
use ringfold::{
    Gpu, Result, Timer,
    grow::{Alone, GrowOptions, Grower},
    internals,
    oracle::{count_wrong, scene::Layout, workload},
};
use serde_json::json;

use super::{
    report::{Report, Row, count_or_none},
    sweep::Repeats,
    timing::Timing,
    tree::Data,
};
use crate::{
    device::{Device, Tuned},
    info::adapter_line,
};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    data: Data,
    /// The depth of the tree.
    #[arg(long, default_value_t = 6, value_parser = value_parser!(u32).range(1..=20))]
    depth: u32,
    #[command(flatten)]
    device: Device,
    #[command(flatten)]
    repeats: Repeats,
}

impl Options {
    pub fn run(&self) -> Result<()> {
        let mut report = Report::open(&self.repeats.output)?;
        self.device.for_each(|gpu, tuned| self.measure(gpu, tuned, &mut report))?;
        report.finish()
    }

    fn measure(&self, gpu: &Gpu, tuned: &Tuned, report: &mut Report) -> Result<()> {
        self.data.check(gpu)?;
        let scene = workload::scene(self.data.rows, self.data.features);
        let (matrix, pairs) = (scene.upload(gpu, Layout::Dense, 8)?, gpu.upload(&scene.gradients())?);
        let mut grower = Grower::new(&Alone, &matrix, GrowOptions::default().max_depth(self.depth))?;
        let mut margins = gpu.zeros(scene.rows)?;
        grower.grow(&pairs, &mut margins)?;
        let wrong = count_wrong(&margins.to_vec()?, &workload::margins_after_round(&scene, self.depth));

        let mut grow = || grower.grow(&pairs, &mut margins).map(drop);
        (0..self.repeats.warmup).try_for_each(|_| grow())?;
        let has_timestamps = Timer::new(gpu)?.uses_timestamps();
        // By kernel: its passes in a round, and its time in each round.
        let (mut rounds, mut kernels) = (Vec::new(), BTreeMap::<_, (usize, Vec<f64>)>::new());
        for round in 0..self.repeats.iters() as usize {
            let mut timed = || {
                let started = Instant::now();
                grow().map(|()| rounds.push(started.elapsed().as_secs_f64()))
            };
            let passes = if has_timestamps {
                internals::time_passes(gpu, timed)?
            } else {
                timed().map(|()| Vec::new())?
            };
            for (kernel, time) in passes {
                let (passes, times) = kernels.entry(kernel).or_default();
                *passes += usize::from(round == 0);
                times.resize(round + 1, 0.0);
                times[round] += time.as_secs_f64();
            }
        }

        report.note(adapter_line(gpu))?;
        let parts = if has_timestamps {
            "kernels from timestamp queries"
        } else {
            "no kernels, for want of timestamps"
        };
        report.note(format!("the round from the host clock, and {parts}{tuned}"))?;
        report.columns(&format!(
            "{:<20} {:>6} {:>11} {:>9} {:>6}",
            "kernel", "passes", "time (us)", "of round", "#wrong"
        ))?;
        let whole = Timing::of(&rounds);
        let mut rows: Vec<_> =
            kernels.iter().map(|(&kernel, (passes, times))| (kernel, *passes, Timing::of(times))).collect();
        rows.sort_by(|a, b| b.2.median.total_cmp(&a.2.median));
        rows.insert(0, ("round", rows.iter().map(|row| row.1).sum(), whole));
        for (kernel, passes, timing) in rows {
            let (is_whole, share) = (kernel == "round", timing.median / whole.median);
            let json = json!({
                "kernel": if is_whole { kernel.into() } else { format!("round/{kernel}") },
                "timer": if is_whole { "host clock" } else { "timestamp queries" },
                "count": scene.rows, "features": self.data.features, "depth": self.depth, "passes": passes,
                "share_of_round": share, "tune": tuned.json(),
            });
            let wrong = is_whole.then_some(wrong);
            let text = format!(
                "  {kernel:<20} {passes:>6} {:>11.1} {:>8.1}% {:>6}",
                timing.median * 1e6,
                share * 100.0,
                count_or_none(wrong)
            );
            report.add(Row { gpu: Some(gpu), timing, wrong, json, text })?;
        }
        Ok(())
    }
}
