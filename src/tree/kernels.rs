//! Each tree kernel's parameters, and its variant for a device and a matrix.

use crate::gpu::{Kernel, Tuning, params};

params! {
    struct PageParams {
        first_row: u32, rows: u32, matrix_rows: u32, skip: u32,
        row_step: u32, column_step: u32, columns: u32, missing: u32,
        has_missing: u32, is_global: u32, word_shift: u32, bin_mask: u32,
    }
    struct TileParams { nodes: u32, tile_rows: u32, tile_alignment: u32, most_tiles: u32 }
    struct Rule {
        l1: u32, l2: u32, min_child_weight: u32, min_gain: u32,
        max_delta_step: u32, min_rows_low: u32, min_rows_high: u32, unused: u32,
    }

    struct FloatParams {
        first_row: u32, rows: u32, features: u32, entries: u32,
        row_step: u32, column_step: u32, values_at: u32, columns_at: u32,
    }

    struct CheckParams { floats: FloatParams }
    struct BinParams { floats: FloatParams, bins_at: u32, len: u32, first_step: u32, is_full: u32 }
    struct PredictFloatsParams { floats: FloatParams, first_tree: u32, end_tree: u32, results_at: u32, wants_leaves: u32 }
    struct PredictFullParams { floats: FloatParams, first_tree: u32, end_tree: u32, results_at: u32, depth: u32 }
    struct PredictBinsParams { page: PageParams, first_tree: u32, end_tree: u32, results_at: u32, wants_leaves: u32 }
    struct ResetParams { rows: u32 }
    struct MeasureParams { first_row: u32, rows: u32, gradients_at: u32, rows_low: u32, rows_high: u32 }
    struct PlanParams {
        plan: TileParams, rows: u32, ranges_at: u32, splits_at: u32, may_overlap: u32,
        range_step: u32, features: u32, category_words: u32, children_at: u32,
    }
    struct LeavesParams {
        plan: TileParams, first_row: u32, rows: u32, all_rows: u32, values_at: u32, per_row_at: u32, factor: u32,
    }

    struct PartitionParams { page: PageParams, plan: TileParams, categories_at: u32 }
    struct BlockParams { blocks: u32 }
    struct StableWriteParams { plan: TileParams, children_at: u32 }

    struct SliceParams {
        page: PageParams, plan: TileParams, first_node: u32, end_node: u32, bins: u32, spans: u32,
        least_span_rows: u32, runs: u32, first_span_row: u32, end_span_row: u32, gradients_at: u32, are_coded: u32, mask_at: u32, counts_at: u32,
    }
    struct MergeParams { nodes: u32, entries: u32, spans: u32, first_entry: u32 }
    struct WindowParams {
        page: PageParams, plan: TileParams, groups: u32, bins: u32, gradients_at: u32, are_coded: u32, mask_at: u32, counts_at: u32, histograms_at: u32,
    }
    struct SubtractParams {
        nodes: u32, node_blocks: u32, splits_at: u32, node_len: u32,
        parents_at: u32, lighter_at: u32, lefts_at: u32, rights_at: u32,
    }

    struct SearchParams {
        rule: Rule, nodes: u32, first_node: u32, bins: u32, segments: u32, parts: u32, rounds: u32, most_siblings: u32,
        categorical_features: u32, categorical_bins: u32, category_words: u32, max_one_hot: u32, max_category_set: u32,
        mask_step: u32, has_masks: u32, has_bounds: u32, has_sums: u32, has_slots: u32,
        histograms_at: u32, counts_at: u32, masks_at: u32, bounds_at: u32,
        splits_at: u32, weights_at: u32, sums_at: u32, child_bounds_at: u32, sets_at: u32,
    }
}

/// What a kernel needs to know of a matrix when it is compiled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Storage {
    pub layout: Layout,
    /// The bits of a value, if a row's values share words. Only histograms read several at once.
    pub packed: Option<u32>,
    /// A dense row never starts inside a word.
    pub has_whole_words: bool,
    /// It is dense, in one page, with a byte for each feature's own bin. Histograms go by `packed` alone.
    pub is_plain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Dense,
    Sparse,
    Csr,
}

/// The items that a workgroup takes in the kernels that loop through memory.
pub(crate) fn stream_block(tuning: &Tuning) -> u32 {
    tuning.stream_workgroup_size * tuning.stream_items
}

pub(crate) fn streaming<P>(entry_point: &'static str, tuning: &Tuning) -> Kernel<P> {
    Kernel::new(entry_point).constant("WORKGROUP_SIZE", tuning.stream_workgroup_size)
}

pub(crate) fn reading<P>(entry_point: &'static str, Storage { layout, .. }: Storage) -> Kernel<P> {
    Kernel::new(entry_point).flag("SPARSE", layout != Layout::Dense).flag("CSR", layout == Layout::Csr)
}

/// The turns of a loop that searches this many sorted values.
pub(super) fn search_turns(len: usize) -> u32 {
    if len == 0 { 0 } else { len.ilog2() + 2 }
}

pub(crate) fn check_columns(tuning: &Tuning) -> Kernel<CheckParams> {
    Kernel::new("check_columns").flag("FROM_CSR", true).constant("WORKGROUP_SIZE", tuning.workgroup_size())
}

pub(crate) fn bin(tuning: &Tuning, bits: u32, from_csr: bool, entries: bool) -> Kernel<BinParams> {
    streaming("bin", tuning)
        .constant("QUADS", tuning.stream_items)
        .constant("BIN_BITS", bits)
        .flag("FROM_CSR", from_csr)
        .flag("ENTRIES", entries)
}

fn walking<P>(kernel: Kernel<P>, tuning: &Tuning, categories: bool) -> Kernel<P> {
    kernel
        .flag("HAS_CATEGORIES", categories)
        .flag("WIDE_LOADS", tuning.wide_loads)
        .constant("WORKGROUP_SIZE", tuning.workgroup_size())
}

pub(crate) fn predict_floats(
    tuning: &Tuning,
    from_csr: bool,
    categories: bool,
) -> Kernel<PredictFloatsParams> {
    walking(Kernel::new("predict_floats").flag("FROM_CSR", from_csr), tuning, categories)
}

pub(crate) fn predict_full(tuning: &Tuning) -> Kernel<PredictFullParams> {
    walking(Kernel::new("predict_full"), tuning, false)
}

pub(crate) fn predict_bins(tuning: &Tuning, storage: Storage, categories: bool) -> Kernel<PredictBinsParams> {
    walking(reading("predict_bins", storage).flag("PLAIN", storage.is_plain), tuning, categories)
}

pub(crate) fn reset_rows(tuning: &Tuning) -> Kernel<ResetParams> {
    streaming("reset_rows", tuning).constant("ROWS", tuning.stream_items)
}

pub(crate) fn measure(tuning: &Tuning) -> Kernel<MeasureParams> {
    streaming("measure", tuning).constant("ROWS", tuning.stream_items)
}

pub(crate) fn plan(lighter: bool, partition: bool) -> Kernel<PlanParams> {
    Kernel::new("plan").flag("LIGHTER", lighter).flag("PARTITION", partition)
}

pub(crate) fn leaves(tuning: &Tuning, add: bool) -> Kernel<LeavesParams> {
    streaming("leaves", tuning).flag("ADD", add)
}

fn deciding(
    entry_point: &'static str,
    tuning: &Tuning,
    storage: Storage,
    categories: bool,
) -> Kernel<PartitionParams> {
    reading(entry_point, storage)
        .flag("PLAIN", storage.is_plain)
        .flag("HAS_CATEGORIES", categories)
        .flag("MEMBER_RUNS", tuning.is_software())
        .flag("WIDE_LOADS", tuning.wide_loads)
}

/// The rows that a thread of the atomic partition takes.
pub(super) fn team_rows(tuning: &Tuning) -> u32 {
    // On a GPU, a tile has at most half of the workgroup's memory.
    let fitting = (2 * tuning.offers.entries / tuning.stream_workgroup_size).clamp(4, 32);
    if tuning.is_software() { tuning.team_rows } else { tuning.team_rows.min(1 << fitting.ilog2()) }
}

pub(crate) fn atomic_partition(
    tuning: &Tuning,
    storage: Storage,
    categories: bool,
) -> Kernel<PartitionParams> {
    let entry_point = if tuning.is_software() { "partition_threads" } else { "partition_workgroup" };
    deciding(entry_point, tuning, storage, categories)
        .flag("SUBGROUPS", tuning.subgroups && !tuning.is_software())
        .constant("TEAM_SIZE", tuning.stream_workgroup_size)
        .constant("ROWS", team_rows(tuning))
}

pub(crate) fn stable_decide(tuning: &Tuning, storage: Storage, categories: bool) -> Kernel<PartitionParams> {
    deciding("stable_decide", tuning, storage, categories)
        .constant("WORKGROUP_SIZE", tuning.stream_workgroup_size)
}

pub(crate) fn stable_count() -> Kernel<BlockParams> {
    Kernel::new("stable_count")
}

pub(crate) fn stable_sum() -> Kernel<BlockParams> {
    Kernel::new("stable_sum")
}

pub(crate) fn stable_write(tuning: &Tuning) -> Kernel<StableWriteParams> {
    Kernel::new("stable_write")
        .flag("MEMBER_RUNS", tuning.is_software())
        .flag("WIDE_LOADS", tuning.wide_loads)
        .constant("WORKGROUP_SIZE", tuning.stream_workgroup_size)
}

/// What a histogram does for each row: see `shaders/shared/column_quads.wgsl` and `terms.wgsl`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Summing {
    pub is_lean: bool,
    /// Only a lean one that does not count.
    pub is_narrow: bool,
    pub counts: bool,
}

fn summing<P>(entry_point: &'static str, storage: Storage, how: Summing) -> Kernel<P> {
    // Few trees count rows, so those variants read any rows of their kind.
    reading(entry_point, storage)
        .flag("LEAN", how.is_lean)
        .flag("NARROW", how.is_narrow)
        .flag("COUNTS", how.counts)
        .constant("PACKED", storage.packed.filter(|_| how.is_lean || !how.counts).unwrap_or(0))
        .flag("WHOLE_WORDS", storage.has_whole_words && !how.counts)
}

/// Counting doubles a thread's stores, which SwiftShader is slow to compile.
pub(crate) fn slice_quads(tuning: &Tuning, how: Summing) -> u32 {
    if how.counts && !tuning.offers.is_lavapipe { tuning.slice_quads.div_ceil(2) } else { tuning.slice_quads }
}

/// A thread takes `quads` quads of a dense matrix's columns.
pub(crate) fn histogram_slices(
    tuning: &Tuning,
    storage: Storage,
    how: Summing,
    quads: u32,
) -> Kernel<SliceParams> {
    summing("histogram_slices", storage, how)
        .flag("WIDE_LOADS", tuning.wide_loads)
        .constant("QUADS", if storage.layout != Layout::Dense { 1 } else { quads })
}

pub(crate) fn merge_slices(tuning: &Tuning, narrow: bool) -> Kernel<MergeParams> {
    Kernel::new(if narrow { "widen_slices" } else { "merge_slices" })
        .flag("NARROW", narrow)
        .flag("WIDE_LOADS", tuning.wide_loads)
        .constant("WORKGROUP_SIZE", tuning.workgroup_size())
}

/// A slot has four words, or with narrow sums two, or with a count five.
pub(super) fn window_bins(tuning: &Tuning, how: Summing) -> u32 {
    if how.counts {
        (tuning.window_bins / 40).max(1) * 32
    } else {
        tuning.window_bins << u32::from(how.is_narrow)
    }
}

pub(crate) fn histogram_windows(tuning: &Tuning, storage: Storage, how: Summing) -> Kernel<WindowParams> {
    summing("histogram_windows", storage, how)
        .flag("ATOMICS_64", tuning.offers.atomics_64)
        .flag("WINDOW_ATOMICS_64", tuning.window_atomics_64 && !how.is_narrow)
        .constant("WORKGROUP_SIZE", tuning.window_workgroup_size)
        .constant("WINDOW_BINS", window_bins(tuning, how))
}

pub(crate) fn subtract(tuning: &Tuning) -> Kernel<SubtractParams> {
    streaming("subtract", tuning).flag("WIDE_LOADS", tuning.wide_loads).constant("ITEMS", tuning.stream_items)
}

/// The threads in a workgroup of the split search.
pub(super) fn search_threads(tuning: &Tuning) -> u32 {
    if tuning.is_software() { 32 } else { 256 }
}

/// What the kernels of a search need to know when they are compiled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Searching {
    /// Children need a least number of rows.
    pub counts: bool,
    /// There are categories, or weights have a greatest step or bounds.
    pub full: bool,
}

/// What one workgroup of `search` takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Share {
    Node,
    NodeInRounds,
    Part,
    PresummedPart,
}

impl Searching {
    fn kernel(self, entry_point: &'static str, tuning: &Tuning) -> Kernel<SearchParams> {
        Kernel::new(entry_point)
            .flag("WIDE_LOADS", tuning.wide_loads)
            .flag("COUNTS", self.counts)
            .flag("FULL", self.full)
    }

    /// With either extra, `search` has no bindings left for the splits.
    pub(crate) fn needs_parts(self) -> bool {
        self.counts || self.full
    }

    pub(crate) fn search(self, tuning: &Tuning, share: Share) -> Kernel<SearchParams> {
        self.kernel("search", tuning)
            .flag("ROUNDS", share == Share::NodeInRounds)
            .flag("PARTS", matches!(share, Share::Part | Share::PresummedPart))
            .flag("PRESUMMED", share == Share::PresummedPart)
            .constant("WORKGROUP_SIZE", search_threads(tuning))
    }

    /// With `wide`, a feature has so many categories that fewer threads would pass `MAX_TURNS`.
    pub(crate) fn categories(self, tuning: &Tuning, wide: bool) -> Kernel<SearchParams> {
        let threads = if wide { 128 } else { search_threads(tuning).min(128) };
        Self { full: true, ..self }.kernel("search_categories", tuning).constant("WORKGROUP_SIZE", threads)
    }

    pub(crate) fn parts(self, tuning: &Tuning) -> Kernel<SearchParams> {
        Self { counts: false, ..self }.kernel("search_parts", tuning).flag("CHOOSES", true)
    }

    pub(crate) fn presum(self, tuning: &Tuning) -> Kernel<SearchParams> {
        let kernel = Self { full: false, ..self }.kernel("search_presum", tuning);
        kernel.constant("WORKGROUP_SIZE", tuning.workgroup_size())
    }
}
