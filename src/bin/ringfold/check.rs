//! `ringfold check`.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};
use ringfold::{
    Algorithm, Communicator, DeviceOp, ElementType, Error, Gpu, Job, ReduceOp, Result, ShardLayout,
    grow::{Alone, GrowOptions, Grower},
    oracle::{
        count_wrong,
        growth::Rules,
        kernels,
        loaded::Rank,
        scene::{Layout, Scene},
        table::{Column, Order, Table},
        training,
        trial::{Collective, Trial},
    },
    tree::{BinMatrix, Cuts},
};
use serde_json::json;

use crate::{
    device::{Device, Tuned},
    info,
    output::say,
};

const RANKS: usize = 3;

/// A way to count what the adapter gets wrong.
struct Check<'a> {
    /// Its row of the table.
    row: String,
    name: String,
    run: Box<dyn Fn() -> Result<usize> + 'a>,
}

fn check<'a>(row: impl ToString, name: impl ToString, run: impl Fn() -> Result<usize> + 'a) -> Check<'a> {
    Check { row: row.to_string(), name: name.to_string(), run: Box::new(run) }
}

fn on_ranks(run: impl Fn(&Communicator) -> Result<usize> + Sync) -> Result<usize> {
    // Small sizes, so that short messages still take several segments.
    let job = Job::new().segment_bytes(8192).short_bytes(1024).timeout(Duration::from_secs(60));
    Ok(job.run_threads(RANKS, run)?.iter().sum())
}

fn collective(gpu: &Gpu, algorithm: Algorithm, trial: Trial) -> Result<usize> {
    on_ranks(|comm| trial.wrong(Rank { comm: &comm.with_algorithm(algorithm), gpu: Some(gpu) }))
}

fn operator(gpu: &Gpu, element: ElementType, op: ReduceOp) -> Result<usize> {
    let long = 30_001 / element.size();
    let trial = |collective, count, wild_floats| Trial {
        root: 1,
        margin: 1,
        wild_floats,
        ..Trial::new(collective, element, op, count)
    };
    let mut trials = Vec::from(Collective::REDUCING.map(|kind| (Algorithm::Ring, trial(kind, long, false))));
    trials.extend([
        (Algorithm::Ring, trial(Collective::AllReduce, 37, true)),
        (Algorithm::Ordered, Trial { margin: 0, ..trial(Collective::AllReduce, long, true) }),
        (Algorithm::Halving, trial(Collective::AllReduce, long, false)),
    ]);
    let folds = [kernels::fold(gpu, element, op, long, [1, 1]), kernels::fold(gpu, element, op, 301, [2, 1])];
    trials.into_iter().map(|(algorithm, trial)| collective(gpu, algorithm, trial)).chain(folds).sum()
}

fn shards(gpu: &Gpu, comm: &Communicator) -> Result<usize> {
    let values: Vec<_> = (0..5003u32).map(|index| index as u8).collect();
    let layout = ShardLayout::new::<u8>(values.len(), RANKS)?;
    let (mut tensor, mut other, mut shard) =
        (gpu.upload(&values)?, gpu.upload(&values[..7])?, gpu.zeros(layout.shard_len())?);
    comm.all_reduce_fused([&mut other, &mut tensor], ReduceOp::Sum)?;
    comm.reduce_scatter_shards([(layout, &tensor, &mut shard)], ReduceOp::Sum)?;
    comm.all_gather_shards([(layout, &shard, &mut tensor)])?;
    let times =
        |factor: usize| values.iter().map(|value| value.wrapping_mul(factor as u8)).collect::<Vec<_>>();
    Ok(count_wrong(&other.to_vec()?, &times(RANKS)[..7])
        + count_wrong(&tensor.to_vec()?, &times(RANKS * RANKS)))
}

fn custom(gpu: &Gpu, comm: &Communicator) -> Result<usize> {
    let op = DeviceOp::wgsl(
        "fn combine(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> { return vec2(a.x + b.x, max(a.y, b.y)); }",
    )?;
    let mut pairs = gpu.upload(&(0..999).map(|index| [index, comm.rank() as u32]).collect::<Vec<_>>())?;
    comm.all_reduce(&mut pairs, op)?;
    Ok(count_wrong(
        &pairs.to_vec()?,
        &(0..999).map(|index| [index * RANKS as u32, RANKS as u32 - 1]).collect::<Vec<_>>(),
    ))
}

fn checks(gpu: &Gpu) -> Vec<Check<'_>> {
    let mut all = Vec::new();
    for &element in ElementType::ALL {
        let row = format!("{element} operators{}", if gpu.is_native(element) { "" } else { " (on words)" });
        for &op in ReduceOp::ALL.iter().filter(|op| op.supports(element)) {
            all.push(check(&row, op, move || operator(gpu, element, op)));
        }
    }
    for kind in Collective::MOVING {
        for (&element, count) in ElementType::ALL.iter().flat_map(|element| [(element, 5), (element, 9001)]) {
            let trial = Trial { root: 2, margin: 1, ..Trial::new(kind, element, ReduceOp::Sum, count) };
            all.push(check(kind, format!("{count} x {element}"), move || {
                collective(gpu, Algorithm::Ring, trial)
            }));
        }
    }
    let sum =
        Trial { margin: 1, ..Trial::new(Collective::AllReduce, ElementType::U8, ReduceOp::Sum, 30_001) };
    let on_host =
        move |comm: &Communicator| sum.wrong(Rank { comm: &comm.fold_on_host(true), gpu: Some(gpu) });
    all.push(check("fold on the host", "", move || on_ranks(on_host)));
    all.push(check("shards and fusion", "", || on_ranks(|comm| shards(gpu, comm))));
    all.push(check("custom operator", "", || on_ranks(|comm| custom(gpu, comm))));

    for (layout, bits) in Layout::ALL.into_iter().flat_map(|layout| [8, 16, 32].map(|bits| (layout, bits))) {
        let widths = if bits == 8 { [90, 1, 0, 100, 40] } else { [900, 1, 0, 1500, 40] };
        let (name, scene) =
            (format!("{layout:?} u{bits}"), move || Scene::new(20_011, &widths, 5, bits.into()));
        for (row, stable) in [("atomic partition", false), ("stable partition", true)] {
            let run = move || {
                kernels::partition(gpu, &scene(), &scene().upload(gpu, layout, bits)?, 13, stable, stable)
            };
            all.push(check(row, &name, run));
        }
        let level = move || {
            let wrong =
                kernels::level(gpu, &scene(), &scene().upload(gpu, layout, bits)?, 7, [0.1, 1.0, 1.0, 1e-6])?;
            first_wrong(["histograms", "split search", "subtraction", "leaves"], wrong)
        };
        all.push(check("histogram, search, leaves", name, level));
    }
    all.extend(training_checks(gpu));
    all
}

fn first_wrong<const N: usize>(stages: [&str; N], counts: [usize; N]) -> Result<usize> {
    match stages.into_iter().zip(counts).find(|&(_, wrong)| wrong > 0) {
        Some((stage, wrong)) => Err(Error::other(format!("{wrong} wrong in the {stage}"))),
        None => Ok(0),
    }
}

fn table_and_cuts() -> Result<(Table, Cuts)> {
    let table = Table { rows: 5003, columns: Column::ALL.to_vec(), seed: 1 };
    let cuts = Cuts::quantiles(
        &Alone,
        table.encode(0..table.rows, Order::RowMajor).floats(),
        200,
        &table.categorical(),
    )?;
    Ok((table, cuts))
}

/// With a hessian of 1 for each row, the root's is the size of the sample.
fn sample(gpu: &Gpu) -> Result<usize> {
    let (table, cuts) = table_and_cuts()?;
    let pairs: Vec<_> = table.pairs().into_iter().map(|pair| [pair[0], 1.0]).collect();
    let grow = |comm: &Communicator| {
        let own = table.rows * comm.rank().pow(2) / comm.size().pow(2)
            ..table.rows * (comm.rank() + 1).pow(2) / comm.size().pow(2);
        let matrix = BinMatrix::from_floats(gpu, &cuts, table.encode(own.clone(), Order::RowMajor).floats())?;
        let mut grower =
            Grower::new(comm, &matrix, GrowOptions::default().subsample(0.3).colsample(0.9, 0.9, 0.7))?;
        grower.grow(&gpu.upload(&pairs[own.clone()])?, &mut gpu.zeros(own.len())?)
    };
    let trees = [Job::new().run_threads(1, grow)?, Job::new().run_threads(RANKS, grow)?].concat();
    let is_likely = (trees[0].nodes[0].hessian / table.rows as f64 - 0.3).abs() < 0.03;
    Ok(usize::from(!is_likely) + trees.iter().filter(|&tree| *tree != trees[0]).count())
}

fn training_checks(gpu: &Gpu) -> Vec<Check<'_>> {
    let constrained = Rules {
        l1: 0.5,
        max_delta_step: 2.0,
        monotone: vec![1, 0, -1, 0, 0, 1, 0, 0, 0],
        ..Rules::default()
    };
    let best_first =
        Rules { best_first: true, max_depth: 0, max_leaves: 40, min_child_rows: 30, ..Rules::default() };
    let mut all = vec![check("sampling on 1 and 3 ranks", "", || sample(gpu))];
    all.extend(training::objectives().map(|objective| {
        check("objectives and metrics", format!("{objective:?}"), move || {
            training::objective(gpu, &objective)
        })
    }));
    all.push(check("gradients of 16 bits", "", || {
        table_and_cuts().and_then(|(table, cuts)| training::narrow(gpu, &table, &cuts))
    }));
    for (order, rules) in Order::ALL.into_iter().zip([Rules::default(), constrained, best_first]) {
        let binning = move || {
            let (table, cuts) = table_and_cuts()?;
            Ok(training::cuts(&table, &cuts, 200)
                + training::binning::<u8>(gpu, &table, &cuts, 3001, order)?
                + training::binning::<u16>(gpu, &table, &cuts, 301, order)?
                + training::binning::<u32>(gpu, &table, &cuts, 301, order)?)
        };
        all.push(check("cuts and binning", format!("{order:?}"), binning));
        let forest = move || {
            let (table, cuts) = table_and_cuts()?;
            first_wrong(
                ["trees", "margins", "predictions"],
                training::forest(gpu, &table, &cuts, order, &rules, 1 << 20)?,
            )
        };
        all.push(check("growth and prediction", format!("{order:?}"), forest));
    }
    all
}

#[derive(Args)]
pub struct Options {
    /// Run only the checks whose names contain all the words of a filter, such as partition or "f16 operators sum".
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// Print one JSON object for each check as it ends, in place of the table.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    device: Device,
}

/// A row's name, its number of checks, and their failures.
type TableRow<'a> = (&'a str, usize, Vec<String>);

impl Options {
    pub fn run(&self) -> Result<()> {
        self.device.for_each(|gpu, tuned| self.run_on(gpu, tuned))
    }

    fn chosen<'a>(&self, gpu: &'a Gpu) -> Result<Vec<Check<'a>>> {
        let mut checks = checks(gpu);
        let has = |check: &Check<'_>, filter: &str| {
            let name = format!("{} {}", check.row, check.name).to_lowercase();
            filter.to_lowercase().split_whitespace().all(|word| name.contains(word))
        };
        if let Some(filter) =
            self.filters.iter().find(|filter| !checks.iter().any(|check| has(check, filter)))
        {
            let rows = BTreeSet::from_iter(checks.iter().map(|check| &*check.row));
            bail!("no check's name has {filter:?}; there are {}", Vec::from_iter(rows).join("; "));
        }
        checks
            .retain(|check| self.filters.is_empty() || self.filters.iter().any(|filter| has(check, filter)));
        Ok(checks)
    }

    fn run_on(&self, gpu: &Gpu, tuned: &Tuned) -> Result<()> {
        let started = Instant::now();
        let checks = self.chosen(gpu)?;
        if !self.json {
            info::describe(gpu, tuned)?;
        }
        let bar = ProgressBar::new(checks.len() as u64)
            .with_style(ProgressStyle::with_template("{bar:40} {pos}/{len} {msg}").map_err(Error::other)?);
        let mut table: Vec<TableRow<'_>> = Vec::new();
        for (number, Check { row, name, run }) in checks.iter().enumerate() {
            bar.set_message(format!("{row} {name}"));
            let index = table.iter().position(|known| known.0 == row).unwrap_or(table.len());
            if index == table.len() {
                table.push((row, 0, Vec::new()));
                // A log has no bar.
                if bar.is_hidden() {
                    eprintln!("[{number}/{}] {row}", checks.len());
                }
            }
            let started = Instant::now();
            let failure = match run() {
                Ok(0) => None,
                Ok(wrong) => Some(format!("{wrong} wrong")),
                Err(error) => Some(error.to_string()),
            };
            if self.json {
                let line = json!({
                    "adapter": info::adapter_line(gpu), "tune": tuned.json(), "check": row, "case": name,
                    "passed": failure.is_none(), "failure": failure, "time_us": started.elapsed().as_micros() as u64,
                });
                bar.suspend(|| say(line))?;
            }
            table[index].1 += 1;
            table[index].2.extend(failure.map(|failure| format!("{name}: {failure}")));
            bar.inc(1);
        }
        bar.finish_and_clear();
        let failed: usize = table.iter().map(|row| row.2.len()).sum();
        if !self.json {
            print_table(&table)?;
            let seconds = started.elapsed().as_secs_f64();
            say(format!("\n{} of {} checks passed in {seconds:.1} s", checks.len() - failed, checks.len()))?;
        }
        if failed > 0 { Err(Error::other(format!("{failed} checks failed on this adapter"))) } else { Ok(()) }
    }
}

fn print_table(table: &[TableRow<'_>]) -> Result<()> {
    say(format!("\n| {:<27} | Cases | Result |\n|{:-<29}|------:|--------|", "Check", ""))?;
    for (row, cases, failures) in table {
        let result = if failures.is_empty() {
            "ok    ".into()
        } else {
            format!("FAILED {}", failures.join("; ").replace('|', "/"))
        };
        say(format!("| {row:<27} | {cases:>5} | {result} |"))?;
    }
    Ok(())
}
