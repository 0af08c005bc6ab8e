//! Cutting a batch of nodes into tiles, on the device, for the kernel that follows.

use super::{
    BinMatrix, NodeRange, Split,
    variant::{self, Tiling},
};
use crate::{
    Result,
    error::check_limit,
    gpu::{Commands, Scratch, Span},
};

/// The most nodes in one call.
pub(super) const MAX_NODES: u64 = 1 << 20;

/// `Work` in `shaders/tree/plan/work.wgsl`.
const WORK_BYTES: u64 = 48;

pub(super) fn check_nodes(nodes: usize) -> Result<()> {
    check_limit("the number of nodes in one call", nodes as u64, MAX_NODES)
}

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    Rows,
    /// The ranges are pairs of children, of which the lighter one by these splits is wanted.
    Lighter(Span<'a>),
    Partition {
        matrix: &'a BinMatrix,
        splits: Span<'a>,
        children: Span<'a>,
        category_words: usize,
        /// The host has checked that no ranges overlap.
        trusted: bool,
    },
}

pub(super) struct Plan<'a> {
    pub work: Span<'a>,
    pub nodes: u32,
    /// As many tiles as ranges that do not overlap can make.
    pub tiles: u64,
    pub threads: u64,
}

/// `rows` is the row set, and `tiling` that of the planned kernel.
pub(super) fn record<'a>(
    commands: &mut Commands<'_>,
    scratch: &'a mut Scratch,
    ranges: Span<'_>,
    purpose: Purpose<'_>,
    rows: Span<'_>,
    tiling: Tiling,
) -> Result<Plan<'a>> {
    let (gpu, lighter) = (commands.gpu, matches!(purpose, Purpose::Lighter(_)));
    let nodes = (ranges.len / size_of::<NodeRange>() as u64) >> u32::from(lighter);
    check_nodes(nodes as usize)?;
    let work = scratch.reserve(gpu, "the plan for a batch of nodes in bytes", (nodes + 1) * WORK_BYTES)?;
    let (ranges, ranges_at) = gpu.window(ranges, size_of::<NodeRange>() as u64);
    let (splits, splits_at) = match purpose {
        Purpose::Rows => (work.part(0, 0), 0),
        Purpose::Lighter(splits) | Purpose::Partition { splits, .. } => {
            gpu.window(splits, size_of::<Split>() as u64)
        }
    };
    let may_overlap = !matches!(purpose, Purpose::Partition { trusted: true, .. });
    let mut params = [nodes as u32, (rows.len / 4) as u32, 0, 0, ranges_at, splits_at, 0, may_overlap.into()];
    let mut windows = vec![gpu.fault_record(), work, ranges, splits];
    if let Purpose::Partition { matrix, children, category_words, .. } = purpose {
        let (children, children_at) = gpu.window(children, size_of::<NodeRange>() as u64);
        [params[2], params[3], params[6]] = [matrix.features() as u32, category_words as u32, children_at];
        windows.extend([matrix.cut_ptrs_window(), children]);
    }
    let variant = variant::plan(tiling, lighter, matches!(purpose, Purpose::Partition { .. }));
    commands.dispatch(&variant, &params, &windows, nodes.min(1))?;

    let [team, thread_rows, align] = [tiling.team, tiling.rows, tiling.align].map(u64::from);
    let tiles =
        if nodes == 0 { 0 } else { (rows.len / 4 + nodes * (align - 1)) / (team * thread_rows) + nodes };
    Ok(Plan { work, nodes: nodes as u32, tiles, threads: tiles * team })
}
