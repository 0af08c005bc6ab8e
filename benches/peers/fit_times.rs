//! Times rounds and a whole fit from floats, as `xgboost_fit.py` does. The arguments are the rows, the rounds and `gradient_bits`.

use std::{ops::ControlFlow, time::Instant};

use ringfold::{
    Error, Gpu, Result,
    boost::{Dataset, Params, Rows, Trainer},
    grow::Alone,
    oracle::table::{Column, Order, Table},
};

const FEATURES: usize = 28;

/// The calling thread's CPU time so far, in microseconds. Only Linux gives it so simply.
fn thread_time() -> Option<f64> {
    let nanoseconds = std::fs::read_to_string("/proc/thread-self/schedstat")
        .ok()?
        .split(' ')
        .next()?
        .parse::<f64>()
        .ok()?;
    Some(nanoseconds / 1e3)
}

fn main() -> Result<()> {
    let numbers: Option<Vec<usize>> = std::env::args().skip(1).map(|word| word.parse().ok()).collect();
    let Some(&[rows @ (1..), rounds @ (2..), bits]) = numbers.as_deref() else {
        return Err(Error::other("usage: fit_times ROWS ROUNDS GRADIENT_BITS"));
    };
    let encoded =
        Table { rows, columns: vec![Column::Smooth; FEATURES], seed: 1 }.encode(0..rows, Order::RowMajor);
    let label = |row: &[f32]| {
        row.iter().zip(0..).map(|(x, f)| (2.0 * x).sin() * (1.0 - f as f32 / 35.0)).sum::<f32>()
            + row[0] * row[1]
    };
    let labels: Vec<_> = encoded.values.chunks(FEATURES).map(label).collect();

    let started = Instant::now();
    let gpu = Gpu::open()?;
    let params = Params::default().rounds(rounds as u32).max_bin(255).gradient_bits(bits as u32);
    let all = Rows::row_major(&encoded.values, FEATURES);
    let data = Dataset::new(all, &labels);
    let (mut times, mut after_first, mut after_last) = (Vec::new(), None, None);
    let trainer = Trainer::new(&params, &data).on_round(|round| {
        times.push(round.time.as_micros() as u64);
        after_first = after_first.or_else(thread_time);
        after_last = (round.index + 1 == rounds).then(thread_time).flatten();
        Ok(ControlFlow::Continue(()))
    });
    let model = trainer.train(&Alone, &gpu)?;
    let fit_us = started.elapsed().as_micros() as u64;
    let host_us = after_last.zip(after_first).map(|(now, then)| (now - then) / (rounds - 1) as f64);

    let predictions = model.scorer().device(&gpu).predict(all)?;
    let started = Instant::now();
    let one_by_one =
        encoded.values.chunks(FEATURES).take(10_000).map(|row| model.predict(Rows::row_major(row, FEATURES)));
    let on_host = one_by_one.collect::<Result<Vec<_>>>()?.concat();
    let row_us = started.elapsed().as_secs_f64() * 1e6 / on_host.len() as f64;
    let wrong = usize::from(!predictions.starts_with(&on_host));
    let squares = predictions.iter().zip(&labels).map(|(own, label)| f64::from(own - label).powi(2));
    let rmse = (squares.sum::<f64>() / rows as f64).sqrt();
    times[1..].sort_unstable();
    let round_us = times[1 + (rounds - 1) / 2];
    println!(
        "{}",
        serde_json::json!({ "round_us": round_us, "fit_us": fit_us, "host_us": host_us, "row_us": row_us, "rmse": rmse, "wrong": wrong })
    );
    Ok(())
}
