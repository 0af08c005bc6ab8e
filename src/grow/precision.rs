//! Whether the fixed-point units were fine enough for a tree.
//!
//! They follow from the job's largest pair and its number of rows, so one outlier can make them too coarse for a leaf of
//! ordinary rows. The device rules that out for nearly every tree. The others are checked row by row, on the host. All ranks
//! judge by the same whole numbers, however the rows are sharded.

use bytemuck::{Pod, Zeroable};

use super::{
    draft::IMPOSSIBLE,
    ranks::Peers,
    script::{Given, Script},
};
use crate::{
    Error, Poller, ReduceOp, Result,
    tree::{Node, NodeRange, Tree, gradients::quantise, search::LEAST_GAIN, walk::record_grown},
};

/// Rounding may change a leaf's sums by this share of their terms' magnitudes.
const TOLERANCE: f64 = 1.0 / 16_384.0;

/// Rows that may belong in a leaf of their own need less, since a split has only to be found.
const SEARCH_TOLERANCE: f64 = 1.0 / 16.0;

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

/// What rounding has done to the rows of a leaf. Gradients' magnitudes are in units, and the rest in `PARTS`.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    errors: [u64; 2],
    magnitude: u64,
    /// The same for the rows whose hessians are *lost* in the unit, and their true sum. Beside a huge hessian they
    /// change no weight, but they may have hidden the split that would set them apart.
    lost_error: u64,
    lost_magnitude: u64,
    lost_hessian: u64,
}

impl Tally {
    fn add(&mut self, pair: [f32; 2], units: [f64; 2]) {
        let (fixed, exact) = (quantise(pair, units), [0, 1].map(|i| f64::from(pair[i]) / units[i]));
        let errors = [0, 1].map(|i| ((fixed[i] - exact[i]).abs() * PARTS).ceil() as u64);
        self.errors = [0, 1].map(|i| self.errors[i] + errors[i]);
        self.magnitude += fixed[0].abs() as u64;
        if (fixed[1] - exact[1]).abs() > SEARCH_TOLERANCE * exact[1].abs() {
            self.lost_error += errors[1];
            self.lost_magnitude += exact[0].abs().ceil() as u64;
            self.lost_hessian += (exact[1] * PARTS) as u64;
        }
    }
}

/// The rows of this rank that the tree was grown on.
fn sample(script: &mut Script, given: Given<'_>) -> Result<Vec<u32>> {
    if !script.is_sampled(given) {
        return Ok((0..script.stepper.kernels.matrix.rows() as u32).collect());
    }
    // Partitioning has scattered them, so they are drawn again.
    let draw = script.sample(given)?;
    let workspace = &script.stepper.workspace;
    let roots: Vec<_> =
        (0..workspace.rows.len()).map(|page| workspace.histogram_work(page, 0).part(0, 8)).collect();
    roots.iter().try_for_each(|&root| script.gpu.write(root, &[0; 8]))?;
    let ranges = bytemuck::pod_collect_to_vec::<_, NodeRange>(&script.gpu.run_and_read(&[draw], &roots)?);
    let pages = workspace.rows.iter().zip(ranges).map(|(rows, range)| rows.view(range.positions())?.to_vec());
    Ok(pages.collect::<Result<Vec<_>>>()?.concat())
}

/// This rank's pairs, and what rounding has done to its rows in each node.
fn tally(
    script: &mut Script,
    given: Given<'_>,
    tree: &Tree,
    units: [f64; 2],
) -> Result<(Vec<[f32; 2]>, Vec<Tally>)> {
    let sample = sample(script, given)?;
    let (gpu, matrix) = (&script.gpu, &script.stepper.kernels.matrix);
    let pairs: Vec<[f32; 2]> = bytemuck::pod_collect_to_vec(&gpu.run_and_read(&[], &[given.pairs])?);
    let leaves = gpu.zeros::<u32>(pairs.len())?;
    gpu.run(|encoder| record_grown(encoder, matrix, tree, true, leaves.span()))?;
    let (leaves, mut tallies) = (leaves.to_vec()?, vec![Tally::default(); tree.nodes.len()]);
    for row in sample.into_iter().map(|row| row as usize) {
        let tally = leaves.get(row).and_then(|&leaf| tallies.get_mut(leaf as usize));
        tally.ok_or(IMPOSSIBLE)?.add(pairs[row], units);
    }
    Ok((pairs, tallies))
}

/// Every rank calls it.
pub(super) fn check(
    script: &mut Script,
    peers: &Peers<impl Poller>,
    given: Given<'_>,
    tree: &Tree,
    units: [f64; 2],
) -> Result<Option<TooCoarse>> {
    let options = script.stepper.kernels.options.split;
    let (l2, least_hessian) = (f64::from(options.l2), f64::from(options.min_child_weight));
    let weighs = |&(_, node): &(usize, &Node)| node.branch.is_none() && node.hessian > 0.0;
    let leaves = || {
        tree.nodes.iter().enumerate().filter(weighs).map(|(number, leaf)| (number, leaf, leaf.hessian + l2))
    };
    let negligible = |divisor: f64| (NEGLIGIBLE_LOSS * divisor).sqrt();
    let holds = |[gradient, hessian]: [f64; 2], magnitude: f64, divisor: f64| {
        hessian <= TOLERANCE * divisor && gradient <= TOLERANCE * magnitude + negligible(divisor)
    };

    let (pairs, mut tallies) = peers.agree(tally(script, given, tree, units))?;
    peers.all_reduce(bytemuck::cast_slice_mut::<_, u64>(&mut tallies), ReduceOp::Sum)?;
    let is_right = |(number, _, divisor): (usize, &Node, f64)| {
        let tally = tallies[number];
        let errors = [0, 1].map(|i| tally.errors[i] as f64 / PARTS * units[i]);
        let magnitude = tally.magnitude as f64 * units[0] + errors[0];
        let [lost_error, lost_hessian] =
            [tally.lost_error, tally.lost_hessian].map(|sum| sum as f64 / PARTS * units[1]);
        let lost_divisor = lost_hessian.max(least_hessian) + l2;
        let hides_no_split = lost_error <= SEARCH_TOLERANCE * lost_divisor
            || tally.lost_magnitude as f64 * units[0] <= negligible(lost_divisor);
        hides_no_split
            && (holds(errors, magnitude, divisor)
                || errors[0] + magnitude * errors[1] / divisor <= negligible(divisor))
    };
    if leaves().all(is_right) { Ok(None) } else { survey(peers, &pairs, units).map(Some) }
}

fn survey(peers: &Peers<impl Poller>, pairs: &[[f32; 2]], units: [f64; 2]) -> Result<TooCoarse> {
    let magnitudes = |i: usize| pairs.iter().map(move |pair| pair[i].abs()).filter(|&value| value > 0.0);
    let mut sums: [u64; 2] =
        [0, 1].map(|i| magnitudes(i).map(|value| (f64::from(value) / units[i]).ceil() as u64).sum());
    let mut least: [u64; 2] = [0, 1].map(|i| magnitudes(i).fold(f32::INFINITY, f32::min).to_bits().into());
    let mut most: [u64; 2] = [0, 1].map(|i| magnitudes(i).fold(0.0, f32::max).to_bits().into());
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
             must be at least about 1e-14 of all rows together; clip the largest labels or weights, or raise `l2` or `min_child_weight`"
        )),
    })
}
