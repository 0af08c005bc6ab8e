//! How much a model uses each feature.

use super::{Model, model::reached};

/// What a feature's splits are measured by. It parses from XGBoost's names, such as `total_gain`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Importance {
    /// Their number.
    Weight,
    /// Their mean gain.
    Gain,
    /// The mean hessian sum of their nodes.
    Cover,
    /// The sum of their gains.
    TotalGain,
    /// The sum of their nodes' hessian sums.
    TotalCover,
}

impl Model {
    /// Each feature's importance, as XGBoost's `get_score` gives it. It is 0 for a feature with no splits.
    pub fn importances(&self, kind: Importance) -> Vec<f64> {
        let mut sums = vec![0.0; self.features()];
        let mut splits = vec![0u64; self.features()];
        for (_, node) in self.forest().trees().flat_map(|(tree, _)| reached(tree)) {
            let Some(branch) = &node.branch else { continue };
            splits[branch.feature as usize] += 1;
            sums[branch.feature as usize] += match kind {
                Importance::Weight => 1.0,
                Importance::Gain | Importance::TotalGain => branch.gain.into(),
                Importance::Cover | Importance::TotalCover => node.hessian,
            };
        }
        if matches!(kind, Importance::Gain | Importance::Cover) {
            sums.iter_mut().zip(splits).for_each(|(sum, splits)| *sum /= splits.max(1) as f64);
        }
        sums
    }
}
