//! The objectives and the metrics, and the labels that each takes.

use crate::{Result, error::check_limit, grow::quantiles::check_weights};

/// As `SOFTMAX_UNIT` in `shaders/shared/rows_in_classes.wgsl` allows.
const MAX_CLASSES: usize = 1 << 17;

/// What a booster minimises. The built-in ones are XGBoost's, and give the same bits on every driver.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Objective {
    /// `reg:squarederror`.
    SquaredError,
    /// `binary:logistic`, for labels from 0 to 1.
    Logistic,
    /// `multi:softprob`. A label is the index of a class.
    Softmax {
        /// From 2 to 131,072.
        classes: usize,
    },
    /// `count:poisson`, for labels of at least 0.
    Poisson {
        /// Hessians are raised by its exponential. XGBoost's default is 0.7, which it also gives to
        /// [the search](crate::tree::SplitOptions::max_delta_step).
        max_delta_step: f32,
    },
    /// `reg:gamma`, for positive labels.
    Gamma,
    /// `reg:tweedie`, for labels of at least 0.
    Tweedie {
        /// At least 1 and under 2. XGBoost's default is 1.5.
        variance_power: f32,
    },
    /// `reg:pseudohubererror`.
    PseudoHuber {
        /// It is positive. XGBoost's default is 1.
        slope: f32,
    },
    /// WGSL that defines `fn pair(margin: f32, label: f32) -> vec2<f32>`: a row's gradient and hessian, before its weight.
    /// It may call the functions of [`exact_wgsl`](super::exact_wgsl). Metrics take its margins as predictions.
    /// It is joined to ringfold's kernel, so names such as `params`, `labels` and `weights` are taken.
    Wgsl(String),
}

/// A weighted mean over rows. All but `Loss` judge the prediction that a margin stands for, such as a probability.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// What XGBoost reports for the objective by default: `rmse`, `logloss`, `mlogloss`, `poisson-nloglik`, `gamma-deviance`,
    /// `tweedie-nloglik` or `mphe`.
    Loss,
    /// For labels that are classes, the share of rows that are put in the wrong one: `error` or `merror`.
    Error,
    /// The root mean squared error.
    Rmse,
    /// The same, for the logarithms of 1 plus each value.
    Rmsle,
    /// The mean absolute error.
    Mae,
    /// The same, as a share of each label.
    Mape,
}

impl Objective {
    /// How many margins a row has.
    pub fn classes(&self) -> usize {
        if let Self::Softmax { classes } = *self { classes } else { 1 }
    }

    /// Its flag in `shaders/shared/losses.wgsl`, and its one number.
    pub(super) fn in_shader(&self) -> (&'static str, f32) {
        match *self {
            Self::SquaredError => ("SQUARED_ERROR", 0.0),
            Self::Logistic => ("LOGISTIC", 0.0),
            Self::Softmax { .. } => ("SOFTMAX", 0.0),
            Self::Poisson { max_delta_step } => ("POISSON", max_delta_step),
            Self::Gamma => ("GAMMA", 0.0),
            Self::Tweedie { variance_power } => ("TWEEDIE", variance_power),
            Self::PseudoHuber { slope } => ("PSEUDO_HUBER", slope),
            Self::Wgsl(_) => ("CUSTOM", 0.0),
        }
    }

    fn check_settings(&self) -> Result<()> {
        match *self {
            Self::Softmax { classes: classes @ ..2 } => {
                bail!("softmax has {classes} classes, and needs at least 2")
            }
            Self::Softmax { classes } => {
                check_limit("the number of classes", classes as u64, MAX_CLASSES as u64)
            }
            Self::Poisson { max_delta_step } if !(0.0..f32::INFINITY).contains(&max_delta_step) => {
                bail!("max_delta_step is {max_delta_step}, and must be finite and at least 0")
            }
            Self::Tweedie { variance_power } if !(1.0..2.0).contains(&variance_power) => {
                bail!("variance_power is {variance_power}, and must be at least 1 and under 2")
            }
            Self::PseudoHuber { slope } if !(1e-18..=1e18).contains(&slope) => {
                bail!("slope is {slope}, and must be from 1e-18 to 1e18")
            }
            _ => Ok(()),
        }
    }

    /// Checks its settings, and the labels and weights, as [`Labels::new`](super::Labels::new) does.
    pub fn check(&self, labels: &[f32], weights: Option<&[f32]>) -> Result<()> {
        self.check_settings()?;
        check_limit("the number of rows", labels.len() as u64, u32::MAX.into())?;
        self.check_labels(labels)?;
        weights.map_or(Ok(()), |weights| check_weights(weights, labels.len()))
    }

    fn check_labels(&self, labels: &[f32]) -> Result<()> {
        let classes = self.classes();
        let (is_allowed, allowed): (&dyn Fn(f32) -> bool, _) = match self {
            Self::Logistic => (&|label| (0.0..=1.0).contains(&label), "from 0 to 1".into()),
            Self::Softmax { .. } => (
                &|label| (0.0..classes as f32).contains(&label) && label.fract() == 0.0,
                format!("a whole number from 0 to {}", classes - 1),
            ),
            Self::Poisson { .. } | Self::Tweedie { .. } => {
                (&|label| (0.0..f32::INFINITY).contains(&label), "finite and at least 0".into())
            }
            Self::Gamma => (&|label| label > 0.0 && label.is_finite(), "finite and over 0".into()),
            _ => (&f32::is_finite, "finite".into()),
        };
        match labels.iter().position(|&label| !is_allowed(label)) {
            Some(row) => bail!("row {row} has the label {}, which must be {allowed}", labels[row]),
            None => Ok(()),
        }
    }

    pub(super) fn check_metric(&self, metric: Metric) -> Result<()> {
        match (self, metric) {
            (Self::Wgsl(_), Metric::Loss) => {
                bail!("an objective in WGSL has no loss of its own; choose another metric")
            }
            (Self::Tweedie { variance_power: 1.0 }, Metric::Loss) => {
                bail!("Tweedie's loss is infinite at a variance_power of 1; choose another metric")
            }
            (Self::Softmax { .. }, Metric::Loss | Metric::Error) => Ok(()),
            (Self::Softmax { .. }, _) => {
                bail!("the metric {metric:?} needs one margin for each row, and softmax has several")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn has_root(&self, metric: Metric) -> bool {
        matches!((self, metric), (_, Metric::Rmse | Metric::Rmsle) | (Self::SquaredError, Metric::Loss))
    }
}
