//! Exact sums of gradient pairs, by node and bin.

mod in_pages;
mod inputs;
mod method;
mod slices;
mod windows;

use wgpu::BufferUsages;

pub(crate) use self::{
    in_pages::{PageBuilds, PageHistograms},
    inputs::ENTRY_BYTES,
};
use self::{inputs::Inputs, method::Method, slices::Slices};
use super::{
    BinMatrix, Gradients, NodeRange, RowSet, Split,
    kernels::{self, SubtractParams, Summing},
    plan::{self, MAX_NODES, PlanScratch, Purpose},
};
use crate::{
    Result, View, ViewMut,
    error::{check_len, check_limit, check_multiple},
    gpu::{Grid, Span, check_disjoint},
};

/// Builds the histograms of many nodes a call, as exact `i64` sums in one contiguous buffer.
///
/// A node's histogram is a gradient sum and a hessian sum for each global bin, and then for the whole
/// node, missing values included. So the ranks' histograms add up with one all-reduce.
#[derive(Debug)]
pub struct HistogramBuilder {
    matrix: BinMatrix,
    work: PlanScratch,
    method: Method,
}

impl BinMatrix {
    /// The values in one node's histogram, if that fits in a binding.
    pub(super) fn histogram_len(&self) -> Result<usize> {
        let len = 2 * (u64::from(self.geometry().bins()) + 1);
        self.gpu().check_binding("the size of one node's histogram in bytes", 8 * len).map(|()| len as usize)
    }

    /// The bytes of this many nodes' histograms, which kernels load an entry at a time.
    pub(super) fn histograms<'a>(
        &self,
        what: &'static str,
        view: View<'a, i64>,
        nodes: usize,
    ) -> Result<Span<'a>> {
        check_len(what, view.len(), nodes.saturating_mul(self.histogram_len()?))?;
        let span = view.storage(self.gpu(), what)?;
        check_multiple("the index at which a view of histograms starts", span.offset / 8, 2).map(|()| span)
    }
}

impl HistogramBuilder {
    /// A builder for the rows of `matrix`.
    ///
    /// # Errors
    /// [`LimitExceeded`](crate::Error::LimitExceeded) if one node's histogram is past a binding: 8
    /// million bins under wgpu's default limits.
    pub fn new(matrix: &BinMatrix) -> Result<Self> {
        matrix.histogram_len()?;
        let method = Method::new(matrix, Summing::default())?;
        Ok(Self { matrix: matrix.clone(), work: PlanScratch::default(), method })
    }

    /// The `i64` values in one node's histogram: `2 * (bins + 1)`.
    pub fn node_len(&self) -> usize {
        2 * (self.matrix.geometry().bins() as usize + 1)
    }

    /// The most histograms that one call can write on this device. Run a larger level in batches, on
    /// views of its nodes. Ranks on unlike devices must agree on the least of their answers.
    pub fn max_nodes(&self) -> usize {
        self.nodes_in_binding().min(MAX_NODES as usize)
    }

    fn nodes_in_binding(&self) -> usize {
        (self.matrix.gpu().max_binding_bytes() / 8) as usize / self.node_len()
    }

    /// Records building the histogram of each node of `ranges`, over this rank's rows.
    ///
    /// # Errors
    /// See the [module](super). `histograms` needs `COPY_DST`.
    pub fn record<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &RowSet,
        gradients: &Gradients,
        ranges: impl Into<View<'a, NodeRange>>,
        histograms: impl Into<ViewMut<'a, i64>>,
    ) -> Result<()> {
        self.build(encoder, rows, gradients, ranges.into(), None, histograms.into())
    }

    /// Records building one histogram for each of `splits`: that of its child with the smaller
    /// hessian sum, the right one in a tie. `children` is what partitioning by `splits` wrote.
    /// All-reduce the result, and pass it to [`record_children`](Self::record_children).
    pub fn record_lighter<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &RowSet,
        gradients: &Gradients,
        children: impl Into<View<'a, NodeRange>>,
        splits: impl Into<View<'a, Split>>,
        lighter: impl Into<ViewMut<'a, i64>>,
    ) -> Result<()> {
        self.build(encoder, rows, gradients, children.into(), Some(splits.into()), lighter.into())
    }

    /// Records writing both children's histograms for each of `splits`: the lighter one's as given,
    /// and its sibling's by subtraction from the parent's. It takes any number of nodes.
    pub fn record_children<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        splits: impl Into<View<'a, Split>>,
        parents: impl Into<View<'a, i64>>,
        lighter: impl Into<View<'a, i64>>,
        children: impl Into<ViewMut<'a, i64>>,
    ) -> Result<()> {
        let (gpu, splits, children) = (self.matrix.gpu(), splits.into(), children.into());
        let nodes = splits.len();
        let written = self.matrix.histograms(
            "the buffer of the children's histograms",
            children.as_view(),
            2 * nodes,
        )?;
        let (parents, lighter) = (parents.into(), lighter.into());
        children.set_local_units(parents.has_local_units() || lighter.has_local_units());
        let read = [
            self.matrix.histograms("the buffer of the parents' histograms", parents, nodes)?,
            self.matrix.histograms("the buffer of the lighter children's histograms", lighter, nodes)?,
        ];
        let splits = splits.storage(gpu, "the list of splits")?;
        check_disjoint(&[written], &[read[0], read[1], splits])?;

        let node_bytes = 8 * self.node_len() as u64;
        let split_bytes = size_of::<Split>() as u64;
        let batch = (self.nodes_in_binding() / 2).max(1);
        let node_blocks = (node_bytes / ENTRY_BYTES).div_ceil(kernels::stream_block(gpu.tuning()).into());
        gpu.record(encoder, |commands| {
            (0..nodes).step_by(batch).try_for_each(|first| {
                let (first, count) = (first as u64, batch.min(nodes - first) as u64);
                let [(parents, parents_at), (lighter, lighter_at)] = read
                    .map(|span| gpu.window(span.part(first * node_bytes, count * node_bytes), ENTRY_BYTES));
                // The two sides are bound apart, since even one node's children may not fit in a binding.
                let [(lefts, lefts_at), (rights, rights_at)] = [0, 1].map(|side| {
                    gpu.window(
                        written.part((2 * first + side) * node_bytes, (2 * count - 1) * node_bytes),
                        ENTRY_BYTES,
                    )
                });
                let (splits, splits_at) =
                    gpu.window(splits.part(first * split_bytes, count * split_bytes), split_bytes);
                let params = SubtractParams {
                    nodes: count as u32,
                    node_blocks: node_blocks as u32,
                    splits_at,
                    node_len: (node_bytes / ENTRY_BYTES) as u32,
                    parents_at,
                    lighter_at,
                    lefts_at,
                    rights_at,
                };
                let bindings = [
                    ("parents", parents),
                    ("lighter", lighter),
                    ("lefts", lefts),
                    ("rights", rights),
                    ("splits", splits),
                ];
                commands.dispatch(
                    &kernels::subtract(gpu.tuning()),
                    params,
                    &bindings,
                    Grid::new(count * node_blocks, 4 * kernels::stream_block(gpu.tuning())),
                )
            })
        })
    }

    fn build(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &RowSet,
        gradients: &Gradients,
        ranges: View<'_, NodeRange>,
        splits: Option<View<'_, Split>>,
        histograms: ViewMut<'_, i64>,
    ) -> Result<()> {
        let nodes = splits.map_or(ranges.len(), |splits| splits.len());
        check_limit("the number of histograms in one call", nodes as u64, self.max_nodes() as u64)?;
        let output = self
            .matrix
            .histograms("the buffer of histograms", histograms.as_view(), nodes)?
            .require("the buffer of histograms", BufferUsages::COPY_DST)?;
        let (matrix, gpu) = (&self.matrix, self.matrix.gpu());
        check_len("the list of children", ranges.len(), nodes << u32::from(splits.is_some()))?;
        check_len("the buffer of gradient pairs", gradients.pairs().len(), matrix.rows())?;
        let (ids, scale) = (rows.window(gpu, matrix.rows())?, gradients.scale(gpu)?);
        let ranges = ranges.storage(gpu, "the list of ranges")?;
        let purpose = splits.map_or(Ok(Purpose::Rows), |splits| {
            splits.storage(gpu, "the list of splits").map(Purpose::Lighter)
        })?;
        let splits = if let Purpose::Lighter(splits) = purpose { splits } else { ranges };
        check_disjoint(&[output], &[ranges, splits])?;
        histograms.set_local_units(gradients.has_local_scale());

        let tiling = match &self.method {
            Method::Slices(_) => Slices::TILING,
            Method::Windows(windows) => windows.tiling(gpu.tuning(), ids.len / 4),
        };
        gpu.record(encoder, |commands| {
            let plan = plan::record(commands, &mut self.work, ranges, purpose, ids, tiling, false)?;
            let pages = matrix
                .pages()
                .map(|view| (view, gradients.window(view.0.first_row as usize, view.0.rows as usize)))
                .collect();
            let inputs = Inputs {
                matrix,
                pages,
                are_coded: false,
                counts_at: 0,
                columns: (matrix.cut_ptrs_window(), 0),
                scale,
                rows: ids,
                plan,
                output,
            };
            match &mut self.method {
                Method::Slices(slices) => slices.record(commands, &inputs),
                Method::Windows(windows) => {
                    commands.clear_words(output);
                    windows.add(commands, &inputs)
                }
            }
        })
    }
}
