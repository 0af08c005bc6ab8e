//! The rules that a split must keep.

use crate::{Result, tree::kernels::Rule};

/// A gain must be over this, as in XGBoost.
pub(crate) const LEAST_GAIN: f32 = 1e-6;

/// The regularisation of a [`SplitSearch`](super::SplitSearch). The defaults give XGBoost's default behaviour.
#[derive(Clone, Copy, Debug, PartialEq, derive_setters::Setters)]
#[must_use]
pub struct SplitOptions {
    /// Sets how far gradient sums shrink towards zero: XGBoost's `alpha`. The default is 0.
    l1: f32,
    /// Sets what is added to hessian sums: XGBoost's `lambda`. The default is 1.
    pub(crate) l2: f32,
    /// Sets the least hessian sum of a child. The default is 1.
    pub(crate) min_child_weight: f32,
    /// Sets the gain that a split must reach: XGBoost's `gamma`. The default is 0. As there, a gain must also be over 1e-6.
    min_gain: f32,
    /// Sets the greatest magnitude of a weight, before any learning rate. The default, 0, sets no limit.
    max_delta_step: f32,
    /// Sets the least number of rows in a child: LightGBM's `min_data_in_leaf`. The default is 0. Over 1, the
    /// search needs [counts](super::SearchExtras::counts), which double the size of the histograms.
    min_child_rows: u64,
    /// A feature with fewer categories than this splits one of them from the rest: XGBoost's
    /// `max_cat_to_onehot`. Other features sort theirs by weight. The default is 4.
    pub(super) max_one_hot: u32,
    /// A split of sorted categories sends fewer than this many right: XGBoost's `max_cat_threshold`. So 1
    /// allows no such split. The default is 64.
    pub(super) max_category_set: u32,
}

impl Default for SplitOptions {
    fn default() -> Self {
        Self {
            l1: 0.0,
            l2: 1.0,
            min_child_weight: 1.0,
            min_gain: 0.0,
            max_delta_step: 0.0,
            min_child_rows: 0,
            max_one_hot: 4,
            max_category_set: 64,
        }
    }
}

impl SplitOptions {
    /// A child has a positive hessian, and so at least one row.
    pub(crate) fn needs_counts(self) -> bool {
        self.min_child_rows > 1
    }

    pub(super) fn clips(self) -> bool {
        self.max_delta_step != 0.0
    }

    pub(crate) fn rule(self) -> Result<Rule> {
        let named = [
            ("l1", self.l1),
            ("l2", self.l2),
            ("min_child_weight", self.min_child_weight),
            ("min_gain", self.min_gain),
            ("max_delta_step", self.max_delta_step),
        ];
        if let Some((name, value)) = named.iter().find(|(_, value)| !(0.0..f32::INFINITY).contains(value)) {
            bail!("{name} is {value}, and must be finite and at least 0");
        }
        if self.max_category_set == 0 {
            bail!("max_category_set is 0, and must be at least 1");
        }
        let [l1, l2, min_child_weight, _, step] = named.map(|(_, value)| value.abs().to_bits());
        Ok(Rule {
            l1,
            l2,
            min_child_weight,
            min_gain: self.min_gain.next_down().max(LEAST_GAIN).to_bits(),
            max_delta_step: if self.clips() { step } else { f32::INFINITY.to_bits() },
            min_rows_low: self.min_child_rows as u32,
            min_rows_high: (self.min_child_rows >> 32) as u32,
            unused: 0,
        })
    }
}
