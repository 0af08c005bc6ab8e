//! Histograms with no atomics, for software drivers. `shaders/histogram_slices.wgsl` defines the terms.

use std::ops::Range;

use super::inputs::{ENTRY_BYTES, Inputs};
use crate::{
    Gpu, Result,
    element::lcm,
    gpu::{Commands, Grid, Scratch, Span, Tuning},
    tree::{
        BinMatrix,
        kernels::{self, MergeParams, SliceParams, Summing},
        plan::{MAX_TURNS, Tiling},
    },
};

/// As in `shaders/histogram_slices.wgsl`.
const WORKGROUP_SIZE: u32 = 8;

const MAX_SCRATCH_BYTES: u64 = 96 << 20;

/// As in `shaders/shared/terms.wgsl`.
const NARROW_ROWS: u64 = 32_768;

/// `merge_slices` loops over them.
const MAX_SPANS: u64 = 4096;

/// A thread takes all of a sparse row, so wider ones would leave a dispatch very few rows.
const MAX_SPARSE_COLUMNS: usize = 4096;

#[derive(Debug)]
pub(super) struct Slices {
    how: Summing,
    node_bytes: u64,
    /// The histograms and slices that the scratch memory holds.
    room: u64,
    runs: u64,
    run_quads: u32,
    /// The most rows of a span in one dispatch.
    pass_rows: u64,
    /// Fewer rows would not repay clearing a slice and merging it.
    least_span_rows: u64,
    histograms: Scratch,
    owners: Scratch,
}

impl Slices {
    pub(super) const TILING: Tiling = Tiling { rows: 1, alignment: 1 };

    /// `None` unless this method suits the device and the matrix.
    pub(super) fn new(matrix: &BinMatrix, how: Summing) -> Option<Self> {
        let (gpu, geometry) = (matrix.gpu(), matrix.geometry());
        let (entries, quads) = (u64::from(geometry.bins()) + 1, geometry.columns.div_ceil(4).max(1) as u64);
        let room = gpu.max_binding_bytes().min(MAX_SCRATCH_BYTES)
            / ((entries * ENTRY_BYTES) << u32::from(how.counts));
        let (runs, row_turns) = match geometry.is_sparse() {
            true => (1, quads + 2),
            false => (quads.div_ceil(kernels::slice_quads(gpu.tuning(), how).into()), 1),
        };
        let too_wide = geometry.is_sparse() && geometry.columns > MAX_SPARSE_COLUMNS;
        let pass_rows = if how.is_narrow { NARROW_ROWS } else { MAX_TURNS / row_turns };
        (gpu.tuning().is_software() && room >= 4 && !too_wide).then(|| Self {
            how,
            node_bytes: entries * ENTRY_BYTES,
            room,
            runs,
            run_quads: quads.div_ceil(runs) as u32,
            pass_rows,
            least_span_rows: (entries / (2 * quads)).max(64).min(pass_rows),
            histograms: Scratch::default(),
            owners: Scratch::default(),
        })
    }

    /// Enough that all workgroups are full and one dispatch does, as far as the rows and the memory allow.
    fn spans(&self, tuning: &Tuning, rows: u64) -> u64 {
        let threads = tuning.offers.cores * WORKGROUP_SIZE;
        let filling = lcm(threads as usize, self.runs as usize) as u64 / self.runs;
        let wanted = rows.div_ceil(self.pass_rows).next_multiple_of(filling);
        wanted.min(rows.div_ceil(self.least_span_rows)).min(self.room / 2).clamp(1, MAX_SPANS)
    }

    pub(super) fn spare_histograms(&self, tuning: &Tuning, rows: u64) -> u64 {
        self.spans(tuning, rows) - 1
    }

    /// Narrow sums have histograms and slices of their own, which are zero between uses.
    pub(super) fn reserve_narrow(
        &mut self,
        gpu: &Gpu,
        nodes: u64,
        rows: u64,
    ) -> Result<Option<wgpu::Buffer>> {
        let bytes = (nodes + self.spare_histograms(gpu.tuning(), rows)) * self.node_bytes / 2;
        let reserve = || Ok(self.histograms.reserve(gpu, "the slices in bytes", bytes)?.buffer.clone());
        (self.how.is_narrow).then(reserve).transpose()
    }

    pub(super) fn record(&mut self, commands: &mut Commands<'_>, inputs: &Inputs<'_>) -> Result<()> {
        let (gpu, node_bytes) = (commands.gpu, self.node_bytes);
        let nodes = u64::from(inputs.plan.tiles.nodes);
        let spans = self.spans(gpu.tuning(), inputs.plan.rows.into());
        let batch = (self.room - (spans - 1)).min(nodes).max(1);
        let bytes = (batch + spans - 1) * node_bytes;
        let scratch = self.histograms.reserve(gpu, "the slices in bytes", bytes)?.buffer.clone();
        for first_node in (0..nodes).step_by(batch as usize) {
            let count = batch.min(nodes - first_node);
            let histograms = Span::whole(&scratch).part(0, (count + spans - 1) * node_bytes);
            commands.clear_words(histograms);
            self.add(commands, inputs, first_node..first_node + count, histograms)?;
            let sums = histograms.part(0, count * node_bytes);
            commands.copy_words(inputs.output.part(first_node * node_bytes, sums.len), sums);
        }
        Ok(())
    }

    /// Adds to the histograms of `nodes`. After those, `histograms` has a slice of zeros for each span but the first.
    pub(super) fn add(
        &mut self,
        commands: &mut Commands<'_>,
        inputs: &Inputs<'_>,
        nodes: Range<u64>,
        histograms: Span<'_>,
    ) -> Result<()> {
        let (gpu, tuning, geometry) = (commands.gpu, commands.gpu.tuning(), inputs.matrix.geometry());
        let rows = u64::from(inputs.plan.rows);
        let spans = self.spans(tuning, rows);
        let narrow = self.reserve_narrow(gpu, nodes.end - nodes.start, rows)?;
        let histograms = narrow.as_ref().map_or(histograms, Span::whole);
        let owners = self.owners.reserve(gpu, "the slices' owners in bytes", 4 * spans)?;
        let written = [("histograms", histograms), ("owners", owners)];
        let kernel = kernels::histogram_slices(tuning, inputs.matrix.storage(), self.how, self.run_quads);
        let thread_cells = rows.div_ceil(spans).min(self.pass_rows) * geometry.columns as u64;
        let grid = Grid::covering(spans * self.runs, WORKGROUP_SIZE, thread_cells / self.runs);
        let entries = geometry.bins() + 1;
        let merge = |commands: &mut Commands<'_>, is_needed: bool, first_entry: u32| {
            let params = MergeParams {
                nodes: (nodes.end - nodes.start) as u32,
                entries,
                spans: spans as u32,
                first_entry,
            };
            let bindings = [written[0], written[1], ("work", inputs.plan.work), ("output", inputs.output)];
            let grid = Grid::covering(if is_needed { entries } else { 0 }, tuning.workgroup_size(), spans);
            commands.dispatch(&kernels::merge_slices(tuning, narrow.is_some()), params, &bindings, grid)
        };
        for (page, gradients_at, read) in inputs.pages() {
            for first_span_row in (0..rows.div_ceil(spans).max(1)).step_by(self.pass_rows as usize) {
                let params = SliceParams {
                    page,
                    plan: inputs.plan.tiles,
                    first_node: nodes.start as u32,
                    end_node: nodes.end as u32,
                    bins: geometry.bins(),
                    spans: spans as u32,
                    least_span_rows: self.least_span_rows as u32,
                    runs: self.runs as u32,
                    first_span_row: first_span_row as u32,
                    end_span_row: (first_span_row + self.pass_rows) as u32,
                    gradients_at,
                    are_coded: inputs.are_coded.into(),
                    mask_at: inputs.columns.1,
                    counts_at: inputs.counts_at,
                };
                commands.dispatch(&kernel, params, &[&read[..], &written].concat(), grid)?;
                // Narrow sums would not hold the rows of another dispatch.
                merge(commands, narrow.is_some(), 0)?;
            }
        }
        merge(commands, self.how.counts && spans > 1, inputs.counts_at)?;
        merge(commands, narrow.is_none() && spans > 1, 0)
    }
}
