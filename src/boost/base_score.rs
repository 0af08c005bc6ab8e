//! XGBoost's estimate of `base_score`, from the whole job's labels.

use super::{
    Objective, Params,
    link::{EPSILON, logistic},
    select::{Grouped, key},
};
use crate::{
    Poller, Result,
    grow::{ExactSum, Peers},
};

struct Labelled<'a, M> {
    peers: &'a Peers<M>,
    labels: &'a [f32],
    weights: Option<&'a [f32]>,
}

/// One for each output. `weights` include `scale_pos_weight`, and the job's are not all 0.
pub(super) fn estimate(
    peers: &Peers<impl Poller>,
    params: &Params,
    labels: &[f32],
    weights: Option<&[f32]>,
) -> Result<Vec<f32>> {
    let job = Labelled { peers, labels, weights };
    // With `scale_pos_weight`, XGBoost takes a Newton step from a margin of 0 in place of the mean.
    let is_scaled = params.scale_pos_weight != 1.0;
    let score = match params.objective {
        Objective::Softprob | Objective::Softmax => return job.class_margins(params.outputs()),
        Objective::AbsoluteError | Objective::Quantile => return job.quantiles(params.quantiles()),
        Objective::PseudoHuber => job.huber(params.huber_slope.into())?,
        Objective::Logistic | Objective::LogisticRegression if is_scaled => {
            logistic(job.newton_step(|label| [0.5 - label, 0.25])?)
        }
        Objective::Gamma if is_scaled => {
            libm::expf(job.newton_step(|label| [1.0 - label, label])?).max(EPSILON)
        }
        // A mean of 0 has no logarithm.
        Objective::Poisson | Objective::Tweedie => {
            Some(job.mean()?).filter(|&mean| mean > 0.0).unwrap_or(EPSILON)
        }
        _ => job.mean()?,
    };
    Ok(vec![score])
}

impl<M: Poller> Labelled<'_, M> {
    fn weighted(&self) -> impl Iterator<Item = (f32, f32)> {
        (self.labels.iter().enumerate())
            .map(|(row, &label)| (label, self.weights.map_or(1.0, |weights| weights[row])))
    }

    /// `pair` gives a label's gradient and hessian.
    fn newton_step(&self, pair: impl Fn(f64) -> [f64; 2]) -> Result<f32> {
        let mut sums = [ExactSum::default(); 2];
        for (label, weight) in self.weighted() {
            sums.iter_mut()
                .zip(pair(label.into()))
                .for_each(|(sum, term)| sum.add_wide(term * f64::from(weight)));
        }
        let totals = self.peers.totals(&sums)?;
        Ok((0.0 - totals[0] / totals[1]) as f32)
    }

    fn mean(&self) -> Result<f32> {
        self.newton_step(|label| [-label, 1.0])
    }

    /// Where labels are far from 0, the Newton step lands far past them all, and training does not find its way back.
    /// The median then takes its place.
    fn huber(&self, slope: f64) -> Result<f32> {
        let step = self.newton_step(|label| {
            let square = 1.0 + (label / slope) * (label / slope);
            [-label / square.sqrt(), 1.0 / (square * square.sqrt())]
        })?;
        let spread = self.quantiles(&[0.0, 0.5, 1.0])?;
        Ok(if (spread[0]..=spread[2]).contains(&step) { step } else { spread[1] })
    }

    fn quantiles(&self, alphas: &[f32]) -> Result<Vec<f32>> {
        let keys: Vec<_> = self.labels.iter().copied().map(key).collect();
        let weights = self.weights.map(|weights| self.peers.whole_weights(weights)).transpose()?;
        let labels = Grouped { keys: &keys, group_of: None, groups: 1, weights: weights.as_deref() };
        alphas.iter().map(|&alpha| Ok(labels.quantiles(self.peers, alpha)?[0].unwrap_or(0.0))).collect()
    }

    /// The logarithms of the classes' shares, less their mean.
    fn class_margins(&self, classes: usize) -> Result<Vec<f32>> {
        let mut sums = vec![ExactSum::default(); classes];
        self.weighted().for_each(|(label, weight)| sums[label as usize].add(weight));
        let totals = self.peers.totals(&sums)?;
        let all: f64 = totals.iter().sum();
        let logs: Vec<_> = totals.iter().map(|total| libm::log(total / all + f64::from(EPSILON))).collect();
        let mean = logs.iter().sum::<f64>() / classes as f64;
        Ok(logs.iter().map(|log| (log - mean) as f32).collect())
    }
}
