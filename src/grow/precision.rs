//! Whether the fixed-point units were fine enough for a tree.
//!
//! They follow from the job's largest pair and its number of rows, so one outlier can make them too coarse for a leaf of
//! ordinary rows. A bound rules that out for nearly every tree. The others are checked row by row, on the host. All ranks
//! judge by the same whole numbers, however the rows are sharded.

use super::{draft::Draft, ranks::Peers, stepper::Stepper};
use crate::{
    Error, ReduceOp, Result,
    tree::{Node, Tree, gradients::quantise, search::LEAST_GAIN},
};

/// Rounding may change a leaf's sums by this share of their terms' magnitudes.
const TOLERANCE: f64 = 1.0 / 16_384.0;

/// Or it may cost this much loss, which is far under any gain.
const NEGLIGIBLE_LOSS: f64 = LEAST_GAIN as f64 / 100.0;

/// Errors are counted in parts of a unit. Those of 2⁴⁰ rows still fit in 64 bits.
const PARTS: f64 = (1 << 20) as f64;

pub(super) struct TooCoarse {
    /// The job's sums of magnitudes, which give the finest units that cannot overflow.
    pub sums: [f64; 2],
    /// For when those are too coarse as well.
    pub error: Error,
}

/// Every rank calls it. `l2` is the option.
pub(super) fn check(
    peers: Peers<'_>,
    stepper: &Stepper,
    draft: &Draft<'_>,
    tree: &Tree,
    l2: f32,
) -> Result<Option<TooCoarse>> {
    let units = stepper.units;
    let weighs = |&(_, node): &(usize, &Node)| node.branch.is_none() && node.hessian > 0.0;
    let leaves = || {
        tree.nodes
            .iter()
            .enumerate()
            .filter(weighs)
            .map(|(number, leaf)| (number, leaf, leaf.hessian + f64::from(l2)))
    };
    let negligible = |divisor: f64| (NEGLIGIBLE_LOSS * divisor).sqrt();
    let holds = |[gradient, hessian]: [f64; 2], magnitude: f64, divisor: f64| {
        hessian <= TOLERANCE * divisor && gradient <= TOLERANCE * magnitude + negligible(divisor)
    };

    let mut most_rows = draft.most_rows();
    peers.all_reduce(&mut most_rows, ReduceOp::Sum)?;
    if leaves().all(|(number, leaf, divisor)| {
        holds(units.map(|unit| unit * most_rows[number] as f64), leaf.gradient.abs(), divisor)
    }) {
        return Ok(None);
    }

    let (pairs, sample) = peers.agree(stepper.read_rows(draft, tree))?;
    // For each node: the errors of both sums, and the gradients' magnitudes.
    let mut tallies = vec![[0; 3]; tree.nodes.len()];
    for (row, leaf) in sample {
        let fixed = quantise(pairs[row], units);
        let [gradient, hessian] =
            [0, 1].map(|i| ((fixed[i] - f64::from(pairs[row][i]) / units[i]).abs() * PARTS).ceil());
        tallies[leaf]
            .iter_mut()
            .zip([gradient, hessian, fixed[0].abs()])
            .for_each(|(sum, term)| *sum += term as u64);
    }
    peers.all_reduce(tallies.as_flattened_mut(), ReduceOp::Sum)?;
    let is_right = |(number, _, divisor): (usize, &Node, f64)| {
        let errors = [0, 1].map(|i| tallies[number][i] as f64 / PARTS * units[i]);
        let magnitude = tallies[number][2] as f64 * units[0] + errors[0];
        holds(errors, magnitude, divisor)
            || errors[0] + magnitude * errors[1] / divisor <= negligible(divisor)
    };
    if leaves().all(is_right) { Ok(None) } else { survey(peers, &pairs, units).map(Some) }
}

fn survey(peers: Peers<'_>, pairs: &[[f32; 2]], units: [f64; 2]) -> Result<TooCoarse> {
    let magnitudes = |i: usize| pairs.iter().map(move |pair| pair[i].abs()).filter(|&value| value > 0.0);
    let mut sums =
        [0, 1].map(|i| magnitudes(i).map(|value| (f64::from(value) / units[i]).ceil() as u64).sum());
    let mut least = [0, 1].map(|i| magnitudes(i).fold(f32::INFINITY, f32::min).to_bits().into());
    let mut most = [0, 1].map(|i| magnitudes(i).fold(0.0, f32::max).to_bits().into());
    peers.all_reduce(&mut sums, ReduceOp::Sum)?;
    peers.all_reduce(&mut least, ReduceOp::Min)?;
    peers.all_reduce(&mut most, ReduceOp::Max)?;
    let [gradients, hessians] = [0, 1].map(|i| {
        let [least, most] = [least[i].min(most[i]), most[i]].map(|bits| f32::from_bits(bits as u32));
        format!("from {least:e} to {most:e}")
    });
    Ok(TooCoarse {
        sums: [0, 1].map(|i| sums[i] as f64 * units[i]),
        error: Error::invalid(format!(
            "gradients have magnitudes {gradients} and hessians {hessians}, and 64-bit sums cannot hold that range: a leaf's rows \
             must be at least about 1e-14 of all rows together; clip the largest labels or weights"
        )),
    })
}
