//! Predicting with a model.

use std::ops::Range;

use super::{Model, Rows, rows::transposed};
use crate::{
    Gpu, Result,
    error::{check_len, reserve},
    tree::{Batches, Floats, Forest, Predictor},
};

/// Predicts with a [`Model`], on the host or on a device, with the same bits. Results go row after row.
///
/// ```no_run
/// use ringfold::boost::{Model, Rows};
/// let (model, gpu) = (Model::load("model.json")?, ringfold::Gpu::open()?);
/// let margins = model.scorer().device(&gpu).rounds(0..10).margins(Rows::row_major(&[1.5, 3.0], 2))?;
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Scorer<'a> {
    model: &'a Model,
    rounds: Range<usize>,
    base_margins: Option<&'a [f32]>,
    gpu: Option<Gpu>,
    /// The rounds' trees, once the device has them.
    on_device: Option<Predictor>,
}

impl Model {
    /// Each row's prediction from all the rounds, on the host. [`scorer`](Self::scorer) has the other ways.
    pub fn predict(&self, rows: Rows<'_>) -> Result<Vec<f32>> {
        self.scorer().predict(rows)
    }

    /// A scorer for all the rounds, on the host.
    pub fn scorer(&self) -> Scorer<'_> {
        Scorer { model: self, rounds: 0..self.rounds(), base_margins: None, gpu: None, on_device: None }
    }
}

impl<'a> Scorer<'a> {
    /// Walks the trees on `gpu`. They stay there from call to call.
    pub fn device(self, gpu: &Gpu) -> Self {
        Self { gpu: Some(gpu.clone()), on_device: None, ..self }
    }

    /// Uses only these rounds, like XGBoost's `iteration_range`. With none, a row has its base margin.
    pub fn rounds(self, rounds: Range<usize>) -> Self {
        Self { rounds, on_device: None, ..self }
    }

    /// Starts the rows from these margins, in place of the model's `base_score`.
    pub fn base_margins(self, base_margins: &'a [f32]) -> Self {
        Self { base_margins: Some(base_margins), ..self }
    }

    /// What the objective makes of each row's margins, such as probabilities. There is a value for each output, except that
    /// `multi:softmax` gives only the class. As in XGBoost 3.4, a row's quantiles are sorted.
    pub fn predict(&mut self, rows: Rows<'_>) -> Result<Vec<f32>> {
        Ok(self.model.link.apply(self.margins(rows)?, self.model.outputs()))
    }

    /// Each row's margin for each output.
    ///
    /// # Errors
    /// Another number of features than the model's, rounds that it lacks, or a [`BadCategory`](crate::Error::BadCategory) that a split meets.
    pub fn margins(&mut self, rows: Rows<'_>) -> Result<Vec<f32>> {
        let model = self.model;
        let trees = self.trees()?;
        let given = self.base_margins;
        if let Some((at, margin)) =
            given.into_iter().flatten().enumerate().find(|(_, margin)| !margin.is_finite())
        {
            bail!("row {} has the base margin {margin}, which must be finite", at / model.outputs());
        }
        let margins = self.run(rows, model.outputs(), |on_device, floats, first, margins: &mut [f32]| {
            match given {
                // Too few are refused below, once the rows have been counted.
                Some(given) => {
                    margins.iter_mut().zip(given.iter().skip(first)).for_each(|(own, &given)| *own = given)
                }
                None => margins
                    .chunks_mut(model.outputs())
                    .for_each(|row| row.copy_from_slice(model.forest().base_margins())),
            }
            let Some(predictor) = on_device else {
                return model.on_host()?.add(floats, trees.clone(), margins);
            };
            let mut by_output = transposed(margins.to_vec(), floats.rows());
            predictor.add(floats, &mut by_output)?;
            margins.copy_from_slice(&transposed(by_output, model.outputs()));
            Ok(())
        })?;
        given.map_or(Ok(()), |given| check_len("the list of base margins", given.len(), margins.len()))?;
        Ok(margins)
    }

    /// Each row's leaf in each tree, as an index of the tree's nodes.
    pub fn leaves(&mut self, rows: Rows<'_>) -> Result<Vec<u32>> {
        let model = self.model;
        let trees = self.trees()?;
        self.run(rows, trees.len(), |on_device, floats, _, leaves| match on_device {
            None => model.on_host()?.leaves(floats, trees.clone(), leaves),
            Some(predictor) => {
                predictor.leaves(floats).map(|own| leaves.copy_from_slice(&transposed(own, trees.len())))
            }
        })
    }

    fn trees(&self) -> Result<Range<usize>> {
        let Range { start, end } = self.rounds;
        if start > end || end > self.model.rounds() {
            bail!("the rounds {start}..{end} are not within the model's {}", self.model.rounds());
        }
        Ok(self.model.round_starts[start]..self.model.round_starts[end])
    }

    /// A row has `width` results. `score` takes a batch, how many results are before its own, and those.
    fn run<T: Copy + Default>(
        &mut self,
        rows: Rows<'_>,
        width: usize,
        mut score: impl FnMut(Option<&mut Predictor>, Floats<'_>, usize, &mut [T]) -> Result<()>,
    ) -> Result<Vec<T>> {
        let whole = self.model.forest();
        if rows.features() != whole.features() {
            bail!("the rows have {} features, and the model has {}", rows.features(), whole.features());
        }
        if let Some(gpu) = self.gpu.as_ref().filter(|_| self.on_device.is_none()) {
            let mut forest = Forest::new(whole.features(), whole.base_margins())?;
            let trees = self.trees()?;
            for (tree, output) in whole.trees().take(trees.end).skip(trees.start) {
                forest.push(tree.clone(), output)?;
            }
            self.on_device = Some(Predictor::new(gpu, &forest));
        }
        let mut results = Vec::new();
        reserve(&mut results, rows.len()?.unwrap_or(0).saturating_mul(width))?;
        let mut first_row = 0;
        rows.for_each(&mut |floats| {
            let first = results.len();
            results.resize(first + floats.rows() * width, T::default());
            score(self.on_device.as_mut(), floats.counting_from(first_row), first, &mut results[first..])?;
            first_row += floats.rows();
            Ok(())
        })?;
        Ok(results)
    }
}
