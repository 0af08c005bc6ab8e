//! The exact area under a curve of the whole job's predictions.
//!
//! Ranks trade their rows so that each holds a stretch of the curve. Every step of it has the same area wherever the
//! stretches end, and those areas are summed with no rounding.

use super::select::key;
use crate::{
    Communicator, Poller, Result,
    grow::{ExactSum, Peers},
};

/// Each rank offers this many of its keys, for choosing the stretches.
const SAMPLES: usize = 64;

/// A key that falls as the prediction rises, and the positive and the negative weight that have it.
type Step = [u64; 3];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Curve {
    Roc,
    PrecisionRecall,
}

fn merge(steps: &mut Vec<Step>) {
    steps.sort_unstable_by_key(|step| step[0]);
    steps.dedup_by(|later, kept| {
        let is_same = later[0] == kept[0];
        if is_same {
            *kept = [kept[0], kept[1] + later[1], kept[2] + later[2]];
        }
        is_same
    });
}

/// This rank's stretch of the job's steps.
fn trade(comm: &Communicator<impl Poller>, steps: &[Step]) -> Result<Vec<Step>> {
    let own: Vec<_> = steps.iter().step_by(steps.len() / SAMPLES + 1).map(|step| step[0]).collect();
    let mut samples = Vec::new();
    comm.all_gather_v(&own, &mut samples)?;
    samples.sort_unstable();
    let start = |rank: usize| match samples.get(rank * samples.len() / comm.size()) {
        Some(&first) => steps.partition_point(|step| step[0] < first),
        None => steps.len(),
    };
    let lengths: Vec<_> = (0..comm.size()).map(|rank| 3 * (start(rank + 1) - start(rank))).collect();
    let mut words = Vec::new();
    comm.all_to_all_v(steps.as_flattened(), &lengths, &mut words)?;
    let mut stretch = words.as_chunks().0.to_vec();
    merge(&mut stretch);
    Ok(stretch)
}

impl Curve {
    /// `predictions` go row after row, with `classes` in each. With one, a label is the share of its row that is positive. `weights` are
    /// from [`Peers::whole_weights`]. The area is NaN unless each class has both positive and negative weight.
    pub(super) fn area(
        self,
        peers: &Peers<impl Poller>,
        (predictions, classes): (&[f32], usize),
        labels: &[f32],
        weights: &[u64],
    ) -> Result<f64> {
        let mut sum = 0.0;
        let mut all = 0.0;
        for class in 0..classes {
            let step = |(row, (&label, &weight)): (usize, (&f32, &u64))| {
                let share = if classes == 1 { label } else { f32::from(label == class as f32) };
                let positive = ((weight as f64 * f64::from(share)) as u64).min(weight);
                [(!key(predictions[row * classes + class])).into(), positive, weight - positive]
            };
            let (area, positives) =
                self.of_steps(peers, labels.iter().zip(weights).enumerate().map(step).collect())?;
            let weight = if self == Self::Roc && classes > 1 { positives } else { 1.0 };
            sum += area * weight;
            all += weight;
        }
        Ok(sum / all)
    }

    /// The area, and the job's positive weight.
    fn of_steps(self, peers: &Peers<impl Poller>, mut steps: Vec<Step>) -> Result<(f64, f64)> {
        merge(&mut steps);
        if let Some(comm) = peers.communicator() {
            steps = trade(comm, &steps)?;
        }
        let (mut true_so_far, positives) = peers.sum_before(steps.iter().map(|step| step[1]).sum())?;
        let (mut false_so_far, negatives) = peers.sum_before(steps.iter().map(|step| step[2]).sum())?;
        if positives == 0 || negatives == 0 {
            return Ok((f64::NAN, 0.0));
        }
        let mut sum = ExactSum::default();
        for [_, positive, negative] in steps {
            let before = [true_so_far as f64, false_so_far as f64];
            let area = self.of_step(before, [positive as f64, negative as f64], negatives as f64);
            sum.add_wide(area / positives as f64);
            true_so_far += positive;
            false_so_far += negative;
        }
        Ok((peers.totals(&[sum])?[0].min(1.0), positives as f64))
    }

    /// The area under one step, times the job's positive weight. Along a step, both weights grow at a steady rate.
    fn of_step(
        self,
        [true_before, false_before]: [f64; 2],
        [positive, negative]: [f64; 2],
        negatives: f64,
    ) -> f64 {
        let before = true_before + false_before;
        let own = positive + negative;
        match self {
            Self::Roc => (true_before + positive / 2.0) * negative / negatives,
            Self::PrecisionRecall if positive == 0.0 => 0.0,
            Self::PrecisionRecall if before == 0.0 => positive * positive / own,
            Self::PrecisionRecall => {
                let precision = positive / own;
                precision * (positive + (true_before - precision * before) * libm::log1p(own / before))
            }
        }
    }
}
