//! Early stopping.

use super::{Model, Score};
use crate::Result;

pub(super) struct EarlyStopping {
    patience: usize,
    is_maximised: bool,
    best: Option<(usize, f64)>,
}

impl EarlyStopping {
    pub(super) fn new(patience: usize, is_maximised: bool) -> Self {
        Self { patience, is_maximised, best: None }
    }

    /// The best round of a checkpoint whose run had not yet lost patience.
    pub(super) fn round_to_beat(&self, model: &Model) -> Option<usize> {
        let best = model.best_round()?;
        (1..=self.patience).contains(&model.rounds().checked_sub(best)?).then_some(best)
    }

    /// Takes the score after `round`, marks the best so far in `model`, and returns whether to stop.
    /// If so, it cuts `model` back, so that a checkpoint of this round goes on to the same end.
    pub(super) fn note(&mut self, round: usize, score: &Score, model: &mut Model) -> Result<bool> {
        let Score { set, metric, value } = score;
        if value.is_nan() || (value.is_infinite() && self.best.is_none()) {
            let hint = if metric.starts_with("auc") { "; an area needs rows of every class" } else { "" };
            bail!("early stopping cannot go by the {metric} of {set:?}, which is {value}{hint}");
        }
        let is_better = |best: f64| if self.is_maximised { *value > best } else { *value < best };
        let best = self.best.filter(|&(_, best)| !is_better(best)).unwrap_or((round, *value));
        self.best = Some(best);
        model.set_best(self.best);
        let stops = round - best.0 >= self.patience;
        if stops {
            self.cut_back(model);
        }
        Ok(stops)
    }

    pub(super) fn cut_back(&self, model: &mut Model) {
        self.best.inspect(|&(round, _)| model.truncate(round + 1));
    }
}
