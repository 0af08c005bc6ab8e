//! Trains boosted trees on a table or a case, over any number of ranks, and compares the loss with XGBoost's.

mod case;
mod settings;
mod start;
mod table;

use std::{ops::ControlFlow, path::PathBuf, process::ExitCode};

use case::{Case, shard};
use clap::Parser;
use indicatif::ProgressBar;
use ringfold::{
    Communicator, Error, Gpu, Result,
    boost::{Model, Score, Trainer},
};
use table::Table;

/// Train a booster on the device, from a table of floats or from a case of bins.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    start: start::Start,
    /// Find the cuts from the table's rows, in place of using its own.
    #[arg(long)]
    own_cuts: bool,
    /// The width of the whole numbers that gradients become: 64, or 16 for faster histograms.
    #[arg(long, value_name = "BITS", default_value_t = 64)]
    gradient_bits: u32,
    /// Save the model: as JSON if the name ends in .json, and otherwise as UBJSON.
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    arguments.start.run(arguments.model.as_deref(), |comm, gpu, case| arguments.train(comm, gpu, case))
}

impl Arguments {
    fn train(&self, comm: &Communicator, gpu: &Gpu, case: &Case) -> Result<()> {
        let params = settings::params(case)?.gradient_bits(self.gradient_bits);
        let mut tables = vec![Table::read(case, "")?];
        tables.extend(case.shape("valid_label").map(|_| Table::read(case, "valid_")).transpose()?);
        let sets: Vec<_> =
            tables.iter().map(|table| table.dataset(shard(table.labels.len(), comm))).collect();

        let mut trainer = Trainer::new(&params, &sets[0]);
        for (name, set) in ["training", "validation"].into_iter().zip(&sets) {
            trainer = trainer.validate(name, set);
        }
        match (self.own_cuts, case.shape("bins")) {
            (true, Some(_)) => {
                return Err(Error::other("--own-cuts needs a table of floats, and this file has bins"));
            }
            (true, None) => {}
            (false, _) => trainer = trainer.cuts(&table::cuts(case)?),
        }
        let leads = comm.rank() == 0;
        let bar = if leads { ProgressBar::new(params.rounds.into()) } else { ProgressBar::hidden() };
        let mut scores = Vec::new();
        let mut trees = 0;
        let trainer = trainer.on_round(|round| {
            let all = round.model.forest().trees();
            let before = std::mem::replace(&mut trees, all.len());
            let splits: usize = all.skip(before).map(|(tree, _)| tree.nodes.len() / 2).sum();
            let Score { metric, value, .. } = &round.scores[0];
            let (number, milliseconds) = (round.index + 1, round.time.as_secs_f64() * 1e3);
            if leads {
                bar.suspend(|| {
                    println!(
                        "round {number:>3}  {metric} {value:<12.6} {splits:>4} splits {milliseconds:>8.1} ms"
                    )
                });
            }
            bar.inc(1);
            scores = round.scores.to_vec();
            Ok(ControlFlow::Continue(()))
        });
        let model = trainer.train(comm, gpu)?;
        bar.finish_and_clear();
        if !leads {
            return Ok(());
        }
        self.model.iter().try_for_each(|path| model.save(path))?;
        self.write_margins(gpu, case, &model, &tables)?;
        self.compare(case, &scores)
    }

    fn write_margins(&self, gpu: &Gpu, case: &Case, model: &Model, tables: &[Table]) -> Result<()> {
        let Some(path) = &self.start.out else { return Ok(()) };
        let mut scorer = model.scorer().device(gpu);
        let margins = tables.iter().map(|table| scorer.margins(table.rows(0..table.labels.len())));
        let margins = margins.collect::<Result<Vec<_>>>()?;
        let outputs = margins.iter().zip(["margin", "valid_margin"]).map(|(margins, name)| {
            match (case.shape("bins"), model.outputs()) {
                (Some(_), 1) => case::output("prediction", &[margins.len()], margins),
                (_, classes) => case::output(name, &[margins.len() / classes, classes], margins),
            }
        });
        case::write(path, outputs.collect::<Result<_>>()?)
    }

    fn compare(&self, case: &Case, scores: &[Score]) -> Result<()> {
        let mut outcome = Ok(());
        for losses in scores.chunk_by(|one, other| one.set == other.set) {
            let Score { set, metric, value, .. } = &losses[0];
            let prefix = if set == "training" { "" } else { "valid_" };
            let name = if case.shape("bins").is_some() { "rmse".into() } else { format!("{prefix}loss") };
            let Some(expected) = case.setting::<f64>(&name)? else {
                println!("{prefix}{metric} {value:.6}");
                continue;
            };
            // Ties between splits may send rows that training did not see another way than XGBoost's do.
            let has_same_trees = !self.own_cuts && self.gradient_bits == 64;
            let allowed = if !has_same_trees {
                3.0
            } else if prefix.is_empty() {
                0.01
            } else {
                0.3
            };
            let difference = (value - expected).abs();
            let percent = 100.0 * difference / expected;
            println!("{prefix}{metric} {value:.6}; XGBoost's is {expected:.6}; they differ by {percent:.6}%");
            if difference > allowed / 100.0 * expected || !difference.is_finite() {
                outcome =
                    Err(Error::other(format!("the {prefix}{metric} is not within {allowed}% of XGBoost's")));
            }
        }
        outcome
    }
}
