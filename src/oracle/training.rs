//! The way from floats to a forest, beside its right answers. Every function returns how many values differ.

use super::{
    count_wrong,
    growth::Rules,
    mix,
    table::{Encoded, Order, Table},
};
use crate::{
    Gpu, Result,
    grow::{Alone, Grower, Labels, Metric, Objective},
    tree::{Bin, BinMatrix, Binner, Cuts, DeviceFloats, DeviceRows, Forest, Predictor},
};

/// Runs `work` on a copy of `encoded` on the device, which starts inside its buffer.
pub fn on_device<R>(
    gpu: &Gpu,
    encoded: &Encoded,
    work: impl FnOnce(DeviceFloats<'_>) -> Result<R>,
) -> Result<R> {
    let (values, columns) =
        (gpu.upload(&[&[9.0; 3], &encoded.values[..]].concat())?, gpu.upload(&encoded.columns)?);
    work(match encoded.order {
        Order::RowMajor => DeviceFloats::row_major(values.view(3..)?, encoded.features),
        Order::ColumnMajor => DeviceFloats::column_major(values.view(3..)?, encoded.features),
        Order::Csr => DeviceFloats::csr(&encoded.row_ptrs, &columns, values.view(3..)?, encoded.features),
    })
}

pub fn cuts(table: &Table, found: &Cuts, max_bins: usize) -> usize {
    (0..table.columns.len())
        .map(|feature| count_wrong(found.feature(feature), &table.cuts(feature, max_bins)))
        .sum()
}

/// Bins `rows` rows that the cuts have not seen, into a view that starts and ends inside words.
pub fn binning<B: Bin>(gpu: &Gpu, table: &Table, cuts: &Cuts, rows: usize, order: Order) -> Result<usize> {
    let (rows, features) = (table.rows..table.rows + rows, cuts.features());
    let (binner, mut bins) = (Binner::new(gpu, cuts)?, gpu.zeros::<B>(rows.len() * features + 3)?);
    on_device(gpu, &table.encode(rows.clone(), order), |floats| {
        gpu.submit(|encoder| binner.record(encoder, floats, bins.view_mut(1..=rows.len() * features)?))
    })?;
    let missing = u32::MAX >> (32 - 8 * size_of::<B>());
    let own = rows.flat_map(|row| {
        (0..features).map(move |f| table.bin(cuts, row, f).map_or(missing, |bin| bin as u32))
    });
    let expected: Vec<_> = [0].into_iter().chain(own).chain([0, 0]).collect();
    Ok(count_wrong(&bins.to_vec()?.into_iter().map(Into::into).collect::<Vec<u32>>(), &expected))
}

/// Grows a tree for each of two classes. The counts are for the trees, the margins, and predictions of unseen rows.
pub fn forest(
    gpu: &Gpu,
    table: &Table,
    cuts: &Cuts,
    order: Order,
    rules: &Rules,
    histogram_bytes: u64,
) -> Result<[usize; 3]> {
    let matrix = BinMatrix::from_floats(gpu, cuts, table.encode(0..table.rows, order).floats())?;
    let mut grower = Grower::new(&Alone, &matrix, rules.options().histogram_bytes(histogram_bytes))?;
    let (mut forest, mut margins) =
        (Forest::new(cuts.features(), &[0.25; 2])?, gpu.upload(&vec![0.25; 2 * table.rows])?);
    let (mut pairs, mut wrong_nodes) = (table.pairs(), 0);
    for class in [1, 0] {
        let tree = grower
            .grow(&gpu.upload(&pairs)?, margins.view_mut(class * table.rows..(class + 1) * table.rows)?)?;
        let expected = rules.grow(table, cuts, &pairs, (0..table.rows).collect());
        wrong_nodes += count_wrong(&tree.nodes, &expected.nodes);
        forest.push(expected, class)?;
        pairs.iter_mut().for_each(|pair| pair[0] = 0.3 - 40.0 * pair[0] * pair[1]);
    }
    let wrong_margins = count_wrong(&margins.to_vec()?, &table.margins(&forest, 0..table.rows));
    Ok([wrong_nodes, wrong_margins, prediction(gpu, table, cuts, order, &forest)?])
}

/// With small whole numbers as pairs, 16 bits lose nothing, so the tree is the default's.
pub fn narrow(gpu: &Gpu, table: &Table, cuts: &Cuts) -> Result<usize> {
    let pairs: Vec<_> = table
        .pairs()
        .into_iter()
        .map(|pair| [pair[0].round().clamp(-9999.0, 9999.0), (9.0 * pair[1]).ceil()])
        .collect();
    let (rules, matrix) = (
        Rules::default(),
        BinMatrix::from_floats(gpu, cuts, table.encode(0..table.rows, Order::RowMajor).floats())?,
    );
    let tree = Grower::new(&Alone, &matrix, rules.options().gradient_bits(16))?
        .grow(&gpu.upload(&pairs)?, &mut gpu.zeros(table.rows)?)?;
    Ok(count_wrong(&tree.nodes, &rules.grow(table, cuts, &pairs, (0..table.rows).collect()).nodes))
}

pub fn objectives() -> [Objective; 7] {
    [
        Objective::SquaredError,
        Objective::Logistic,
        Objective::Softmax { classes: 2 },
        Objective::Poisson { max_delta_step: 0.7 },
        Objective::Gamma,
        Objective::Tweedie { variance_power: 1.5 },
        Objective::PseudoHuber { slope: 2.0 },
    ]
}

/// The first class's pair, and the loss, for a label of 1. Softmax's second margin is 0.
fn pair_and_loss(objective: &Objective, margin: f64) -> [f64; 3] {
    let (mean, error) = (margin.exp(), margin - 1.0);
    let (chance, root) = (mean / (1.0 + mean), (1.0 + error * error / 4.0).sqrt());
    match objective {
        Objective::Logistic => [chance - 1.0, chance * (1.0 - chance), -chance.ln()],
        Objective::Softmax { .. } => [chance, 2.0 * chance * (1.0 - chance), -(1.0 - chance).ln()],
        Objective::Poisson { .. } => [mean - 1.0, (margin + 0.7).exp(), mean - margin],
        Objective::Gamma => {
            // XGBoost's deviance adds this to both.
            let ratio = (1.0 + 1e-6) / (mean + 1e-6);
            [1.0 - 1.0 / mean, 1.0 / mean, 2.0 * (ratio - 1.0 - ratio.ln())]
        }
        Objective::Tweedie { .. } => {
            [2.0 * (margin / 2.0).sinh(), (margin / 2.0).cosh(), 4.0 * (margin / 2.0).cosh()]
        }
        Objective::PseudoHuber { .. } => [error / root, root.powi(-3), 4.0 * (root - 1.0)],
        _ => [error, 1.0, error * error],
    }
}

/// One of [`objectives`], with weights, against the formulas in `f64`.
pub fn objective(gpu: &Gpu, objective: &Objective) -> Result<usize> {
    let rows = 5003;
    let weights: Vec<_> = (0..rows).map(|row| (row % 4) as f32).collect();
    let mut margins: Vec<_> = (0..rows as u64).map(|row| mix(row) as i16 as f32 / 1e4).collect();
    margins.resize(rows * objective.classes(), 0.0);
    let mut labels = Labels::new(gpu, objective.clone(), &vec![1.0; rows], Some(&weights))?;
    let (on_device, mut pairs) = (gpu.upload(&margins)?, gpu.zeros(margins.len())?);
    gpu.submit(|encoder| {
        labels.record_pairs(encoder, &on_device, &mut pairs)?;
        labels.record_metric(encoder, Metric::Loss, &on_device)
    })?;
    let is_near = |found: f64, right: f64| (found - right).abs() < 1e-5 * right.abs().max(1.0);
    let (mut wrong, mut loss) = (0, 0.0);
    for ((pair, &margin), &weight) in pairs.to_vec()?.into_iter().zip(&margins).zip(&weights) {
        let right = pair_and_loss(objective, margin.into()).map(|value| value * f64::from(weight));
        wrong += (0..2).filter(|&i| !is_near(pair[i].into(), right[i])).count();
        loss += right[2];
    }
    let mean = loss / weights.iter().map(|&weight| f64::from(weight)).sum::<f64>();
    let right = if *objective == Objective::SquaredError { mean.sqrt() } else { mean };
    Ok(wrong + usize::from(!is_near(labels.read_metrics(&Alone)?[0], right)))
}

/// Margins and leaves of unseen rows, from floats on the host, from floats on the device, and from bins.
pub fn prediction(gpu: &Gpu, table: &Table, cuts: &Cuts, order: Order, forest: &Forest) -> Result<usize> {
    let rows = table.rows..table.rows + 1001;
    let (encoded, mut predictor) = (table.encode(rows.clone(), order), Predictor::new(gpu, forest));
    let (margins, leaves) = (table.margins(forest, rows.clone()), table.leaves(forest, rows.clone()));
    let on_host = count_wrong(&predictor.margins(encoded.floats())?, &margins)
        + count_wrong(&predictor.leaves(encoded.floats())?, &leaves);

    let matrix = BinMatrix::from_floats(gpu, cuts, encoded.floats())?;
    let starts: Vec<_> = forest.base_margins().iter().flat_map(|&margin| vec![margin; rows.len()]).collect();
    let mut recorded = |rows: DeviceRows<'_>| -> Result<usize> {
        let (mut own_margins, mut own_leaves) = (gpu.upload(&starts)?, gpu.zeros(leaves.len())?);
        gpu.submit(|encoder| {
            predictor.record_add(encoder, rows, &mut own_margins)?;
            predictor.record_leaves(encoder, rows, &mut own_leaves)
        })?;
        Ok(count_wrong(&own_margins.to_vec()?, &margins) + count_wrong(&own_leaves.to_vec()?, &leaves))
    };
    on_device(gpu, &encoded, |floats| Ok(on_host + recorded(floats.into())? + recorded((&matrix).into())?))
}
