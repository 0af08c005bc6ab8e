//! Sending each node's rows left and right.

use super::{
    BinMatrix, NodeRange, NodeSplits, RowSet,
    kernels::{self, BlockParams, PartitionParams, StableWriteParams},
    matrix::PageView,
    nodes::Tables,
    plan::{self, Plan, PlanScratch, Purpose, Tiling},
};
use crate::{
    DeviceBuffer, Result, ViewMut,
    error::check_len,
    gpu::{Commands, Grid, Scratch, Span, Tuning, check_disjoint},
};

/// As in `shaders/shared/stable.wgsl`: the threads that share a tile, its rows, and the tiles in a block.
const STABLE_TEAM_SIZE: u64 = 8;
const STABLE_TILE_ROWS: u32 = 256;
const BLOCK_TILES: u64 = 256;

/// Threads load row ids four at a time.
const TILE_ALIGNMENT: u32 = 4;

pub(crate) fn atomic_tile_rows(tuning: &Tuning) -> u32 {
    tuning.stream_workgroup_size * kernels::team_rows(tuning)
}

/// The atomic partition of one page, from one half of `rows` to the other, as the grower has planned it in `work`.
pub(crate) fn partition_page(
    commands: &mut Commands<'_>,
    matrix: &BinMatrix,
    (page, bins): PageView<'_>,
    [work, rows, children, sets]: [Span<'_>; 4],
) -> Result<()> {
    let gpu = commands.gpu;
    let tiling = Tiling { rows: atomic_tile_rows(gpu.tuning()), alignment: TILE_ALIGNMENT };
    let plan = Plan { work, tiles: tiling.of(page.rows, work.len / plan::WORK_BYTES - 1), rows: page.rows };
    let (categories, categories_at) = gpu.window(sets, 4);
    let own = [
        ("fault", gpu.fault_record()),
        ("work", work),
        ("source", rows),
        ("categories", categories),
        ("rows", rows),
        ("children", children),
    ];
    commands.dispatch(
        &kernels::atomic_partition(gpu.tuning(), matrix.storage(), sets.len > 0),
        PartitionParams { page, plan: plan.tiles, categories_at },
        &[&own[..], &bins].concat(),
        plan.grid(1, 2 + u64::from(matrix.search_turns())),
    )
}

/// Partitions batches of nodes, each by its own split, in a number of dispatches that does not depend
/// on how many nodes there are.
///
/// Each range ends up as its left rows and then its right rows, and rows outside the ranges stay put.
/// Node `i`'s children are ranges `2 * i` and `2 * i + 1` of the result, whose lengths are the counts.
#[derive(Debug)]
pub struct Partitioner {
    matrix: BinMatrix,
    stable: bool,
    memory: Memory,
}

#[derive(Debug, Default)]
struct Memory {
    work: PlanScratch,
    source: Scratch,
    masks: Scratch,
    tile_lefts: Scratch,
    block_lefts: Scratch,
    /// Where the blocking form receives its result.
    children: Option<DeviceBuffer<NodeRange>>,
}

impl Partitioner {
    /// The kernel of one pass. Left rows fill a range from the front and right rows from the back, in no
    /// promised order.
    pub fn atomic(matrix: &BinMatrix) -> Self {
        Self { matrix: matrix.clone(), stable: false, memory: Memory::default() }
    }

    /// The kernel that keeps the rows' order on both sides.
    pub fn stable(matrix: &BinMatrix) -> Self {
        Self { stable: true, ..Self::atomic(matrix) }
    }

    /// Partitions, waits, and returns two ranges a node.
    pub fn partition(&mut self, rows: &mut RowSet, nodes: NodeSplits<'_>) -> Result<Vec<NodeRange>> {
        plan::check_nodes(nodes.len())?;
        let (gpu, len) = (self.matrix.gpu().clone(), 2 * nodes.len());
        let mut children = self
            .memory
            .children
            .take()
            .filter(|kept| kept.len() >= len)
            .map_or_else(|| gpu.zeros(len), Ok)?;
        let outcome = gpu.run(|encoder| self.record(encoder, rows, nodes, children.view_mut(..len)?));
        outcome.and(Ok(self.memory.children.insert(children)))?.view(..len)?.to_vec()
    }

    /// Records the partition. `children` gets two ranges a node.
    pub fn record<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: &mut RowSet,
        nodes: NodeSplits<'_>,
        children: impl Into<ViewMut<'a, NodeRange>>,
    ) -> Result<()> {
        let (gpu, children) = (self.matrix.gpu().clone(), children.into());
        check_len("the list of children", children.len(), 2 * nodes.len())?;
        let children = children.storage(&gpu, "the list of children")?;
        let ids = rows.window(&gpu, self.matrix.rows())?;
        gpu.record(encoder, |commands| {
            let tables = nodes.tables(commands, &self.matrix, rows)?;
            let read: Vec<_> =
                self.matrix.pages().map(|(_, [(_, bins), _])| bins).chain(tables.spans()).collect();
            check_disjoint(&[children, ids], &read)?;
            self.build(commands, ids, &tables, nodes.extent(rows), children)
        })
    }

    fn build(
        &mut self,
        commands: &mut Commands<'_>,
        ids: Span<'_>,
        tables: &Tables<'_>,
        extent: NodeRange,
        children: Span<'_>,
    ) -> Result<()> {
        let (gpu, tuning, matrix) = (commands.gpu, commands.gpu.tuning(), &self.matrix);
        let [ranges, splits, categories] = tables.spans();
        let (category_words, trusted) = (categories.len as usize / 4, matches!(tables, Tables::Uploaded(_)));
        let purpose = Purpose::Partition { matrix, splits, children, category_words };
        let tile_rows = if self.stable { STABLE_TILE_ROWS } else { atomic_tile_rows(tuning) };
        let tiling = Tiling { rows: tile_rows, alignment: TILE_ALIGNMENT };
        let plan = plan::record(commands, &mut self.memory.work, ranges, purpose, ids, tiling, trusted)?;
        if extent.is_empty() || plan.tiles.nodes == 0 {
            return Ok(());
        }
        let source = self.memory.source.reserve(
            gpu,
            "the size of a row set in bytes",
            ids.len.next_multiple_of(16),
        )?;
        let [to, from] =
            [source, ids].map(|span| span.part(4 * u64::from(extent.begin), 4 * extent.len() as u64));
        commands.copy_words(to, from);

        let (categories, categories_at) = gpu.window(categories, 4);
        let (children, children_at) = gpu.window(children, size_of::<NodeRange>() as u64);
        let mut bindings = vec![
            ("fault", gpu.fault_record()),
            ("work", plan.work),
            ("source", source),
            ("categories", categories),
            ("rows", ids),
            ("children", children),
        ];
        let mut for_each_page = |kernel, bindings: &[_], grid| {
            matrix.pages().try_for_each(|(page, bins)| {
                let params = PartitionParams { page, plan: plan.tiles, categories_at };
                commands.dispatch(&kernel, params, &[bindings, &bins].concat(), grid)
            })
        };
        let (tiles, storage) = (u64::from(plan.tiles.most_tiles), matrix.storage());
        let row_cost = 2 + u64::from(matrix.search_turns());
        if !self.stable {
            return for_each_page(
                kernels::atomic_partition(tuning, storage, category_words > 0),
                &bindings,
                plan.grid(1, row_cost),
            );
        }

        // The count before the tile after the last one is the total.
        let blocks = tiles / BLOCK_TILES + 1;
        let (what, words) = ("the stable partition's masks in bytes", blocks * BLOCK_TILES);
        bindings.extend([
            ("masks", self.memory.masks.reserve(gpu, what, 4 * STABLE_TEAM_SIZE * words)?),
            ("tile_lefts", self.memory.tile_lefts.reserve(gpu, what, 4 * words)?),
            ("block_lefts", self.memory.block_lefts.reserve(gpu, what, 4 * blocks)?),
        ]);
        let thread_cost = u64::from(STABLE_TILE_ROWS) / STABLE_TEAM_SIZE * row_cost;
        let grid = Grid::covering(tiles * STABLE_TEAM_SIZE, tuning.stream_workgroup_size, thread_cost);
        for_each_page(kernels::stable_decide(tuning, storage, category_words > 0), &bindings, grid)?;
        let params = BlockParams { blocks: blocks as u32 };
        commands.dispatch(
            &kernels::stable_count(),
            params,
            &bindings,
            Grid::new(blocks, STABLE_TEAM_SIZE * BLOCK_TILES),
        )?;
        commands.dispatch(&kernels::stable_sum(), params, &bindings, Grid::ONE)?;
        let params = StableWriteParams { plan: plan.tiles, children_at };
        commands.dispatch(&kernels::stable_write(tuning), params, &bindings, grid)
    }
}
