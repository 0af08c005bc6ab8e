//! Cutting a batch of nodes into tiles, on the device, for the kernel that follows.

use super::{
    BinMatrix, NodeRange, Split,
    kernels::{self, PlanParams, TileParams},
};
use crate::{
    Result,
    error::check_limit,
    gpu::{Commands, Grid, Scratch, Span},
};

/// The most nodes in one call.
pub(super) const MAX_NODES: u64 = 1 << 20;

/// What a kernel's loops may turn in all, with room for its setup. lavapipe 22 ends them after 65,535 turns.
pub(crate) const MAX_TURNS: u64 = 60_000;

/// `Work` in `shaders/shared/tiles.wgsl`.
pub(crate) const WORK_BYTES: u64 = 48;

/// `Ordered` in `shaders/shared/overlaps.wgsl`.
const ORDERED_BYTES: u64 = 12;

pub(super) fn check_nodes(nodes: usize) -> Result<()> {
    check_limit("the number of nodes in one call", nodes as u64, MAX_NODES)
}

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Rows,
    /// The ranges are those of a list of `Work`.
    Replan,
    /// The ranges are pairs of children, of which the lighter one by these splits is wanted.
    Lighter(Span<'a>),
    Partition {
        matrix: &'a BinMatrix,
        splits: Span<'a>,
        children: Span<'a>,
        category_words: usize,
    },
}

pub(super) struct Plan<'a> {
    pub work: Span<'a>,
    pub tiles: TileParams,
    /// The most rows that the nodes have in all.
    pub rows: u32,
}

impl Plan<'_> {
    /// `groups` workgroups for each tile, of which each spends `row_cost` on a row.
    pub(super) fn grid(&self, groups: u32, row_cost: u64) -> Grid {
        let workgroups = u64::from(self.tiles.most_tiles) * u64::from(groups);
        let total_cost = (u64::from(self.rows) * u64::from(groups)).saturating_mul(row_cost);
        Grid::new(workgroups, u64::from(self.tiles.tile_rows) * row_cost)
            .costing_at_most(total_cost + workgroups)
    }
}

/// The memory in which plans are made.
#[derive(Debug, Default)]
pub(super) struct PlanScratch {
    work: Scratch,
    order: Scratch,
}

/// How a kernel wants nodes cut into tiles.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub rows: u32,
    /// Tiles start on multiples of this power of two.
    pub alignment: u32,
}

impl Tiling {
    /// As many tiles as ranges that do not overlap can make.
    pub(super) fn of(self, rows: u32, nodes: u64) -> TileParams {
        let most_tiles =
            (u64::from(rows) + nodes * u64::from(self.alignment - 1)) / u64::from(self.rows) + nodes;
        TileParams {
            nodes: nodes as u32,
            tile_rows: self.rows,
            tile_alignment: self.alignment,
            most_tiles: if nodes == 0 { 0 } else { most_tiles as u32 },
        }
    }
}

/// `rows` is the row set, and `tiling` that of the planned kernel. `trusted` ranges do not overlap.
pub(super) fn record<'a>(
    commands: &mut Commands<'_>,
    scratch: &'a mut PlanScratch,
    ranges: Span<'_>,
    purpose: Purpose<'_>,
    rows: Span<'_>,
    tiling: Tiling,
    trusted: bool,
) -> Result<Plan<'a>> {
    let (gpu, lighter) = (commands.gpu, matches!(purpose, Purpose::Lighter(_)));
    let range_step =
        if matches!(purpose, Purpose::Replan) { WORK_BYTES / size_of::<NodeRange>() as u64 } else { 1 };
    let nodes = (ranges.len / size_of::<NodeRange>() as u64 / range_step) >> u32::from(lighter);
    check_nodes(nodes as usize)?;
    let what = "the plan for a batch of nodes in bytes";
    let work = scratch.work.reserve(gpu, what, (nodes + 1) * WORK_BYTES)?;
    let order =
        if trusted { work.part(0, 0) } else { scratch.order.reserve(gpu, what, nodes * ORDERED_BYTES)? };
    let (ranges, ranges_at) = gpu.window(ranges, size_of::<NodeRange>() as u64);
    let (splits, splits_at) = match purpose {
        Purpose::Rows | Purpose::Replan => (work.part(0, 0), 0),
        Purpose::Lighter(splits) | Purpose::Partition { splits, .. } => {
            gpu.window(splits, size_of::<Split>() as u64)
        }
    };
    let row_count = (rows.len / 4) as u32;
    let tiles = tiling.of(row_count, nodes);
    let mut params = PlanParams {
        plan: tiles,
        rows: row_count,
        ranges_at,
        splits_at,
        may_overlap: (!trusted).into(),
        range_step: range_step as u32,
        ..PlanParams::default()
    };
    let mut bindings = vec![
        ("fault", gpu.fault_record()),
        ("work", work),
        ("order", order),
        ("ranges", ranges),
        ("splits", splits),
    ];
    if let Purpose::Partition { matrix, children, category_words, .. } = purpose {
        let (children, children_at) = gpu.window(children, size_of::<NodeRange>() as u64);
        params = PlanParams {
            features: matrix.features() as u32,
            category_words: category_words as u32,
            children_at,
            ..params
        };
        bindings.extend([("cut_ptrs", matrix.cut_ptrs_window()), ("children", children)]);
    }
    let kernel = kernels::plan(lighter, matches!(purpose, Purpose::Partition { .. }));
    commands.dispatch(&kernel, params, &bindings, Grid::new(nodes.min(1), nodes))?;
    Ok(Plan { work, tiles, rows: row_count })
}
