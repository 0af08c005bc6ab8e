//! Histograms for the grower, which keeps each page's rows apart, and plans their tiles itself.

use super::{HistogramBuilder, Method, inputs::Inputs, slices::Slices};
use crate::{
    Result,
    gpu::{Commands, Span},
    tree::{
        BinMatrix,
        kernels::{Summing, TileParams},
        matrix::PageView,
        plan::{self, Plan, Purpose},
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
    /// As in `Inputs`.
    pub columns: (Span<'a>, u32),
    pub scale: Span<'a>,
    /// The nodes' histograms, and then the [spare ones](HistogramBuilder::spare_histograms), which are zero.
    pub output: Span<'a>,
}

impl HistogramBuilder {
    /// A builder for [`add_page`](Self::add_page) alone. `is_narrow` says that the codes have 16 bits.
    pub(crate) fn for_pages(matrix: &BinMatrix, is_narrow: bool) -> Result<Self> {
        let lean = if is_narrow { Summing::Narrow } else { Summing::Lean };
        Self::summing(matrix, if matrix.may_be_lean() { lean } else { Summing::Checked })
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
        let &PageBuilds { page, work, has_siblings, rows, codes, columns, scale, output } = builds;
        let nodes = (work.len / plan::WORK_BYTES) as u32 - 1;
        let (matrix, tile_rows) = (&self.matrix, self.tile_rows());
        let inputs = |plan| Inputs {
            matrix,
            pages: vec![(page, (codes, 0))],
            are_coded: true,
            columns,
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
