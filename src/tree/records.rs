//! The records that the host, the kernels and users' shaders share.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

/// The WGSL declarations of [`NodeRange`] and [`Split`], to put in front of your own shaders.
///
/// ```wgsl
#[doc = include_str!("../../shaders/shared/records.wgsl")]
/// ```
pub const WGSL_RECORDS: &str = include_str!("../../shaders/shared/records.wgsl");

/// The positions of a [`RowSet`](super::RowSet) that a node owns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct NodeRange {
    /// The first position.
    pub begin: u32,
    /// One past the last position.
    pub end: u32,
}

impl NodeRange {
    /// The number of rows.
    pub fn len(self) -> usize {
        self.positions().len()
    }

    /// Whether there are no rows.
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The positions, to index a row set that has been read back.
    pub fn positions(self) -> Range<usize> {
        self.begin as usize..self.end as usize
    }
}

impl From<Range<u32>> for NodeRange {
    fn from(range: Range<u32>) -> Self {
        Self { begin: range.start, end: range.end }
    }
}

/// How one node divides its rows.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Split {
    /// The feature; `u32::MAX` keeps the node whole.
    pub feature: u32,
    /// A present value goes left when its **global** bin is at most this. With -1, all go right.
    pub split_cond: i32,
    /// [`DEFAULT_LEFT`](Self::DEFAULT_LEFT) and [`CATEGORICAL`](Self::CATEGORICAL); other bits are 0.
    pub flags: u32,
    /// Where a categorical split's set starts, in words.
    pub categories: u32,
    /// From the search: the children's scores less the node's.
    pub gain: f32,
    /// From the search: the node's own leaf weight, before any learning rate.
    pub weight: f32,
    /// From the search: the left child's hessian sum.
    pub left_hessian: f32,
    /// From the search: the right child's hessian sum.
    pub right_hessian: f32,
}

impl Split {
    /// The flag that sends missing values left.
    pub const DEFAULT_LEFT: u32 = 1;

    /// The flag that splits by a set of bins.
    pub const CATEGORICAL: u32 = 2;

    /// Keeps the node whole: it becomes its own left child, and the right child is empty.
    pub const NONE: Self = Self::numeric(u32::MAX, 0, false);

    /// Sends the **global** bins up to `split_cond` left. The feature's own bin `b` is the global bin
    /// `cut_ptrs[feature] + b`.
    pub const fn numeric(feature: u32, split_cond: i32, default_left: bool) -> Self {
        Self {
            feature,
            split_cond,
            flags: default_left as u32,
            categories: 0,
            gain: 0.0,
            weight: 0.0,
            left_hessian: 0.0,
            right_hessian: 0.0,
        }
    }

    /// Sends a set of bins right, and the others left. The set starts at word `first_word` of the
    /// batch's category words, and has a bit for each of the feature's bins: feature-relative bin `b`
    /// is bit `b % 32` of word `first_word + b / 32`.
    pub const fn categorical(feature: u32, first_word: u32, default_left: bool) -> Self {
        Self {
            flags: Self::CATEGORICAL | default_left as u32,
            categories: first_word,
            ..Self::numeric(feature, 0, false)
        }
    }

    /// Whether this keeps the node whole.
    pub const fn is_none(&self) -> bool {
        self.feature == u32::MAX
    }

    /// Whether missing values go left.
    pub const fn default_left(&self) -> bool {
        self.flags & Self::DEFAULT_LEFT != 0
    }
}
