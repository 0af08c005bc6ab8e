//! One rank's training.

use std::ops::ControlFlow;

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use ringfold::{
    Result,
    boost::{Dataset, Params, Round, Rows, Trainer},
    bytemuck,
    grow::Alone,
};

use crate::{
    device::Device,
    error::{attached, detached},
    model::{Model, PlainSchema, schema},
    rank::Rank,
    rows::Source,
};

#[pyfunction]
pub fn parameter_names() -> &'static [&'static str] {
    Params::NAMES
}

#[pyfunction]
pub fn are_same_params(
    py: Python<'_>,
    one: Vec<(String, String)>,
    other: Vec<(String, String)>,
) -> PyResult<bool> {
    detached(py, || Ok(Params::parse(one)? == Params::parse(other)?))
}

#[derive(FromPyObject)]
pub struct Set<'py> {
    rows: Source,
    labels: PyReadonlyArray1<'py, f32>,
    weights: Option<PyReadonlyArray1<'py, f32>>,
    base_margins: Option<PyReadonlyArray1<'py, f32>>,
    row_indices: Option<Vec<(u64, u64)>>,
}

/// The attributes of `ringfold._planning.Plan`.
#[derive(FromPyObject)]
pub struct Plan {
    params: Vec<(String, String)>,
    schema: PlainSchema,
    start: Option<Py<Model>>,
    /// Each validation set's index among the sets. The training set's is 0.
    validation: Vec<usize>,
    objective: Option<Py<PyAny>>,
    metrics: Vec<(String, bool, Py<PyAny>)>,
    on_round: Py<PyAny>,
    /// `on_round` gets the model after every this many rounds, or with 0 never.
    checkpoint_rounds: usize,
}

/// Calls a function of Python's with copies, which it may keep or change.
fn call<'py>(
    function: &Bound<'py, PyAny>,
    values: &[f32],
    labels: &[f32],
    weights: Option<&[f32]>,
) -> PyResult<Bound<'py, PyAny>> {
    let copy = |values: &[f32]| PyArray1::from_slice(function.py(), values);
    function.call1((copy(values), copy(labels), weights.map(copy)))
}

impl Plan {
    fn trainer<'a>(&'a self, params: &'a Params, sets: &'a [Dataset<'a>]) -> Trainer<'a> {
        let mut trainer = Trainer::new(params, &sets[0]).on_round(|round| self.report(round));
        for (number, &set) in self.validation.iter().enumerate() {
            trainer = trainer.validate(&format!("validation_{number}"), &sets[set]);
        }
        if let Some(start) = &self.start {
            trainer = trainer.resume(&start.get().0);
        }
        if let Some(objective) = &self.objective {
            trainer = trainer.host_objective(|margins, labels, weights, pairs| {
                attached(|py| {
                    let own: PyReadonlyArray1<'_, f32> =
                        call(objective.bind(py), margins, labels, weights)?.extract()?;
                    bytemuck::cast_slice_mut(pairs).copy_from_slice(own.as_slice()?);
                    Ok(())
                })
            });
        }
        for (name, is_maximised, metric) in &self.metrics {
            trainer = trainer.host_metric(name, *is_maximised, |predictions, labels, weights| {
                attached(|py| call(metric.bind(py), predictions, labels, weights)?.extract())
            });
        }
        trainer
    }

    fn report(&self, round: &Round<'_>) -> Result<ControlFlow<()>> {
        let scores: Vec<_> =
            round.scores.iter().map(|score| (&score.set, &score.metric, score.value)).collect();
        let checkpoint =
            (round.index + 1).is_multiple_of(self.checkpoint_rounds).then(|| Model(round.model.clone()));
        attached(|py| self.on_round.call1(py, (round.index, scores, checkpoint)))?;
        Ok(ControlFlow::Continue(()))
    }
}

#[pyfunction]
pub fn train(
    py: Python<'_>,
    plan: Plan,
    sets: Vec<Set<'_>>,
    device: &Device,
    rank: Option<&Rank>,
) -> PyResult<Model> {
    let readers: Vec<_> = sets.iter().map(|set| set.rows.reader()).collect();
    let ranges = |runs: &Vec<(u64, u64)>| Vec::from_iter(runs.iter().map(|&(start, end)| start..end));
    let runs: Vec<_> = sets.iter().map(|set| set.row_indices.as_ref().map(ranges)).collect();
    let mut datasets = Vec::new();
    for ((set, reader), runs) in sets.iter().zip(&readers).zip(&runs) {
        let mut data = Dataset::new(Rows::batches(set.rows.features(), reader), set.labels.as_slice()?);
        if let Some(weights) = &set.weights {
            data = data.weights(weights.as_slice()?);
        }
        if let Some(base_margins) = &set.base_margins {
            data = data.base_margins(base_margins.as_slice()?);
        }
        datasets.push(runs.as_deref().into_iter().fold(data, Dataset::row_indices));
    }
    detached(py, || {
        let training = datasets.remove(0).schema(schema(plan.schema.clone())?);
        datasets.insert(0, training);
        let params = Params::parse(plan.params.iter().map(|(name, value)| (name, value)))?;
        let trainer = plan.trainer(&params, &datasets);
        match rank {
            Some(rank) => trainer.train(&rank.0, &device.0).map(Model),
            None => trainer.train(&Alone, &device.0).map(Model),
        }
    })
}
