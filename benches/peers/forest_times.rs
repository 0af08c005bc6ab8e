//! Times the way from floats to predictions, as `xgboost_forest.py` does. The argument is the number of rows.

use std::time::Instant;

use ringfold::{
    Error, Gpu, Result,
    grow::{Alone, GrowOptions, GrowPolicy, Grower, Labels, Objective},
    oracle::{
        count_wrong,
        table::{Column, Order, Table},
    },
    tree::{BinMatrix, Cuts, Floats, Forest, Predictor},
};

const FEATURES: usize = 28;
const TREES: usize = 100;
/// The forest is grown on this many rows, if there are as many.
const FOREST_ROWS: usize = 20_000;

/// The rows of a best-first tree: 200,000 for each Mi, if there are as many.
fn best_first_rows(rows: usize) -> usize {
    200_000 * (rows >> 20).max(1)
}

/// The result of a second run, and its time in microseconds.
fn timed<T>(mut work: impl FnMut() -> Result<T>) -> Result<(T, u128)> {
    work()?;
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_micros()))
}

/// Squared error on the first `rows` rows. Returns the median time and readbacks of a tree too.
fn train(
    gpu: &Gpu,
    cuts: &Cuts,
    values: &[f32],
    rows: usize,
    options: GrowOptions,
    trees: usize,
) -> Result<(Forest, u128, u64)> {
    let values = &values[..values.len().min(rows * FEATURES)];
    let label = |row: &[f32]| {
        row.iter().zip(0..).map(|(x, f)| (2.0 * x).sin() * (1.0 - f as f32 / 35.0)).sum::<f32>()
            + row[0] * row[1]
    };
    let labels: Vec<_> = values.chunks(FEATURES).map(label).collect();
    let mut grower = Grower::new(
        &Alone,
        &BinMatrix::from_floats(gpu, cuts, Floats::row_major(values, FEATURES))?,
        options,
    )?;
    let (mut forest, mut costs) = (Forest::new(FEATURES, &[0.0])?, Vec::new());
    let (mut pairs, mut margins) = (gpu.zeros(labels.len())?, gpu.zeros::<f32>(labels.len())?);
    let mut labels = Labels::new(gpu, Objective::SquaredError, &labels, None)?;
    for _ in 0..trees {
        let (started, before) = (Instant::now(), gpu.stats().readbacks);
        gpu.submit(|encoder| labels.record_pairs(encoder, &margins, &mut pairs))?;
        forest.push(grower.grow(&pairs, &mut margins)?, 0)?;
        costs.push((started.elapsed().as_micros(), gpu.stats().readbacks - before));
    }
    costs.sort_unstable();
    Ok((forest, costs[trees / 2].0, costs[trees / 2].1))
}

fn main() -> Result<()> {
    let rows = std::env::args()
        .nth(1)
        .and_then(|rows| rows.parse().ok())
        .ok_or(Error::other("usage: forest_times ROWS"))?;
    let (gpu, table) = (Gpu::open()?, Table { rows, columns: vec![Column::Smooth; FEATURES], seed: 1 });
    let encoded = table.encode(0..rows, Order::RowMajor);
    let (cuts, cuts_us) = timed(|| Cuts::quantiles(&Alone, encoded.floats(), 256, &[]))?;
    let (_, binning_us) = timed(|| BinMatrix::from_floats(&gpu, &cuts, encoded.floats()))?;

    let (forest, ..) = train(&gpu, &cuts, &encoded.values, FOREST_ROWS, GrowOptions::default(), TREES)?;
    let mut predictor = Predictor::new(&gpu, &forest);
    let (margins, prediction_us) = timed(|| predictor.margins(encoded.floats()))?;
    let last = rows.saturating_sub(10_000)..rows;
    let wrong = count_wrong(&margins[last.clone()], &table.margins(&forest, last))
        + count_wrong(cuts.feature(0), &table.cuts(0, 256));

    let options = GrowOptions::default().policy(GrowPolicy::BestFirst).max_depth(0).max_leaves(255);
    let (_, best_first_us, readbacks) =
        train(&gpu, &cuts, &encoded.values, best_first_rows(rows), options, 7)?;
    let figures = serde_json::json!({
        "cuts_us": cuts_us, "matrix_us": cuts_us + binning_us, "prediction_us": prediction_us,
        "best_first_us": best_first_us, "readbacks": readbacks, "bytes": gpu.stats().buffer_bytes,
        "wrong": wrong,
    });
    println!("{figures}");
    Ok(())
}
