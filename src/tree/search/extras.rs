//! The buffers that only some searches need.

use crate::{View, ViewMut};

/// The optional buffers of [`SplitSearch::record_with`](super::SplitSearch::record_with).
///
/// Lists for children have two entries for each node, in the order of the partitioner's children.
#[derive(Debug, Default, derive_setters::Setters)]
#[setters(into, strip_option)]
#[must_use]
pub struct SearchExtras<'a> {
    /// `features.div_ceil(32)` words for each node, with a bit set for each feature that it may use.
    #[setters(strip_option = false)]
    pub(super) feature_masks: Option<View<'a, u32>>,
    /// The nodes' histograms of [`Gradients::ones`](crate::tree::Gradients::ones).
    /// [`min_child_rows`](super::SplitOptions::min_child_rows) needs them.
    pub(super) counts: Option<View<'a, i64>>,
    #[setters(skip)]
    pub(super) bounds: Option<View<'a, [f32; 2]>>,
    #[setters(skip)]
    pub(super) child_bounds: Option<ViewMut<'a, [f32; 2]>>,
    /// The list that gets the sets of categorical splits, with
    /// [`category_words`](super::SplitSearch::category_words) words for each node. A matrix with categorical
    /// features needs it. Pass the same view to the partitioner.
    pub(super) categories: Option<ViewMut<'a, u32>>,
    /// The list that gets each child's gradient sum and hessian sum, in the histograms' units.
    pub(super) sums: Option<ViewMut<'a, [i64; 2]>>,
}

impl<'a> SearchExtras<'a> {
    /// The least and the greatest weight of each node, and the list that gets its children's.
    /// [Monotone constraints](super::SplitSearch::monotone) need them. A root's are `[f32::MIN, f32::MAX]`.
    pub fn bounds(
        self,
        nodes: impl Into<View<'a, [f32; 2]>>,
        children: impl Into<ViewMut<'a, [f32; 2]>>,
    ) -> Self {
        Self { bounds: Some(nodes.into()), child_bounds: Some(children.into()), ..self }
    }
}
