//! Rounds that stay on the device: recording them, and their errors.

use ringfold::{
    DeviceBuffer, Error, Gpu, Result,
    grow::{Alone, GrowOptions, GrowPolicy, Grower, Labels, Metric, Objective, Ranks},
    oracle::{
        growth::Rules,
        mix,
        scene::{Layout, Scene},
        table::{Column, Order, Table},
    },
    tree::{BinMatrix, Cuts, Floats, Forest, Predictor, RowSet, Tree},
};

use crate::support::*;

/// A booster on one matrix.
pub struct Run<R: Ranks> {
    gpu: Gpu,
    grower: Grower<R>,
    labels: Labels,
    pairs: DeviceBuffer<[f32; 2]>,
    margins: DeviceBuffer<f32>,
    classes: usize,
}

impl<R: Ranks> Run<R> {
    pub fn new(
        ranks: &R,
        gpu: &Gpu,
        matrix: &BinMatrix,
        objective: Objective,
        labels: &[f32],
        options: GrowOptions,
    ) -> Result<Self> {
        let classes = objective.classes();
        Ok(Self {
            gpu: gpu.clone(),
            grower: Grower::new(ranks, matrix, options)?,
            labels: Labels::new(gpu, objective, labels, None)?,
            pairs: gpu.zeros(classes * labels.len())?,
            margins: gpu.zeros(classes * labels.len())?,
            classes,
        })
    }

    pub fn grow(&mut self) -> Result<Tree> {
        self.gpu.submit(|encoder| self.labels.record_pairs(encoder, &self.margins, &mut self.pairs))?;
        self.grower.grow(&self.pairs, &mut self.margins)
    }

    pub fn record(&mut self, rounds: usize) -> Result<Vec<Tree>> {
        let (rows, mut trees) = (self.pairs.len() / self.classes, Vec::new());
        self.gpu.submit(|encoder| {
            (0..rounds).try_for_each(|_| {
                self.labels.record_pairs(encoder, &self.margins, &mut self.pairs)?;
                (0..self.classes).map(|class| class * rows..(class + 1) * rows).try_for_each(|own| {
                    self.grower.record(encoder, self.pairs.view(own.clone())?, self.margins.view_mut(own)?)
                })
            })
        })?;
        self.grower.read_trees(&mut trees).map(|()| trees)
    }
}

fn table_on(gpu: &Gpu, table: &Table, order: Order) -> Result<(Cuts, BinMatrix)> {
    let encoded = table.encode(0..table.rows, order);
    let cuts = Cuts::quantiles(&Alone, encoded.floats(), 30, &table.categorical())?;
    let matrix = BinMatrix::from_floats(gpu, &cuts, encoded.floats())?;
    Ok((cuts, matrix))
}

#[test]
fn recorded_rounds_are_the_grown_ones() -> Result<()> {
    let table = Table { rows: 3000, columns: Column::ALL.to_vec(), seed: 5 };
    let labels: Vec<_> = table.pairs().iter().map(|pair| pair[0]).collect();
    let usual = GrowOptions::default;
    let options = [
        usual().subsample(0.7).colsample(0.8, 0.8, 0.8).seed(4),
        usual().max_depth(0).max_leaves(12).policy(GrowPolicy::BestFirst),
        usual().histogram_bytes(0).max_depth(4).gradient_bits(16),
    ];
    for (gpu, options) in every_path().into_iter().zip(options) {
        let (_, matrix) = table_on(gpu, &table, Order::RowMajor)?;
        let run = || Run::new(&Alone, gpu, &matrix, Objective::SquaredError, &labels, options.clone());
        let (mut grown, mut recorded) = (run()?, run()?);
        let trees = (0..6).map(|_| grown.grow()).collect::<Result<Vec<_>>>()?;
        assert!(
            trees == [recorded.record(3)?, vec![recorded.grow()?], recorded.record(2)?].concat(),
            "{options:?}"
        );
        assert!(trees[5].nodes.len() > 20 && grown.margins.to_vec()? == recorded.margins.to_vec()?);
    }
    Ok(())
}

#[test]
fn validation_margins_follow_the_trees() -> Result<()> {
    let table = Table { rows: 2000, columns: Column::ALL.to_vec(), seed: 6 };
    let unseen = table.rows..table.rows + 40_000;
    for (gpu, order) in every_path().into_iter().zip(Order::ALL) {
        let (cuts, matrix) = table_on(gpu, &table, Order::RowMajor)?;
        let valid = BinMatrix::from_floats(gpu, &cuts, table.encode(unseen.clone(), order).floats())?;
        let (mut grower, pairs) =
            (Grower::new(&Alone, &matrix, GrowOptions::default())?, gpu.upload(&table.pairs())?);
        let (mut margins, mut valid_margins) = (gpu.zeros(table.rows)?, gpu.zeros(unseen.len())?);
        assert_error!(
            gpu.submit(|encoder| grower.record_add(encoder, &valid, &mut valid_margins)),
            Error::InvalidArgument { .. }
        );
        let mut trees = Vec::new();
        gpu.submit(|encoder| {
            // The second has grown before the first is added.
            for rate in [0.3, 0.5] {
                grower.set_learning_rate(rate);
                trees.push(grower.grow(&pairs, &mut margins)?);
                grower.record_add(encoder, &valid, &mut valid_margins)?;
            }
            grower.set_learning_rate(0.9);
            grower.record(encoder, &pairs, &mut margins)?;
            grower.record_add(encoder, &valid, &mut valid_margins)
        })?;
        grower.read_trees(&mut trees)?;
        assert!(trees[0] != trees[1]);
        let mut forest = Forest::new(cuts.features(), &[0.0])?;
        trees.into_iter().try_for_each(|tree| forest.push(tree, 0))?;
        assert!(valid_margins.to_vec()? == table.margins(&forest, unseen.clone()));

        let other = table_on(gpu, &Table { seed: 7, ..table.clone() }, order)?.1;
        assert_error!(
            gpu.submit(|encoder| grower.record_add(encoder, &other, &mut margins)),
            Error::InvalidArgument { .. }
        );
    }
    Ok(())
}

/// In the smallest bindings the rows are on several pages.
#[test]
fn a_tree_on_the_callers_rows_gives_every_row_its_leaf() -> Result<()> {
    let (table, rules) = (Table { rows: 40_000, columns: Column::ALL.to_vec(), seed: 2 }, Rules::default());
    let ids: Vec<_> = (0..table.rows as u32).rev().filter(|&row| mix(row.into()).is_multiple_of(9)).collect();
    for gpu in every_path() {
        let (cuts, matrix) = table_on(gpu, &table, Order::RowMajor)?;
        let (mut grower, mut leaves) =
            (Grower::new(&Alone, &matrix, rules.options())?, gpu.zeros(table.rows)?);
        let pairs = gpu.upload(&table.pairs())?;
        let tree = grower.grow_leaves(&pairs, Some(&RowSet::from_ids(gpu, &ids)?), &mut leaves)?;
        assert!(
            tree == rules.grow(&table, &cuts, &table.pairs(), ids.iter().map(|&row| row as usize).collect())
        );
        assert!(leaves.to_vec()?.into_iter().eq((0..table.rows).map(|row| table.leaf(&tree, row) as u32)));

        let mut with = |ids: &[u32]| {
            grower.grow_leaves(&pairs, Some(&RowSet::from_buffer(gpu.upload(ids)?)?), &mut leaves)
        };
        assert_error!(with(&[3, 40_000]), Error::RowOutOfRange { row: 40_000, .. });
        assert!(with(&[3; 50_000]).unwrap_err().to_string().contains("more than once"));
        assert!(with(&ids)? == tree);
    }
    Ok(())
}

#[test]
fn a_recorded_tree_that_fails_stops_the_later_ones_and_loses_none() -> Result<()> {
    let (gpu, values) = (gpu(), Vec::from_iter((0..100_000).map(|row| (row % 4) as f32)));
    let floats = Floats::row_major(&values, 1);
    let matrix = BinMatrix::from_floats(gpu, &Cuts::quantiles(&Alone, floats, 4, &[])?, floats)?;
    let pairs = |first: [f32; 2]| {
        gpu.upload(
            &[first]
                .into_iter()
                .chain(values[1..].iter().map(|&value| [value - 1.3, 1.1]))
                .collect::<Vec<_>>(),
        )
    };
    let (good, options) = (pairs([1.0; 2])?, GrowOptions::default().subsample(0.5));
    for (first, is_wide) in [([f32::NAN, 1.0], false), ([1.0, 1e13], true)] {
        let (mut grower, mut twin) =
            (Grower::new(&Alone, &matrix, options.clone())?, Grower::new(&Alone, &matrix, options.clone())?);
        let (bad, mut margins, mut twins_margins) = (pairs(first)?, gpu.zeros(100_000)?, gpu.zeros(100_000)?);
        gpu.submit(|encoder| {
            [&good, &bad, &good].into_iter().try_for_each(|pairs| grower.record(encoder, pairs, &mut margins))
        })?;
        assert_error!(grower.grow(&good, &mut margins), Error::InvalidArgument { .. });
        let mut trees = Vec::new();
        match grower.read_trees(&mut trees).unwrap_err() {
            Error::WideRange { tree: 1, .. } if is_wide => {}
            Error::BadGradient { row: 0, .. } if !is_wide => {}
            error => panic!("{error}"),
        }
        assert!(
            trees == [twin.grow(&good, &mut twins_margins)?]
                && margins.to_vec()? == twins_margins.to_vec()?
        );
        let next = if is_wide { &bad } else { &good };
        assert!(grower.grow(next, &mut margins)? == twin.grow(next, &mut twins_margins)?);
        assert!(margins.to_vec()? == twins_margins.to_vec()?);
    }
    Ok(())
}

#[test]
fn a_tree_whose_encoder_was_never_submitted_is_an_error() -> Result<()> {
    let (gpu, scene) = (gpu(), Scene::new(100, &[8; 3], 0, 1));
    let mut grower = Grower::new(&Alone, &scene.upload(gpu, Layout::Dense, 8)?, GrowOptions::default())?;
    let (pairs, mut margins, mut trees) = (gpu.upload(&scene.gradients())?, gpu.zeros(100)?, Vec::new());
    for rewinds in [false, true] {
        gpu.submit(|encoder| grower.record(encoder, &pairs, &mut margins))?;
        grower.read_trees(&mut trees)?;
        if rewinds {
            grower.set_tree_number(1);
        }
        grower.record(&mut gpu.device().create_command_encoder(&Default::default()), &pairs, &mut margins)?;
        assert!(grower.read_trees(&mut trees).unwrap_err().to_string().contains("not submitted"));
    }
    assert_eq!(trees.len(), 2);
    Ok(())
}

#[test]
fn a_tree_outgrows_the_first_draft_and_memory_does_not_grow_with_depth_or_rounds() -> Result<()> {
    let (gpu, scene) = (fresh_gpu(), Scene::new(30_000, &[64; 4], 0, 1));
    let matrix = scene.upload(&gpu, Layout::Dense, 8)?;
    let pairs: Vec<_> = (0..30_000).map(|row| [mix(row) as i8 as f32, 1.0]).collect();
    let (pairs, mut made) = (gpu.upload(&pairs)?, Vec::new());
    for depth in [40, 1000] {
        let (before, mut margins) = (gpu.stats().buffer_bytes, gpu.zeros(30_000)?);
        let split = ringfold::tree::SplitOptions::default().l2(0.0);
        let mut grower = Grower::new(
            &Alone,
            &matrix,
            GrowOptions::default().split(split).max_depth(depth).histogram_bytes(8 << 20),
        )?;
        made.push(gpu.stats().buffer_bytes - before);
        let mut forest = Forest::new(4, &[0.0])?;
        forest.push(grower.grow(&pairs, &mut margins)?, 0)?;
        assert!(forest.trees().all(|(tree, _)| tree.nodes.len() > 20_000));
        let mut predicted = gpu.zeros(30_000)?;
        gpu.submit(|encoder| Predictor::new(&gpu, &forest).record_add(encoder, &matrix, &mut predicted))?;
        assert!(margins.to_vec()? == predicted.to_vec()?);
        if depth == 40 {
            grower.grow(&pairs, &mut margins)?;
            let steady = gpu.stats().buffers;
            grower.grow(&pairs, &mut margins)?;
            assert_eq!(gpu.stats().buffers, steady);
        }
    }
    assert!(made[1] <= made[0] && made[0] < 14 << 20, "{made:?}");
    Ok(())
}

#[test]
fn narrow_gradients_refuse_an_outlier_that_would_drown_the_other_rows() {
    let run = |comm: &ringfold::Communicator| {
        let (gpu, scene) = (gpu_of(comm.rank()), Scene::new(500 + 2000 * comm.rank(), &[8; 3], 0, 1));
        let mut grower = Grower::new(
            comm,
            &scene.upload(gpu, Layout::Dense, 8)?,
            GrowOptions::default().gradient_bits(16),
        )?;
        let mut margins = gpu.zeros(scene.rows)?;
        for (outlier, is_refused) in [([-1e9, 1.0], true), ([1.0, 1e5], true), ([1e4, 1e3], false)] {
            // Rank 0 has nothing but outliers, and rank 1 has more rows.
            let pairs = vec![if comm.rank() == 0 { outlier } else { [20.0, 1.0] }; scene.rows];
            let outcome = grower.grow(&gpu.upload(&pairs)?, &mut margins).map_err(|error| error.to_string());
            assert_eq!(
                outcome.is_err_and(|error| error.contains("or use 64 bits")),
                is_refused,
                "{outlier:?}"
            );
            assert_eq!(margins.to_vec()?.iter().all(|&margin| margin == 0.0), is_refused);
        }
        Ok(())
    };
    job().run_threads(2, run).unwrap();
}

/// One row in a thousand is positive, so most gradients are a thousandth of the greatest, and soon far less.
#[test]
fn narrow_gradients_keep_the_loss_with_few_positives() -> Result<()> {
    let (gpu, rows) = (gpu(), 200_000);
    let uniform = |index: u64| (mix(index) >> 40) as f32 / (1 << 24) as f32;
    let values: Vec<_> = (0..8 * rows as u64).map(uniform).collect();
    let chance = |row: &[f32]| 0.001 * 36.0 * row[0].powi(5) * row[1].powi(2) * row[2];
    let labels: Vec<_> = (0..)
        .zip(values.chunks(4).take(rows))
        .map(|(row, own)| f32::from(uniform(!row) < chance(own)))
        .collect();
    let [own, unseen] = [0, 1].map(|part| Floats::row_major(&values[4 * rows * part..][..4 * rows], 4));
    let cuts = Cuts::quantiles(&Alone, own, 64, &[])?;
    let (matrix, valid) =
        (BinMatrix::from_floats(gpu, &cuts, own)?, BinMatrix::from_floats(gpu, &cuts, unseen)?);
    // Against the true chances, the loss is that of endless unseen rows, and not of the 200 positives among these.
    let chances: Vec<_> = values[4 * rows..].chunks(4).map(chance).collect();
    let loss = |bits, seed| {
        let options = GrowOptions::default().max_depth(3).gradient_bits(bits).seed(seed);
        let mut run = Run::new(&Alone, gpu, &matrix, Objective::Logistic, &labels, options)?;
        let (mut valid_labels, mut margins) =
            (Labels::new(gpu, Objective::Logistic, &chances, None)?, gpu.zeros(rows)?);
        for _ in 0..30 {
            run.grow()?;
            gpu.submit(|encoder| run.grower.record_add(encoder, &valid, &mut margins))?;
        }
        gpu.submit(|encoder| valid_labels.record_metric(encoder, Metric::Loss, &margins))?;
        valid_labels.read_metrics(&Alone).map(|losses| losses[0])
    };
    let default = loss(64, 0)?;
    for seed in sweep([0], 1..8) {
        let change = loss(16, seed)? / default - 1.0;
        println!("seed {seed}: the loss changes by {:+.4}%", 100.0 * change);
        assert!(change.abs() < 1e-3 && default < 0.007, "seed {seed}: {change} of {default}");
    }
    Ok(())
}
