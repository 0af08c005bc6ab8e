//! Choosing each node's best split.

mod segments;

use self::segments::{Division, Segment};
use super::{
    BinMatrix, Gradients, Split,
    histogram::ENTRY_BYTES,
    kernels::{self, PartsParams, PresumParams, Rule, SearchParams},
    plan::check_nodes,
};
use crate::{
    DeviceBuffer, Error, Result, View, ViewMut,
    error::check_len,
    gpu::{Commands, Scratch, Span, check_disjoint},
};

/// `Candidate` in `shaders/shared/election.wgsl`.
const CANDIDATE_BYTES: u64 = 32;

/// The regularisation of a [`SplitSearch`]. The defaults give XGBoost's default behaviour.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct SplitOptions {
    l1: f32,
    l2: f32,
    min_child_weight: f32,
    min_gain: f32,
}

impl Default for SplitOptions {
    fn default() -> Self {
        Self { l1: 0.0, l2: 1.0, min_child_weight: 1.0, min_gain: 1e-6 }
    }
}

impl SplitOptions {
    /// Sets how far gradient sums shrink towards zero: XGBoost's `alpha`. The default is 0.
    pub fn l1(self, l1: f32) -> Self {
        Self { l1, ..self }
    }

    /// Sets what is added to hessian sums: XGBoost's `lambda`. The default is 1.
    pub fn l2(self, l2: f32) -> Self {
        Self { l2, ..self }
    }

    /// Sets the least hessian sum of a child. The default is 1.
    pub fn min_child_weight(self, min_child_weight: f32) -> Self {
        Self { min_child_weight, ..self }
    }

    /// Sets the gain that a split must exceed: much like XGBoost's `gamma`, which a split need only
    /// reach. The default is 1e-6, the least that XGBoost accepts when `gamma` is 0.
    pub fn min_gain(self, min_gain: f32) -> Self {
        Self { min_gain, ..self }
    }

    fn rule(self) -> Result<Rule> {
        let named = [
            ("l1", self.l1),
            ("l2", self.l2),
            ("min_child_weight", self.min_child_weight),
            ("min_gain", self.min_gain),
        ];
        match named.iter().find(|(_, value)| !(0.0..f32::INFINITY).contains(value)) {
            Some((name, value)) => {
                Err(Error::invalid(format!("{name} is {value}, and must be finite and at least 0")))
            }
            None => {
                let [l1, l2, min_child_weight, min_gain] = named.map(|(_, value)| value.abs().to_bits());
                Ok(Rule { l1, l2, min_child_weight, min_gain })
            }
        }
    }
}

/// Finds each node's best feature, bin and default direction, with the same bits on every driver.
///
/// With sums `G` and `H` rounded to `f32`, and `T` being `G` shrunk by `l1`, a node's weight is
/// `-T / (H + l2)` and its score `T * (T / (H + l2))`; both are 0 unless `H` is positive. A split's
/// gain is its children's scores less its own, and both children need a positive `H`. A sum, weight
/// or gain that overflows `f32` is a fault. Ties go to the lowest feature, then the lowest bin, then
/// missing values right.
///
/// ```
/// use ringfold::{Gpu, tree::*};
///
/// let gpu = Gpu::open()?;
/// let matrix = BinMatrix::upload(&gpu, BinLayout::Dense { missing: None }, 3, &[0, 3], &[0u8, 1, 2])?;
/// let rows = RowSet::new(&gpu, 3)?;
/// let mut gradients = Gradients::new(gpu.upload(&[[3.0, 1.0], [3.0, 1.0], [-8.0, 1.0]])?)?;
/// let mut builder = HistogramBuilder::new(&matrix)?;
/// let mut search = SplitSearch::new(&matrix, SplitOptions::default())?;
///
/// let (root, mut histogram) = (gpu.upload(&[rows.root()])?, gpu.zeros(builder.node_len())?);
/// let (mut split, mut weights) = (gpu.zeros(1)?, gpu.zeros(2)?);
/// gpu.submit(|encoder| {
///     gradients.record_local_scale(encoder)?;
///     builder.record(encoder, &rows, &gradients, &root, &mut histogram)?;
///     search.record(encoder, &gradients, &histogram, None, &mut split, &mut weights)
/// })?;
/// assert_eq!((split.to_vec()?[0].split_cond, weights.to_vec()?), (1, vec![-2.0, 4.0]));
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
pub struct SplitSearch {
    matrix: BinMatrix,
    rule: Rule,
    segments: DeviceBuffer<Segment>,
    division: Division,
    candidates: Scratch,
    segment_sums: Scratch,
}

/// The buffers of some nodes that fit in bindings.
struct Batch<'a> {
    first_node: u64,
    nodes: u64,
    mask_words: u32,
    histograms: Span<'a>,
    masks: Span<'a>,
    splits: Span<'a>,
    weights: Span<'a>,
    scale: Span<'a>,
}

impl SplitSearch {
    /// A search over the features of `matrix`. Every feature is searched as numeric.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a negative or non-finite option; [`Error::LimitExceeded`] if one
    /// node's histogram is past a binding.
    pub fn new(matrix: &BinMatrix, options: SplitOptions) -> Result<Self> {
        let (gpu, rule, _) = (matrix.gpu(), options.rule()?, matrix.histogram_len()?);
        let (segments, division) = segments::divide(matrix.cut_ptrs(), gpu.tuning());
        gpu.check_binding("the size of one node's split search in bytes", size_of_val(&segments[..]) as u64)?;
        let [candidates, segment_sums] = Default::default();
        Ok(Self {
            matrix: matrix.clone(),
            rule,
            segments: gpu.upload(&segments)?,
            division,
            candidates,
            segment_sums,
        })
    }

    /// Records the search of one node for each of `splits`. A node with no good split gets
    /// [`Split::NONE`]'s feature.
    ///
    /// `weights` gets two leaf weights a node, in the order of the partitioner's children: a node
    /// that stays whole has its own weight, and then 0. `feature_masks`, if any, has
    /// `features.div_ceil(32)` words a node, with a bit set for each feature that it may use.
    ///
    /// # Errors
    /// See the [module](super).
    pub fn record<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        gradients: &Gradients,
        histograms: impl Into<View<'a, i64>>,
        feature_masks: impl Into<Option<View<'a, u32>>>,
        splits: impl Into<ViewMut<'a, Split>>,
        weights: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        let (gpu, histograms, feature_masks) =
            (&self.matrix.gpu().clone(), histograms.into(), feature_masks.into());
        let (splits, weights) = (splits.into(), weights.into());
        let (nodes, node_len) = (splits.len(), self.matrix.histogram_len()?);
        let mask_words = feature_masks.map_or(0, |_| self.matrix.features().div_ceil(32));
        check_nodes(nodes)?;
        check_len("the buffer of histograms", histograms.len(), nodes.saturating_mul(node_len))?;
        check_len("the list of weights", weights.len(), 2 * nodes)?;
        check_len(
            "the list of feature masks",
            feature_masks.map_or(0, |masks| masks.len()),
            nodes * mask_words,
        )?;
        let scale = gradients.scale(gpu)?;
        let (histograms, splits, weights) = (
            histograms.storage(gpu, "the buffer of histograms")?,
            splits.storage(gpu, "the list of splits")?,
            weights.storage(gpu, "the list of weights")?,
        );
        let masks = feature_masks
            .map_or(Ok(histograms.part(0, 0)), |masks| masks.storage(gpu, "the list of feature masks"))?;
        check_disjoint(&[splits, weights], &[histograms, masks])?;

        let nodes = nodes as u64;
        let sizes = [8 * node_len as u64, 4 * mask_words as u64, size_of::<Split>() as u64];
        let widest = sizes.into_iter().chain(self.scratch_bytes()).fold(1, u64::max);
        let most = (gpu.max_binding_bytes() / widest).max(1);
        gpu.record(encoder, |commands| {
            (0..nodes).step_by(most as usize).try_for_each(|first_node| {
                let count = most.min(nodes - first_node);
                let [histograms, masks, splits, weights] = [histograms, masks, splits, weights]
                    .map(|span| span.part(span.len / nodes * first_node, span.len / nodes * count));
                let mask_words = mask_words as u32;
                let batch =
                    Batch { first_node, nodes: count, mask_words, histograms, masks, splits, weights, scale };
                self.record_batch(commands, &batch)
            })
        })
    }

    /// What one node needs for its candidates, and for its segments' sums.
    fn scratch_bytes(&self) -> [u64; 2] {
        let Division { parts, presummed, .. } = self.division;
        [
            if parts > 1 { u64::from(parts) * CANDIDATE_BYTES } else { 0 },
            if presummed { self.segments.len() as u64 * ENTRY_BYTES } else { 0 },
        ]
    }

    fn record_batch(&mut self, commands: &mut Commands<'_>, batch: &Batch<'_>) -> Result<()> {
        let (gpu, tuning) = (commands.gpu, commands.gpu.tuning());
        let aligned = batch.histograms.offset.is_multiple_of(ENTRY_BYTES);
        let (histograms, histograms_at) = gpu.window(batch.histograms, 8);
        let (masks, masks_at) = gpu.window(batch.masks, 4);
        let (splits, splits_at) = gpu.window(batch.splits, size_of::<Split>() as u64);
        let (weights, weights_at) = gpu.window(batch.weights, 4);
        let [candidate_bytes, sum_bytes] = self.scratch_bytes().map(|bytes| bytes * batch.nodes);
        let bindings = [
            ("fault", gpu.fault_record()),
            ("histograms", histograms),
            ("masks", masks),
            ("segments", self.segments.span()),
            ("splits", splits),
            ("weights", weights),
            ("candidates", self.candidates.reserve(gpu, "the split search in bytes", candidate_bytes)?),
            ("segment_sums", self.segment_sums.reserve(gpu, "the split search in bytes", sum_bytes)?),
            ("scale", batch.scale),
        ];
        let Division { parts, rounds, most_siblings, presummed } = self.division;
        let (rule, bins, segments) = (self.rule, self.matrix.geometry().bins(), self.segments.len() as u32);
        let (nodes, first_node) = (batch.nodes as u32, batch.first_node as u32);

        if presummed {
            let workgroups = (nodes * segments).div_ceil(tuning.workgroup_size);
            let params = PresumParams { nodes, bins, segments, histograms_at };
            commands.dispatch(
                &kernels::search_presum(tuning, aligned),
                params,
                &bindings,
                workgroups.into(),
            )?;
        }
        let params = SearchParams {
            rule,
            nodes,
            first_node,
            bins,
            segments,
            parts,
            rounds,
            most_siblings,
            histograms_at,
            mask_words: batch.mask_words,
            masks_at,
            splits_at,
            weights_at,
        };
        let kernel = kernels::search(tuning, aligned, parts > 1, presummed);
        commands.dispatch(&kernel, params, &bindings, batch.nodes * u64::from(parts))?;
        if parts > 1 {
            let params =
                PartsParams { rule, nodes, first_node, bins, parts, histograms_at, splits_at, weights_at };
            commands.dispatch(&kernels::search_parts(tuning, aligned), params, &bindings, batch.nodes)?;
        }
        Ok(())
    }
}
