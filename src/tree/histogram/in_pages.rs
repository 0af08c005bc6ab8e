//! Histograms for the grower, which keeps each page's rows apart, and plans their tiles itself.

use super::{inputs::Inputs, method::Method, slices::Slices};
use crate::{
    Result,
    gpu::{Commands, Span},
    tree::{
        BinMatrix,
        kernels::{Summing, TileParams},
        matrix::PageView,
        plan::{self, Plan, PlanScratch, Purpose},
    },
};

/// The nodes to sum on one page.
pub(crate) struct PageBuilds<'a> {
    pub page: PageView<'a>,
    /// A `Work` for each node, and one more. Each has as many tiles as its parent's rows would fill.
    pub work: Span<'a>,
    /// Both children of a parent may be there.
    pub has_siblings: bool,
    pub rows: Span<'a>,
    pub codes: Span<'a>,
    /// These two are as in `Inputs`.
    pub columns: (Span<'a>, u32),
    pub counts_at: u32,
    pub scale: Span<'a>,
    /// The nodes' histograms, and then the [spare ones](PageHistograms::spare_histograms), which are zero.
    pub output: Span<'a>,
}

pub(crate) struct PageHistograms {
    work: PlanScratch,
    method: Method,
    matrix: BinMatrix,
}

impl PageHistograms {
    /// `is_narrow` says that the codes have 16 bits, and `counts` that rows are counted too.
    pub(crate) fn new(matrix: &BinMatrix, is_narrow: bool, counts: bool) -> Result<Self> {
        let is_lean = matrix.may_be_lean();
        let how = Summing { is_lean, is_narrow: is_lean && is_narrow && !counts, counts };
        matrix.histogram_len()?;
        Ok(Self { work: PlanScratch::default(), method: Method::new(matrix, how)?, matrix: matrix.clone() })
    }

    /// The entries in one node's histogram.
    pub(crate) fn entries(&self) -> u64 {
        u64::from(self.matrix.geometry().bins()) + 1
    }

    pub(crate) fn tile_rows(&self) -> u32 {
        match &self.method {
            Method::Slices(_) => Slices::TILING.rows,
            Method::Windows(windows) => {
                windows.tiling(self.matrix.gpu().tuning(), self.matrix.most_page_rows()).rows
            }
        }
    }

    pub(crate) fn spare_histograms(&self) -> u64 {
        let Method::Slices(slices) = &self.method else { return 0 };
        slices.spare_histograms(self.matrix.gpu().tuning(), self.matrix.most_page_rows())
    }

    /// Makes the scratch memory for so many nodes at once, so that all recordings share it.
    pub(crate) fn reserve(&mut self, nodes: u64) -> Result<()> {
        let Method::Slices(slices) = &mut self.method else { return Ok(()) };
        slices.reserve_narrow(self.matrix.gpu(), nodes, self.matrix.most_page_rows()).map(drop)
    }

    /// Adds a page's rows to the output.
    pub(crate) fn add_page(&mut self, commands: &mut Commands<'_>, builds: &PageBuilds<'_>) -> Result<()> {
        let &PageBuilds { page, work, has_siblings, rows, codes, columns, counts_at, scale, output } = builds;
        let nodes = (work.len / plan::WORK_BYTES) as u32 - 1;
        let (matrix, tile_rows) = (&self.matrix, self.tile_rows());
        let inputs = |plan| Inputs {
            matrix,
            pages: vec![(page, (codes, 0))],
            are_coded: true,
            columns,
            counts_at,
            scale,
            rows,
            plan,
            output,
        };
        match &mut self.method {
            // Spans are even only if they are cut from the rows that the nodes really have.
            Method::Slices(slices) => {
                let ranges = work.part(0, work.len - plan::WORK_BYTES);
                let exact = plan::record(
                    commands,
                    &mut self.work,
                    ranges,
                    Purpose::Replan,
                    rows,
                    Slices::TILING,
                    true,
                )?;
                slices.add(commands, &inputs(Plan { rows: page.0.rows, ..exact }), 0..nodes.into(), output)
            }
            Method::Windows(windows) => {
                let most_tiles = (page.0.rows << u32::from(has_siblings)) / tile_rows + nodes;
                let tiles = TileParams { nodes, tile_rows, tile_alignment: 1, most_tiles };
                windows.add(commands, &inputs(Plan { work, tiles, rows: page.0.rows }))
            }
        }
    }
}
