//! Trains boosted trees on a table or a case, over any number of ranks, and compares the loss with XGBoost's.

mod booster;
mod case;
mod settings;
mod start;
mod table;

use std::{process::ExitCode, time::Instant};

use booster::{Booster, gather, loss};
use case::Case;
use clap::Parser;
use indicatif::ProgressBar;
use ringfold::{
    Communicator, Error, Gpu, Result,
    grow::{Labels, Objective},
    tree::{BinMatrix, Cuts, Predictor},
};
use settings::Settings;
use table::Rows;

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
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    arguments.start.run(|comm, gpu, case| arguments.train(comm, gpu, case))
}

impl Arguments {
    fn matrix(&self, comm: &Communicator, gpu: &Gpu, case: &Case) -> Result<BinMatrix> {
        if case.shape("bins").is_some() {
            let refusal = Error::other("--own-cuts needs a table of floats, and this file has bins");
            return if self.own_cuts { Err(refusal) } else { case.upload(gpu, case.shard(comm)) };
        }
        let rows = Rows::read(case, "")?;
        let floats = rows.floats(case.shard(comm));
        let cuts = match self.own_cuts {
            true => Cuts::quantiles(
                comm,
                floats,
                case.setting("max_bin")?.unwrap_or(255),
                &table::categorical(case)?,
            )?,
            false => table::cuts(case)?,
        };
        BinMatrix::from_floats(gpu, &cuts, floats)
    }

    fn train(&self, comm: &Communicator, gpu: &Gpu, case: &Case) -> Result<()> {
        let (mut settings, leads) = (Settings::read(case)?, comm.rank() == 0);
        settings.options = settings.options.gradient_bits(self.gradient_bits);
        let classes = settings.objective.classes();
        let labels = |all: &[f32]| {
            if all.is_empty() {
                return Err(Error::other("a table has 0 rows, and its loss needs at least 1"));
            }
            let own = case::shard(all.len(), comm);
            Labels::new(gpu, settings.objective.clone(), &all[own.clone()], None).map_err(|error| {
                match own.start {
                    0 => error,
                    first => {
                        Error::other(format!("{error} (this rank's rows start at row {first} of the file)"))
                    }
                }
            })
        };
        let own_labels = labels(&case.tensor("label", Some(case.rows))?)?;
        let valid = case.shape("valid_label").map(|_| Rows::read(case, "valid_")).transpose()?;
        let valid = valid.map(|rows| labels(&rows.labels).map(|labels| (rows, labels))).transpose()?;
        // ringfold counts each rank's rows from 0.
        let matrix = self.matrix(comm, gpu, case).map_err(|error| match error {
            Error::BadCategory { row, .. } | Error::BadCsr { row, .. } if comm.rank() > 0 => {
                Error::other(format!("{error} (that is row {} of the file)", case.shard(comm).start + row))
            }
            other => other,
        })?;
        let mut booster = Booster::new(comm, gpu, &matrix, own_labels, &settings)?;

        let metric = if settings.objective == Objective::SquaredError { "rmse" } else { "logloss" };
        let bar = if leads { ProgressBar::new(settings.rounds.into()) } else { ProgressBar::hidden() };
        for round in 1..=settings.rounds {
            let started = Instant::now();
            let splits = booster.round()?;
            let milliseconds = started.elapsed().as_secs_f64() * 1e3;
            let loss = booster.loss()?;
            if leads {
                bar.suspend(|| {
                    println!(
                        "round {round:>3}  {metric} {loss:<12.6} {splits:>4} splits {milliseconds:>8.1} ms"
                    )
                });
            }
            bar.inc(1);
        }
        bar.finish_and_clear();

        // Each has the prefix of its names in the file, its loss, and all ranks' margins.
        let mut results = vec![("", booster.loss()?, gather(comm, &booster.margins.to_vec()?, classes)?)];
        if let Some((rows, mut labels)) = valid {
            let margins = Predictor::new(gpu, &booster.forest)
                .margins(rows.floats(case::shard(rows.labels.len(), comm)))?;
            let loss = loss(comm, gpu, &mut labels, &gpu.upload(&margins)?)?;
            results.push(("valid_", loss, gather(comm, &margins, classes)?));
        }
        if leads { self.report(case, metric, classes, &results) } else { Ok(()) }
    }

    fn report(
        &self,
        case: &Case,
        metric: &str,
        classes: usize,
        results: &[(&str, f64, Vec<f32>)],
    ) -> Result<()> {
        if let Some(path) = &self.start.out {
            let outputs = results.iter().zip(["margin", "valid_margin"]).map(|((.., margins), name)| {
                match case.shape("bins") {
                    Some(_) if classes == 1 => case::output("prediction", &[margins.len()], margins),
                    _ => case::output(name, &[margins.len() / classes, classes], margins),
                }
            });
            case::write(path, outputs.collect::<Result<_>>()?)?;
        }
        let mut outcome = Ok(());
        // Ties between splits may send rows that training did not see another way than XGBoost's do.
        for (&(prefix, loss, _), percent) in
            results.iter().zip(if self.own_cuts || self.gradient_bits != 64 { [3.0; 2] } else { [0.01, 0.3] })
        {
            let name = if case.shape("bins").is_some() { "rmse".into() } else { format!("{prefix}loss") };
            let Some(expected) = case.setting::<f64>(&name)? else {
                println!("{prefix}{metric} {loss:.6}");
                continue;
            };
            let difference = (loss - expected).abs();
            println!(
                "{prefix}{metric} {loss:.6}; XGBoost's is {expected:.6}; they differ by {:.6}%",
                100.0 * difference / expected
            );
            if difference > percent / 100.0 * expected || !difference.is_finite() {
                outcome =
                    Err(Error::other(format!("the {prefix}{metric} is not within {percent}% of XGBoost's")));
            }
        }
        outcome
    }
}
