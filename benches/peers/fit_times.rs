//! Times rounds and a whole fit from floats, as `xgboost_fit.py` does. The arguments are the rows, the rounds and `gradient_bits`.

use std::time::Instant;

use ringfold::{
    Error, Gpu, Result,
    grow::{Alone, GrowOptions, Grower, Labels, Metric, Objective},
    oracle::table::{Column, Order, Table},
    tree::{BinMatrix, Cuts},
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
    let matrix = BinMatrix::from_floats(
        &gpu,
        &Cuts::quantiles(&Alone, encoded.floats(), 255, &[])?,
        encoded.floats(),
    )?;
    let mut grower = Grower::new(&Alone, &matrix, GrowOptions::default().gradient_bits(bits as u32))?;
    let mut on_device = Labels::new(&gpu, Objective::SquaredError, &labels, None)?;
    let (mut pairs, mut margins) = (gpu.zeros(rows)?, gpu.zeros(rows)?);
    let (mut trees, mut times, mut after_first) = (Vec::new(), Vec::new(), None);
    for _ in 0..rounds {
        let started = Instant::now();
        gpu.submit(|encoder| {
            on_device.record_pairs(encoder, &margins, &mut pairs)?;
            grower.record(encoder, &pairs, &mut margins)
        })?;
        grower.read_trees(&mut trees)?;
        times.push(started.elapsed().as_micros() as u64);
        after_first = after_first.or_else(thread_time);
    }
    let fit_us = started.elapsed().as_micros() as u64;
    let host_us = thread_time().zip(after_first).map(|(now, then)| (now - then) / (rounds - 1) as f64);

    gpu.submit(|encoder| on_device.record_metric(encoder, Metric::Loss, &margins))?;
    let squares =
        margins.to_vec()?.into_iter().zip(&labels).map(|(margin, label)| f64::from(margin - label).powi(2));
    let rmse = (squares.sum::<f64>() / rows as f64).sqrt();
    let wrong = usize::from((on_device.read_metrics(&Alone)?[0] / rmse - 1.0).abs() > 1e-6);
    times[1..].sort_unstable();
    let round_us = times[1 + (rounds - 1) / 2];
    println!(
        "{}",
        serde_json::json!({ "round_us": round_us, "fit_us": fit_us, "host_us": host_us, "rmse": rmse, "wrong": wrong })
    );
    Ok(())
}
