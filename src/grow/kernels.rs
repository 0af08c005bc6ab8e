//! The parameters and the variants of the grower's own kernels.

use crate::{
    gpu::{Kernel, Tuning, params},
    tree::kernels::{PageParams, Rule, Storage, reading, streaming},
};

/// Stands for no slot, or no limit.
pub(super) const NONE: u32 = u32::MAX;

/// The threads in the workgroups of `grow_step` and `grow_features`.
pub(super) const STEP_THREADS: u32 = 256;

params! {
    struct Places {
        pages: u32, page_rows_at: u32, ranges_at: u32, sets_at: u32,
        set_words: u32, bounds_at: u32, page_work: u32, unused: u32,
    }

    struct StartParams {
        places: Places, follows: u32, has_number: u32, serial: u32, number_low: u32, number_high: u32, seed_low: u32, seed_high: u32,
        learning_rate: u32, rows_low: u32, rows_high: u32, extra_exponent: u32, is_sampled: u32, tile_rows: u32,
    }
    struct PairsParams {
        places: Places, start: u32, end: u32, first_row: u32, first_index_low: u32, first_index_high: u32,
        gradients_at: u32, is_narrow: u32,
    }
    struct SampleParams {
        places: Places, page: u32, first_row: u32, rows: u32, matrix_rows: u32, count: u32, has_ids: u32,
        offset_low: u32, offset_high: u32, draws: u32, limit: u32,
    }
    struct FeaturesParams {
        places: Places, stage: u32, nodes: u32, features: u32, count: u32, masks_at: u32, is_first: u32, group_words: u32,
    }
    struct StepParams {
        places: Places, rule: Rule, max_depth: u32, most_splits: u32, is_best_first: u32, is_narrow: u32, least_to_divide: u32,
        bins: u32, candidates: u32, team: u32, most_parents: u32, most_builds: u32, slots: u32,
        capacity: u32, most_nodes: u32, partition_tile_rows: u32, tile_rows: u32,
        open_at: u32, heap_at: u32, batch_at: u32, found_sets_at: u32,
    }
    struct SubtractParams { builds: u32, blocks: u32, entries: u32, built_at: u32 }
    struct MarginsParams {
        places: Places, page: PageParams, page_index: u32, by_ranges: u32, max_depth: u32, items: u32, margins_at: u32,
    }
}

/// The low word and the high one.
pub(super) fn words(value: u64) -> [u32; 2] {
    bytemuck::cast(value)
}

pub(crate) fn start() -> Kernel<StartParams> {
    Kernel::new("grow_start")
}

pub(crate) fn pairs(tuning: &Tuning) -> Kernel<PairsParams> {
    streaming("grow_pairs", tuning).constant("ROWS", tuning.stream_items)
}

pub(crate) fn sample_rows(tuning: &Tuning) -> Kernel<SampleParams> {
    Kernel::new("sample_rows").constant("WORKGROUP_SIZE", tuning.workgroup_size())
}

pub(crate) fn features() -> Kernel<FeaturesParams> {
    Kernel::new("grow_features")
}

pub(crate) fn step() -> Kernel<StepParams> {
    Kernel::new("grow_step").flag("FULL", true)
}

pub(crate) fn subtract(tuning: &Tuning) -> Kernel<SubtractParams> {
    streaming("grow_subtract", tuning)
        .flag("WIDE_LOADS", tuning.wide_loads)
        .constant("ITEMS", tuning.stream_items)
}

pub(crate) fn margins(tuning: &Tuning, storage: Storage) -> Kernel<MarginsParams> {
    reading("grow_margins", storage).constant("WORKGROUP_SIZE", tuning.stream_workgroup_size)
}
