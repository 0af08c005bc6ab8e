//! Sharing a node's bins among the threads of the search. `shaders/search.wgsl` defines the terms.

use bytemuck::{Pod, Zeroable};

use crate::tree::{BinMatrix, kernels::search_threads, plan::MAX_TURNS};

/// Past this many segments of a node they get longer, so that their table stays small.
const MANY_SEGMENTS: u32 = 1 << 16;

/// A thread's loops turn at most this often for each bin of its segment, and this often besides in a round.
const BIN_TURNS: u64 = 13;
const ROUND_TURNS: u64 = 32;
const MAX_SEGMENT_BINS: u32 = 4096;

/// On a software driver, a workgroup takes up to this many parts in turn, which spares a second dispatch.
const MAX_ROUNDS: u32 = 64;

/// As in `shaders/shared/histogram_entries.wgsl`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Segment {
    feature: u32,
    first_bin: u32,
    end_bin: u32,
    first_sibling: u32,
    end_sibling: u32,
    direction: i32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Division {
    /// How many workgroups the segments fill.
    pub parts: u32,
    /// One workgroup can take them all, a part in each round.
    pub fits_rounds: bool,
    pub most_siblings: u32,
    /// Some feature is too wide for one round, so a dispatch before the search sums the segments.
    pub presummed: bool,
}

/// Only numeric features get segments. `directions` is empty, or has each feature's monotone constraint.
pub(super) fn divide(matrix: &BinMatrix, directions: &[i8]) -> (Vec<Segment>, Division) {
    let (cut_ptrs, tuning) = (matrix.cut_ptrs(), matrix.gpu().tuning());
    let threads = search_threads(tuning);
    let numeric =
        || (0..).zip(cut_ptrs.windows(2)).filter(|&(feature, _)| !matrix.is_categorical(feature as usize));
    let presummed = numeric().any(|(_, cuts)| cuts[1] - cuts[0] > threads * MAX_SEGMENT_BINS);
    let usual_len = tuning.segment_bins.max(cut_ptrs[cut_ptrs.len() - 1] / MANY_SEGMENTS);
    let (mut segments, mut longest, mut most_siblings) = (Vec::new(), 0, 0);
    for (feature, cuts) in numeric() {
        let direction = directions.get(feature as usize).map_or(0, |&direction| direction.into());
        let width = cuts[1] - cuts[0];
        // A presummed thread loops over its feature's segments too, so the square root is the least work.
        let len = usual_len.max(if presummed { width.isqrt() } else { width.div_ceil(threads) });
        let (siblings, mut first_sibling) = (width.div_ceil(len), segments.len() as u32);
        while !presummed && first_sibling % threads + siblings > threads {
            segments.push(Segment {
                feature,
                first_bin: 0,
                end_bin: 0,
                first_sibling,
                end_sibling: first_sibling + 1,
                direction: 0,
            });
            first_sibling += 1;
        }
        segments.extend((cuts[0]..cuts[1]).step_by(len as usize).map(|first_bin| Segment {
            feature,
            first_bin,
            end_bin: cuts[1].min(first_bin + len),
            first_sibling,
            end_sibling: first_sibling + siblings,
            direction,
        }));
        (longest, most_siblings) = (longest.max(len.min(width)), most_siblings.max(siblings));
    }
    let parts = (segments.len() as u32).div_ceil(threads).max(1);
    let most_rounds = (MAX_TURNS / (BIN_TURNS * u64::from(longest) + ROUND_TURNS)) as u32;
    let fits_rounds =
        !presummed && parts <= most_rounds.clamp(1, if tuning.is_software() { MAX_ROUNDS } else { 1 });
    (segments, Division { parts, fits_rounds, most_siblings, presummed })
}
