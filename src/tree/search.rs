//! Choosing each node's best split.

use super::{BinMatrix, Gradients, Split, plan::check_nodes, variant};
use crate::{
    DeviceBuffer, Error, Result, View, ViewMut,
    error::check_len,
    gpu::{Scratch, Span, check_disjoint},
};

/// `Slot` and `Best` in `shaders/tree/search/common.wgsl`.
const SLOT_BYTES: u64 = 32;
const BEST_BYTES: u64 = 8;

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

    fn words(self) -> Result<[u32; 4]> {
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
            None => Ok(named.map(|(_, value)| value.abs().to_bits())),
        }
    }
}

/// Finds each node's best feature, bin and default direction, with the same bits on every driver.
///
/// With sums `G` and `H` rounded to `f32`, and `T` being `G` shrunk by `l1`, a node's weight is
/// `-T / (H + l2)` and its score `T * (T / (H + l2))`; both are 0 unless `H` is positive. A split's
/// gain is its children's scores less its own, and both children need a positive `H`. A sum, weight
/// or gain that overflows `f32` is a fault. Ties go to the lowest feature, then the lowest bin, then missing values right.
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
    options: [u32; 4],
    segments: DeviceBuffer<[u32; 5]>,
    slots: Scratch,
    best: Scratch,
}

/// `Segment`s. A thread loops over its own bins and over its feature's segments, so a wide feature
/// gets segments as long as the square root of its width.
fn segments(cut_ptrs: &[u32]) -> Vec<[u32; 5]> {
    let mut segments = Vec::new();
    for (feature, cuts) in (0..).zip(cut_ptrs.windows(2)) {
        let (first, end, first_sibling) = (cuts[0], cuts[1], segments.len() as u32);
        let len = (end - first).isqrt().max(16);
        let end_sibling = first_sibling + (end - first).div_ceil(len);
        segments.extend(
            (first..end)
                .step_by(len as usize)
                .map(|bin| [feature, bin, end.min(bin + len), first_sibling, end_sibling]),
        );
    }
    segments
}

impl SplitSearch {
    /// A search over the features of `matrix`. Every feature is searched as numeric.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a negative or non-finite option; [`Error::LimitExceeded`] if one
    /// node's histogram is past a binding.
    pub fn new(matrix: &BinMatrix, options: SplitOptions) -> Result<Self> {
        let (options, _) = (options.words()?, matrix.histogram_len()?);
        let segments = segments(matrix.cut_ptrs());
        matrix.gpu().check_binding(
            "the size of one node's split search in bytes",
            segments.len() as u64 * SLOT_BYTES,
        )?;
        let [slots, best] = Default::default();
        Ok(Self { matrix: matrix.clone(), options, segments: matrix.gpu().upload(&segments)?, slots, best })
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
        let (gpu, histograms, feature_masks) = (self.matrix.gpu(), histograms.into(), feature_masks.into());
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

        let segments = self.segments.len() as u64;
        let widest = (8 * node_len as u64)
            .max(segments * SLOT_BYTES)
            .max(4 * mask_words as u64)
            .max(size_of::<Split>() as u64);
        let batch = (gpu.max_binding_bytes() / widest).clamp(1, nodes.max(1) as u64);
        let slots = self.slots.reserve(gpu, "the split search in bytes", batch * segments * SLOT_BYTES)?;
        let best = self.best.reserve(gpu, "the split search in bytes", batch * BEST_BYTES)?;
        let [sum, evaluate, elect, write] = variant::search(gpu.tuning());
        gpu.record(encoder, |commands| {
            for first in (0..nodes as u64).step_by(batch as usize) {
                let count = batch.min(nodes as u64 - first);
                let window = |span: Span<'a>, unit| {
                    gpu.window(
                        span.part(span.len / nodes as u64 * first, span.len / nodes as u64 * count),
                        unit,
                    )
                };
                let [
                    (histograms, histograms_at),
                    (masks, masks_at),
                    (splits, splits_at),
                    (weights, weights_at),
                ] = [
                    window(histograms, 8),
                    window(masks, 4),
                    window(splits, size_of::<Split>() as u64),
                    window(weights, 4),
                ];
                let sizes = [count as u32, segments as u32, self.matrix.geometry().bins()];
                let places =
                    [first as u32, histograms_at, mask_words as u32, masks_at, splits_at, weights_at];
                let params = [&sizes[..], &self.options, &places].concat();
                let common = [gpu.fault_record(), histograms, self.segments.span(), slots, best, scale];
                commands.clear_words(best);
                commands.dispatch(&sum, &params, &common, count * segments)?;
                commands.dispatch(&evaluate, &params, &[&common[..], &[masks]].concat(), count * segments)?;
                commands.dispatch(&elect, &params, &common, count * segments)?;
                commands.dispatch(&write, &params, &[&common[..], &[splits, weights]].concat(), count)?;
            }
            Ok(())
        })
    }
}
