//! From margins to predictions. It uses `libm`, which rounds alike on every machine.

use crate::Result;

/// XGBoost keeps probabilities this far from 0 and 1 before it takes their logarithms.
pub(super) const EPSILON: f32 = 1e-6;

/// How an objective turns a row's margins into its prediction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Link {
    Identity,
    Logit,
    Log,
    /// Each class's probability.
    Softmax,
    /// The index of the likeliest class.
    Class,
    /// The margins in ascending order, so that quantiles do not cross.
    Sorted,
    /// 1 for a positive margin, and otherwise 0.
    Sign,
}

impl Link {
    /// For any of XGBoost's objectives, also those that ringfold does not train.
    pub(super) fn of(objective: &str) -> Option<Self> {
        Some(match objective {
            "reg:squarederror"
            | "reg:linear"
            | "reg:squaredlogerror"
            | "reg:pseudohubererror"
            | "reg:absoluteerror"
            | "binary:logitraw"
            | "rank:pairwise"
            | "rank:ndcg"
            | "rank:map" => Self::Identity,
            "binary:logistic" | "reg:logistic" => Self::Logit,
            "count:poisson" | "reg:gamma" | "reg:tweedie" | "survival:cox" | "survival:aft" => Self::Log,
            "multi:softprob" => Self::Softmax,
            "multi:softmax" => Self::Class,
            "reg:quantileerror" => Self::Sorted,
            "binary:hinge" => Self::Sign,
            _ => return None,
        })
    }

    pub(super) fn has_classes(self) -> bool {
        matches!(self, Self::Softmax | Self::Class)
    }

    /// The same, but with a prediction for each margin.
    pub(super) fn for_each_output(self) -> Self {
        if self == Self::Class { Self::Softmax } else { self }
    }

    pub(super) fn base_margin(self, base_score: f32) -> Result<f32> {
        match self {
            Self::Logit if (0.0..=1.0).contains(&base_score) => {
                Ok(-libm::logf(1.0 / base_score.clamp(EPSILON, 1.0 - EPSILON) - 1.0))
            }
            Self::Logit => bail!("base_score is {base_score}, and for this objective must be from 0 to 1"),
            Self::Log if base_score > 0.0 => Ok(libm::logf(base_score)),
            Self::Log => bail!("base_score is {base_score}, and for this objective must be over 0"),
            _ => Ok(base_score),
        }
    }

    /// `margins` go row after row, with `outputs` in each.
    pub(super) fn apply(self, mut margins: Vec<f32>, outputs: usize) -> Vec<f32> {
        let mut each =
            |prediction: fn(f32) -> f32| margins.iter_mut().for_each(|own| *own = prediction(*own));
        match self {
            Self::Identity => {}
            Self::Logit => each(logistic),
            Self::Log => each(libm::expf),
            Self::Sign => each(|margin| f32::from(margin > 0.0)),
            Self::Sorted => margins.chunks_mut(outputs).for_each(|row| row.sort_by(f32::total_cmp)),
            Self::Softmax => margins.chunks_mut(outputs).for_each(softmax),
            Self::Class => return margins.chunks(outputs).map(|row| likeliest(row) as f32).collect(),
        }
        margins
    }
}

pub(super) fn logistic(margin: f32) -> f32 {
    1.0 / (libm::expf((-margin).min(88.7)) + 1.0)
}

/// The first, in a tie.
fn likeliest(margins: &[f32]) -> usize {
    (1..margins.len()).fold(0, |best, class| if margins[class] > margins[best] { class } else { best })
}

fn softmax(margins: &mut [f32]) {
    let greatest = margins[likeliest(margins)];
    margins.iter_mut().for_each(|own| *own = libm::expf(*own - greatest));
    let sum = margins.iter().copied().map(f64::from).sum::<f64>() as f32;
    margins.iter_mut().for_each(|own| *own /= sum);
}
