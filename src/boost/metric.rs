//! The metrics, by XGBoost's names.

use std::str::FromStr;

use strum::IntoEnumIterator;

use crate::{Error, Result};

/// What a validation set is judged by. It prints and parses as XGBoost's name. All are weighted, and are over the whole job's rows.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Metric {
    /// The root mean squared error.
    Rmse,
    /// The same, for the logarithms of 1 plus each value.
    Rmsle,
    /// The mean absolute error.
    Mae,
    /// The same, as a share of each label.
    Mape,
    /// The log loss of a probability.
    Logloss,
    /// The share of rows whose prediction is on the wrong side of 0.5.
    Error,
    /// `error@t`: the same, for another threshold.
    #[strum(to_string = "error@{0}")]
    ErrorAt(f32),
    /// The log loss among several classes.
    Mlogloss,
    /// The share of rows that are put in the wrong one of several classes.
    Merror,
    /// The area under the ROC curve. With several classes, it is the mean of each against the rest, by their weights.
    Auc,
    /// The area under the curve of precision and recall. With several classes, it is their plain mean.
    Aucpr,
    /// Poisson's negative log likelihood.
    PoissonNloglik,
    /// The gamma deviance.
    GammaDeviance,
    /// `tweedie-nloglik@p`: Tweedie's negative log likelihood, for a variance power.
    #[strum(to_string = "tweedie-nloglik@{0}")]
    TweedieNloglik(f32),
    /// The mean pseudo-Huber error, for `huber_slope`.
    Mphe,
    /// The pinball loss, as a mean over `quantile_alpha`.
    Quantile,
}

impl Metric {
    /// Whether more is better.
    pub fn is_maximised(self) -> bool {
        matches!(self, Self::Auc | Self::Aucpr)
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_lowercase();
        let number = |text: &str| text.parse().ok().filter(|number: &f32| number.is_finite());
        let found = match name.split_once('@') {
            Some(("error", threshold)) => number(threshold).map(Self::ErrorAt),
            Some(("tweedie-nloglik", power)) => number(power).map(Self::TweedieNloglik),
            _ => Self::iter().find(|known| known.to_string() == name),
        };
        found.ok_or_else(|| {
            let names: Vec<_> =
                Self::iter().map(|known| known.to_string().replace("@0", "@NUMBER")).collect();
            Error::invalid(format!("ringfold has no metric {text:?}; it has {}", names.join(", ")))
        })
    }
}
