//! Which WGSL files make up each tree kernel.

use crate::gpu::{
    Team, Tuning,
    shader::{Variant, part},
};

/// Rows that a thread takes in the kernels that only stream through them.
const STREAM_ROWS: u32 = 16;

/// What a kernel needs to know of a matrix when it is compiled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bins {
    pub bits: u32,
    pub sparse: bool,
    pub has_missing: bool,
}

fn base(tuning: &Tuning) -> Variant {
    Variant::default().with(part!("grid")).constant("WORKGROUP_SIZE", tuning.workgroup_size)
}

fn guarded(tuning: &Tuning) -> Variant {
    base(tuning).with(part!("tree/records")).with(part!("tree/faults"))
}

fn with_floats(variant: Variant) -> Variant {
    variant.with(part!("math/u64")).with(part!("math/f32"))
}

fn with_work(variant: Variant, tuning: &Tuning, rows: u32) -> Variant {
    variant.with(part!("tree/plan/work")).constant("TEAM_SIZE", tuning.team_size()).constant("ROWS", rows)
}

fn with_tiles(variant: Variant, tuning: &Tuning, rows: u32) -> Variant {
    let team = if tuning.team == Team::Solo { part!("tree/team/solo") } else { part!("tree/team/workgroup") };
    with_work(variant, tuning, rows).with(part!("tree/plan/find_tile")).with(team)
}

fn with_matrix(variant: Variant, bins: Bins) -> Variant {
    variant
        .with(part!("tree/matrix"))
        .with(if bins.sparse { part!("tree/matrix_sparse") } else { part!("tree/matrix_dense") })
        .constant("BIN_BITS", bins.bits)
        .constant("HAS_MISSING", bins.has_missing)
}

/// The threads that [`reset_rows`] and [`measure`] need.
pub(super) fn strided_threads(tuning: &Tuning, rows: u64) -> u64 {
    let group = u64::from(tuning.workgroup_size);
    rows.div_ceil(group * u64::from(STREAM_ROWS)) * group
}

pub(crate) fn reset_rows(tuning: &Tuning) -> Variant {
    base(tuning).with(part!("tree/reset_rows")).constant("ROWS", STREAM_ROWS)
}

pub(crate) fn measure(tuning: &Tuning) -> Variant {
    with_floats(guarded(tuning)).with(part!("tree/measure")).constant("ROWS", STREAM_ROWS)
}

/// The two stages. `rows` is what a thread of the planned kernel takes.
pub(crate) fn plan(tuning: &Tuning, rows: u32, lighter: bool, partitions: bool) -> [Variant; 2] {
    let common = with_work(guarded(tuning), tuning, rows)
        .with(part!("tree/plan/common"))
        .with(part!("tree/lighter"))
        .constant("LIGHTER", lighter);
    let describe =
        if partitions { part!("tree/plan/describe_split") } else { part!("tree/plan/describe_rows") };
    [
        common.clone().with(part!("tree/scan")).with(part!("tree/plan/tiles")),
        common.with(describe).with(part!("tree/plan/nodes")),
    ]
}

fn partition(variant: Variant, tuning: &Tuning, ordered: bool) -> Variant {
    let count = match tuning.team {
        Team::Solo => part!("tree/team/count_solo"),
        Team::Subgroups if !ordered => part!("tree/team/count_subgroups"),
        Team::Subgroups | Team::Workgroup => part!("tree/team/count_ordered"),
    };
    with_tiles(variant, tuning, tuning.partition_rows)
        .with(part!("tree/page"))
        .with(part!("tree/partition/params"))
        .with(count)
}

fn deciding(tuning: &Tuning, bins: Bins, categories: bool) -> Variant {
    with_matrix(guarded(tuning), bins)
        .with(part!("tree/partition/decide"))
        .constant("HAS_CATEGORIES", categories)
}

fn with_scatter(variant: Variant, tuning: &Tuning) -> Variant {
    let put = if tuning.team == Team::Solo {
        part!("tree/partition/put_direct")
    } else {
        part!("tree/partition/put_staged")
    };
    variant.with(part!("tree/partition/scatter")).with(put)
}

pub(crate) fn atomic_partition(tuning: &Tuning, bins: Bins, categories: bool) -> Variant {
    with_scatter(partition(deciding(tuning, bins, categories), tuning, false), tuning)
        .with(part!("tree/partition/atomic"))
}

/// The three stages.
pub(crate) fn stable_partition(tuning: &Tuning, bins: Bins, categories: bool) -> [Variant; 3] {
    let stable = |variant| partition(variant, tuning, true).with(part!("tree/partition/stable_common"));
    [
        stable(deciding(tuning, bins, categories)).with(part!("tree/partition/stable_count")),
        base(tuning).with(part!("tree/scan")).with(part!("tree/partition/stable_sum")),
        with_scatter(stable(base(tuning).with(part!("tree/records"))), tuning)
            .with(part!("tree/partition/stable_write")),
    ]
}

/// `narrow` says that features have few enough bins for workgroup memory to pay.
pub(crate) fn histogram(tuning: &Tuning, bins: Bins, narrow: bool) -> Variant {
    let shared = narrow && !bins.sparse && tuning.team != Team::Solo;
    with_tiles(with_matrix(with_floats(guarded(tuning)), bins), tuning, tuning.histogram_rows)
        .with(part!("tree/page"))
        .with(part!("tree/fixed_point"))
        .with(part!("tree/histogram/common"))
        .with(if bins.sparse {
            part!("tree/histogram/row_sparse")
        } else {
            part!("tree/histogram/row_dense")
        })
        .with(if shared { part!("tree/histogram/shared") } else { part!("tree/histogram/direct") })
}

pub(crate) fn subtract(tuning: &Tuning) -> Variant {
    base(tuning)
        .with(part!("tree/records"))
        .with(part!("math/u64"))
        .with(part!("tree/lighter"))
        .with(part!("tree/histogram/subtract"))
}

/// The four stages.
pub(crate) fn search(tuning: &Tuning) -> [Variant; 4] {
    let common =
        with_floats(guarded(tuning)).with(part!("tree/fixed_point")).with(part!("tree/search/common"));
    [
        part!("tree/search/sum"),
        part!("tree/search/evaluate"),
        part!("tree/search/elect"),
        part!("tree/search/write"),
    ]
    .map(|stage| common.clone().with(stage))
}

pub(crate) fn leaves(tuning: &Tuning, add: bool) -> Variant {
    with_tiles(with_floats(guarded(tuning)), tuning, tuning.partition_rows)
        .with(part!("tree/leaves"))
        .constant("ADD", add)
}

impl super::BinMatrix {
    pub(super) fn bins(&self) -> Bins {
        let geometry = self.geometry();
        Bins {
            bits: 8 * geometry.bin_bytes as u32,
            sparse: geometry.is_sparse(),
            has_missing: geometry.missing().is_some(),
        }
    }
}
