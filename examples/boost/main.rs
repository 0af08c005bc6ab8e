//! Trains boosted trees on a case, over any number of ranks, and compares the error with XGBoost's.

mod booster;
mod case;
mod squared_error;
mod start;

use std::{process::ExitCode, time::Instant};

use booster::{Booster, Settings, rmse};
use clap::Parser;
use indicatif::ProgressBar;
use ringfold::Error;

/// Train a squared-error booster on the device.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    start: start::Start,
}

fn main() -> ExitCode {
    let Arguments { start } = Arguments::parse();
    start.run(|comm, gpu, case| {
        let (settings, shard, leads) = (Settings::read(case)?, case.shard(comm), comm.rank() == 0);
        let labels = &case.tensor::<f32>("label", Some(case.rows))?[shard.clone()];
        let mut booster = Booster::new(comm, gpu, &case.upload(gpu, shard)?, labels, settings)?;

        let bar = if leads { ProgressBar::new(settings.rounds.into()) } else { ProgressBar::hidden() };
        for round in 1..=settings.rounds {
            let started = Instant::now();
            booster.round()?;
            gpu.synchronize()?;
            let milliseconds = started.elapsed().as_secs_f64() * 1e3;
            let error = rmse(comm, &booster.predictions.to_vec()?, labels)?;
            let splits = booster.splits.view(1..)?.to_vec()?.iter().filter(|split| !split.is_none()).count();
            if leads {
                bar.suspend(|| {
                    println!("round {round:>3}  rmse {error:<12.6} {splits:>4} splits {milliseconds:>8.1} ms")
                });
            }
            bar.inc(1);
        }
        bar.finish_and_clear();

        let (own, mut predictions) = (booster.predictions.to_vec()?, Vec::new());
        let error = rmse(comm, &own, labels)?;
        comm.all_gather_v(&own, &mut predictions)?;
        if let Some(path) = start.out.as_ref().filter(|_| leads) {
            case::write(path, vec![case::output("prediction", &[case.rows], &predictions)?])?;
        }
        let Some(expected) = case.setting::<f64>("rmse")?.filter(|_| leads) else { return Ok(()) };
        let difference = (error - expected).abs();
        println!(
            "rmse {error:.6}; XGBoost's is {expected:.6}; they differ by {:.6}%",
            100.0 * difference / expected
        );
        if difference <= 1e-4 * expected {
            Ok(())
        } else {
            Err(Error::other("the rmse is not within 0.01% of XGBoost's"))
        }
    })
}
