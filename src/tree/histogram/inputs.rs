//! What the two ways to build a histogram have in common.

use crate::{
    gpu::Span,
    tree::{BinMatrix, kernels::PageParams, matrix::PageView, plan::Plan},
};

/// A gradient sum and a hessian sum.
pub(crate) const ENTRY_BYTES: u64 = 16;

/// What both methods read and write.
pub(super) struct Inputs<'a> {
    pub matrix: &'a BinMatrix,
    /// Each page to sum, with the binding of its pairs and where they start in that.
    pub pages: Vec<(PageView<'a>, (Span<'a>, u32))>,
    /// The pairs are the codes of `shaders/shared/fixed_point.wgsl`.
    pub are_coded: bool,
    /// The matrix's `cut_ptrs`, and where they are followed by a mask of the columns to sum, or 0.
    pub columns: (Span<'a>, u32),
    /// If rows are counted too, how many entries after the sums.
    pub counts_at: u32,
    pub scale: Span<'a>,
    pub rows: Span<'a>,
    pub plan: Plan<'a>,
    pub output: Span<'a>,
}

impl<'a> Inputs<'a> {
    /// Each page, where its pairs start in their binding, and all that a kernel reads for it.
    pub(super) fn pages(&self) -> impl Iterator<Item = (PageParams, u32, [(&'static str, Span<'a>); 8])> {
        self.pages.iter().map(|&((page, [bins, row_ptrs]), (pairs, gradients_at))| {
            let bindings = [
                ("fault", self.matrix.gpu().fault_record()),
                ("work", self.plan.work),
                bins,
                row_ptrs,
                ("rows", self.rows),
                ("cut_ptrs", self.columns.0),
                ("gradients", pairs),
                ("scale", self.scale),
            ];
            (page, gradients_at, bindings)
        })
    }
}
