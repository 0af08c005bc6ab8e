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
    Variant::default().with(part!("shared/grid")).constant("WORKGROUP_SIZE", tuning.workgroup_size)
}

fn guarded(tuning: &Tuning) -> Variant {
    base(tuning).with(part!("shared/records")).with(part!("shared/faults"))
}

fn with_floats(variant: Variant) -> Variant {
    variant.with(part!("shared/u64")).with(part!("shared/f32"))
}

/// How a kernel cuts nodes into tiles.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    /// The threads that share a tile, and the rows that each takes.
    pub team: u32,
    pub rows: u32,
    /// Tiles start on multiples of this.
    pub align: u32,
}

impl Tiling {
    /// The stable kernel's masks fix its shape. Without barriers it suits the atomic kernel too.
    const QUADS: Self = Self { team: 8, rows: 32, align: 4 };

    pub(crate) fn partition(tuning: &Tuning, stable: bool) -> Self {
        if stable || tuning.team == Team::Solo {
            Self::QUADS
        } else {
            Self { team: tuning.workgroup_size, rows: tuning.tile_rows, align: 4 }
        }
    }

    /// For histograms and leaves.
    pub(crate) fn rows(tuning: &Tuning) -> Self {
        Self {
            team: if tuning.team == Team::Solo { 1 } else { tuning.workgroup_size },
            rows: 2 * tuning.tile_rows,
            align: 1,
        }
    }

    fn with_work(self, variant: Variant) -> Variant {
        variant
            .with(part!("tree/plan/work"))
            .constant("TEAM_SIZE", self.team)
            .constant("ROWS", self.rows)
            .constant("ALIGN", self.align)
    }

    fn with_tiles(self, variant: Variant, tuning: &Tuning) -> Variant {
        let team = if self.team == tuning.workgroup_size {
            part!("tree/team/workgroup")
        } else {
            part!("tree/team/threads")
        };
        self.with_work(variant).with(part!("tree/plan/find_tile")).with(team)
    }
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

/// For the kernels that run in one workgroup. With fewer threads, their loops could pass lavapipe 22's limit.
fn one_workgroup() -> Variant {
    Variant::default()
        .with(part!("shared/grid"))
        .with(part!("shared/scan"))
        .constant("WORKGROUP_SIZE", 256u32)
}

pub(crate) fn plan(tiling: Tiling, lighter: bool, partitions: bool) -> Variant {
    tiling
        .with_work(one_workgroup().with(part!("shared/records")).with(part!("shared/faults")))
        .with(part!("shared/lighter"))
        .with(if partitions { part!("tree/plan/describe_split") } else { part!("tree/plan/describe_rows") })
        .with(part!("tree/plan/overlaps"))
        .with(part!("tree/plan/plan"))
        .constant("LIGHTER", lighter)
}

fn partition(tuning: &Tuning, stable: bool) -> Variant {
    Tiling::partition(tuning, stable)
        .with_tiles(guarded(tuning), tuning)
        .with(part!("tree/page"))
        .with(part!("tree/partition/params"))
}

fn deciding(variant: Variant, bins: Bins, categories: bool) -> Variant {
    with_matrix(variant, bins).with(part!("tree/partition/decide")).constant("HAS_CATEGORIES", categories)
}

pub(crate) fn atomic_partition(tuning: &Tuning, bins: Bins, categories: bool) -> Variant {
    let workgroup = part!("tree/partition/atomic_workgroup");
    let [helper, main] = match tuning.team {
        Team::Solo => [part!("tree/partition/put_direct"), part!("tree/partition/atomic_threads")],
        Team::Workgroup => [part!("tree/team/count_workgroup"), workgroup],
        Team::Subgroups => [part!("tree/team/count_subgroups"), workgroup],
    };
    deciding(partition(tuning, false), bins, categories)
        .with(part!("tree/partition/scatter"))
        .with(part!("tree/partition/atomic"))
        .with(helper)
        .with(main)
}

/// The three stages.
pub(crate) fn stable_partition(tuning: &Tuning, bins: Bins, categories: bool) -> [Variant; 3] {
    let masks = part!("tree/partition/stable_masks");
    let scattering = partition(tuning, true)
        .with(part!("tree/partition/scatter"))
        .with(part!("tree/partition/put_direct"));
    [
        deciding(partition(tuning, true), bins, categories).with(part!("tree/partition/stable_decide")),
        one_workgroup().with(masks).with(part!("tree/partition/stable_sum")),
        scattering.with(masks).with(part!("tree/partition/stable_write")),
    ]
}

/// `narrow` says that features have few enough bins for workgroup memory to pay.
pub(crate) fn histogram(tuning: &Tuning, bins: Bins, narrow: bool) -> Variant {
    let shared = narrow && !bins.sparse && tuning.team != Team::Solo;
    Tiling::rows(tuning)
        .with_tiles(with_matrix(with_floats(guarded(tuning)), bins), tuning)
        .with(part!("tree/page"))
        .with(part!("shared/scale"))
        .with(part!("shared/fixed_point"))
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
        .with(part!("shared/records"))
        .with(part!("shared/u64"))
        .with(part!("shared/lighter"))
        .with(part!("tree/histogram/subtract"))
}

/// The four stages.
pub(crate) fn search(tuning: &Tuning) -> [Variant; 4] {
    let common = with_floats(guarded(tuning))
        .with(part!("shared/scale"))
        .with(part!("shared/fixed_point"))
        .with(part!("tree/search/common"));
    [
        part!("tree/search/sum"),
        part!("tree/search/evaluate"),
        part!("tree/search/elect"),
        part!("tree/search/write"),
    ]
    .map(|stage| common.clone().with(stage))
}

pub(crate) fn leaves(tuning: &Tuning, add: bool) -> Variant {
    Tiling::rows(tuning)
        .with_tiles(with_floats(guarded(tuning)), tuning)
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
