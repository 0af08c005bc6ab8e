//! The objectives that the booster trains.

use std::str::FromStr;

use strum::VariantArray;

use super::link::Link;
use crate::{Error, Result};

/// What training minimises. It prints and parses as XGBoost's name. Its settings are in [`Params`](super::Params).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[non_exhaustive]
pub enum Objective {
    /// `reg:squarederror`.
    #[default]
    #[strum(to_string = "reg:squarederror")]
    SquaredError,
    /// `binary:logistic`, for labels from 0 to 1. It predicts a probability.
    #[strum(to_string = "binary:logistic")]
    Logistic,
    /// `reg:logistic`: the same, but its own metric is `rmse`.
    #[strum(to_string = "reg:logistic")]
    LogisticRegression,
    /// `multi:softprob`, with `num_class`. It predicts each class's probability.
    #[strum(to_string = "multi:softprob")]
    Softprob,
    /// `multi:softmax`: the same, but it predicts the likeliest class.
    #[strum(to_string = "multi:softmax")]
    Softmax,
    /// `count:poisson`, for labels of at least 0.
    #[strum(to_string = "count:poisson")]
    Poisson,
    /// `reg:gamma`, for positive labels.
    #[strum(to_string = "reg:gamma")]
    Gamma,
    /// `reg:tweedie`, with `tweedie_variance_power`, for labels of at least 0.
    #[strum(to_string = "reg:tweedie")]
    Tweedie,
    /// `reg:pseudohubererror`, with `huber_slope`.
    #[strum(to_string = "reg:pseudohubererror")]
    PseudoHuber,
    /// `reg:absoluteerror`. Each leaf is refitted to the median of its rows' residuals.
    #[strum(to_string = "reg:absoluteerror")]
    AbsoluteError,
    /// `reg:quantileerror`, with an output for each `quantile_alpha`. Each leaf is refitted to that quantile.
    #[strum(to_string = "reg:quantileerror")]
    Quantile,
}

impl Objective {
    pub(super) fn link(self) -> Link {
        Link::of(&self.to_string()).expect("each objective is one of XGBoost's")
    }

    /// XGBoost applies `scale_pos_weight` in these.
    pub(super) fn scales_positives(self) -> bool {
        matches!(self, Self::SquaredError | Self::Logistic | Self::LogisticRegression | Self::Gamma)
    }
}

impl FromStr for Objective {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase().replace("reg:linear", "reg:squarederror");
        Self::VARIANTS.iter().copied().find(|known| known.to_string() == name).ok_or_else(|| {
            let names: Vec<_> = Self::VARIANTS.iter().map(Self::to_string).collect();
            Error::invalid(format!(
                "ringfold does not train the objective {text:?}; it has {}",
                names.join(", ")
            ))
        })
    }
}
