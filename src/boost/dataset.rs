//! One rank's rows, with their labels.

use std::ops::Range;

use super::{Categories, Rows, Schema};
use crate::{Result, error::check_len, grow, tree::Batches};

/// One rank's rows, for training or for validation. It only borrows them, and is checked when it is used.
#[derive(Clone, derive_more::Debug)]
#[debug("Dataset of {} labels, and {rows:?}", labels.len())]
#[must_use]
pub struct Dataset<'a> {
    pub(super) rows: Rows<'a>,
    pub(super) labels: &'a [f32],
    pub(super) weights: Option<&'a [f32]>,
    pub(super) base_margins: Option<&'a [f32]>,
    pub(super) row_indices: Option<&'a [Range<u64>]>,
    pub(super) schema: Schema,
}

impl<'a> Dataset<'a> {
    /// Each row has a label. For several classes, that is the index of its class.
    pub fn new(rows: Rows<'a>, labels: &'a [f32]) -> Self {
        Self { rows, labels, weights: None, base_margins: None, row_indices: None, schema: Schema::default() }
    }

    /// Sets each row's weight, which is finite and at least 0. It counts in the cuts, the gradients and the metrics.
    pub fn weights(self, weights: &'a [f32]) -> Self {
        Self { weights: Some(weights), ..self }
    }

    /// Sets the margins that rows start from, in place of the model's `base_score`. They go row after row, with one for each
    /// of the model's outputs.
    pub fn base_margins(self, base_margins: &'a [f32]) -> Self {
        Self { base_margins: Some(base_margins), ..self }
    }

    /// Says where these rows are among the job's, as [`Grower::set_row_indices`](grow::Grower::set_row_indices) does. By default, rank 0's come first.
    /// A [metric of your own](super::Trainer::host_metric) gets the rows in that order.
    pub fn row_indices(self, runs: &'a [Range<u64>]) -> Self {
        Self { row_indices: Some(runs), ..self }
    }

    /// Makes these features categorical.
    pub fn categorical(mut self, features: &[usize]) -> Self {
        for &feature in features {
            self.schema.categorical.entry(feature).or_insert(Categories::Unnamed);
        }
        self
    }

    /// Names the features, or makes some categorical and names their categories.
    pub fn schema(mut self, schema: Schema) -> Self {
        self.schema.names = schema.names;
        self.schema.categorical.extend(schema.categorical);
        self
    }

    /// Checks all that needs no pass over the features.
    pub(super) fn check(&self, objective: &grow::Objective, outputs: usize) -> Result<()> {
        let rows = self.rows.len()?.unwrap_or(self.labels.len());
        self.check_rows(rows)?;
        if let Some(runs) = self.row_indices {
            let lens = runs.iter().map(|run| run.end.saturating_sub(run.start) as usize);
            check_len("the list of row indices", lens.fold(0, usize::saturating_add), rows)?;
        }
        self.schema.check(self.rows.features())?;
        objective.check(self.labels, self.weights)?;
        let Some(margins) = self.base_margins else { return Ok(()) };
        check_len("the list of base margins", margins.len(), rows.saturating_mul(outputs))?;
        match margins.iter().position(|margin| !margin.is_finite()) {
            Some(at) => {
                bail!("row {} has the base margin {}, which must be finite", at / outputs, margins[at])
            }
            None => Ok(()),
        }
    }

    pub(super) fn check_rows(&self, rows: usize) -> Result<()> {
        check_len("the list of labels", self.labels.len(), rows)
    }

    pub(super) fn weight(&self, row: usize) -> f32 {
        self.weights.map_or(1.0, |weights| weights[row])
    }
}
