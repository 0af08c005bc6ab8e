//! The commands of each part of a tree. They depend on nothing that the host would have to read.

use super::{
    GrowOptions, GrowPolicy,
    features::Features,
    kernels::{
        self, MarginsParams, NONE, PairsParams, STEP_THREADS, SampleParams, StartParams, StepParams,
        SubtractParams, words,
    },
    shard::Shard,
    sizes::{Room, Sizes},
    workspace::{Needs, Workspace},
};
use crate::{
    Result,
    gpu::{Commands, Grid, Span},
    tree::{
        BinMatrix, SplitSearch,
        gradients::row_words,
        histogram::{ENTRY_BYTES, PageBuilds, PageHistograms},
        kernels::stream_block,
        matrix::PAIR_BYTES,
        partition::{atomic_tile_rows, partition_page},
        plan::MAX_TURNS,
        search::Slotted,
    },
};

/// A hessian of at least twice `min_child_weight` may round to this share of that.
const ROUNDING: f32 = 1.0 - 1e-6;

/// In a job of one row, adding this to a bound's exponent leaves 16 bits for a magnitude.
const NARROW_EXPONENT: u32 = 46;

/// One thread goes through up to this many of a node's candidates.
const FEW_CANDIDATES: u32 = 16;

/// What differs from one tree to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Start {
    /// It grows only if the one before it has finished.
    pub follows: bool,
    /// Its number and its draft's serial, unless both are the next.
    pub number: Option<(u64, u32)>,
    pub learning_rate: f32,
    /// The measured bounds are those of sums over all rows.
    pub by_sums: bool,
    pub is_sampled: bool,
}

/// The kernels, which know no sizes yet.
pub(super) struct Kernels {
    pub matrix: BinMatrix,
    pub options: GrowOptions,
    pub builder: PageHistograms,
    search: SplitSearch,
    features: Features,
}

impl Kernels {
    pub(super) fn new(matrix: BinMatrix, options: GrowOptions) -> Result<Self> {
        options.check(matrix.features())?;
        let builder = PageHistograms::new(&matrix, options.is_narrow(), options.split.needs_counts())?;
        let mut search = SplitSearch::new(&matrix, options.split)?;
        if !options.monotone.is_empty() {
            search = search.monotone(&options.monotone)?;
        }
        Ok(Self { features: Features::new(&matrix, &options)?, matrix, options, builder, search })
    }

    fn needs(&mut self) -> Needs<'_> {
        Needs {
            matrix: &self.matrix,
            builder: &mut self.builder,
            search: &mut self.search,
            counts_rows: self.options.split.needs_counts(),
            mask_words: self.features.mask_words(),
        }
    }

    pub(super) fn room(&mut self) -> Result<Room> {
        let budget = self.options.histogram_bytes;
        self.needs().room(budget)
    }
}

pub(super) struct Stepper {
    pub workspace: Workspace,
    pub kernels: Kernels,
    pub shard: Shard,
    pub sizes: Sizes,
}

impl Stepper {
    pub(super) fn new(mut kernels: Kernels, shard: Shard, sizes: Sizes, capacity: u64) -> Result<Self> {
        let workspace = Workspace::new(kernels.needs(), &sizes, capacity)?;
        Ok(Self { kernels, shard, sizes, workspace })
    }

    pub(super) fn set_capacity(&mut self, capacity: u64) -> Result<()> {
        self.workspace = Workspace::new(self.kernels.needs(), &self.sizes, capacity)?;
        Ok(())
    }

    /// Undoes what a tree that failed half way has left.
    pub(super) fn clean(&self, commands: &mut Commands<'_>) {
        commands.clear_words(self.workspace.measured());
        commands.clear_words(self.workspace.built.span());
    }

    /// Takes the measured scale, and starts a draft.
    pub(super) fn start(&self, commands: &mut Commands<'_>, start: Start) -> Result<()> {
        let (Kernels { options, builder, features, .. }, workspace) = (&self.kernels, &self.workspace);
        let (number, serial) = start.number.unwrap_or_default();
        let [number_low, number_high] = words(number);
        let [seed_low, seed_high] = words(options.seed);
        let [rows_low, rows_high] =
            row_words(if start.by_sums || options.is_narrow() { 1 } else { self.shard.job_rows });
        let params = StartParams {
            places: workspace.places,
            follows: start.follows.into(),
            has_number: start.number.is_some().into(),
            serial,
            number_low,
            number_high,
            seed_low,
            seed_high,
            learning_rate: start.learning_rate.to_bits(),
            rows_low,
            rows_high,
            extra_exponent: if options.is_narrow() { NARROW_EXPONENT } else { 0 },
            is_sampled: start.is_sampled.into(),
            tile_rows: builder.tile_rows(),
        };
        let mut bindings = workspace.bindings();
        bindings.extend([("orders", workspace.orders.span()), ("work", workspace.work.span())]);
        commands.dispatch(&kernels::start(), params, &bindings, Grid::ONE)?;
        features.draw_for_tree(commands, workspace)
    }

    /// Turns the pairs into codes, and lists all rows.
    pub(super) fn encode(&self, commands: &mut Commands<'_>, pairs: Span<'_>) -> Result<()> {
        let (gpu, workspace) = (commands.gpu, &self.workspace);
        self.kernels.matrix.pages().enumerate().try_for_each(|(index, (page, _))| {
            let own = pairs.part(PAIR_BYTES * u64::from(page.first_row), PAIR_BYTES * u64::from(page.rows));
            let (own, gradients_at) = gpu.window(own, PAIR_BYTES);
            let mut bindings = workspace.bindings();
            let codes = workspace.codes[index].span();
            bindings.extend([("gradients", own), ("codes", codes), ("rows", workspace.rows[index].span())]);
            let (is_narrow, all) =
                (self.kernels.options.is_narrow(), page.first_row..page.first_row + page.rows);
            // Only narrow codes are rounded at random.
            let parts = if is_narrow { self.shard.parts(all) } else { vec![(all, 0)] };
            parts.into_iter().try_for_each(|(rows, offset)| {
                let [first_index_low, first_index_high] = words(offset.wrapping_add(page.first_row.into()));
                let params = PairsParams {
                    places: workspace.places,
                    start: rows.start - page.first_row,
                    end: rows.end - page.first_row,
                    first_row: page.first_row,
                    first_index_low,
                    first_index_high,
                    gradients_at,
                    is_narrow: is_narrow.into(),
                };
                let grid = Grid::covering(rows.end - rows.start, stream_block(gpu.tuning()), 4u32);
                commands.dispatch(&kernels::pairs(gpu.tuning()), params, &bindings, grid)
            })
        })
    }

    /// Lists the rows that the tree is grown on, among `ids` if there are any. The roots' ranges start empty.
    pub(super) fn sample(&self, commands: &mut Commands<'_>, ids: Option<Span<'_>>) -> Result<()> {
        let (gpu, workspace, share) = (commands.gpu, &self.workspace, self.kernels.options.subsample);
        self.kernels.matrix.pages().enumerate().try_for_each(|(index, (page, _))| {
            let (rows, root) = (workspace.rows[index].span(), workspace.histogram_work(index, 0));
            let mut bindings = workspace.bindings();
            bindings.extend([
                ("fault", gpu.fault_record()),
                ("ids", ids.unwrap_or(rows.part(0, 0))),
                ("rows", rows),
                ("root", root),
            ]);
            self.shard.parts(page.first_row..page.first_row + page.rows).into_iter().try_for_each(
                |(rows, offset)| {
                    let [offset_low, offset_high] = words(offset);
                    let params = SampleParams {
                        places: workspace.places,
                        page: index as u32,
                        first_row: rows.start,
                        rows: rows.end - rows.start,
                        matrix_rows: page.matrix_rows,
                        count: ids.map_or(rows.end - rows.start, |ids| (ids.len / 4) as u32),
                        has_ids: ids.is_some().into(),
                        offset_low,
                        offset_high,
                        draws: (share < 1.0).into(),
                        limit: (f64::from(share) * 2f64.powi(32)) as u32,
                    };
                    let grid = Grid::covering(params.count, 32 * gpu.tuning().workgroup_size(), 2u32);
                    commands.dispatch(&kernels::sample_rows(gpu.tuning()), params, &bindings, grid)
                },
            )
        })
    }

    /// Accepts the last search, and plans to expand up to `parents` nodes.
    pub(super) fn choose(&self, commands: &mut Commands<'_>, parents: u64) -> Result<()> {
        let (gpu, workspace, sizes) = (commands.gpu, &self.workspace, &self.sizes);
        let Kernels { matrix, options, builder, search, .. } = &self.kernels;
        // A step has searched at most as many nodes as it then expands, or a whole batch's children.
        let searched = if parents == 0 || parents == sizes.batch { 2 * sizes.batch } else { parents };
        let team = if search.candidates() > FEW_CANDIDATES { u64::from(STEP_THREADS) / searched } else { 1 };
        let params = StepParams {
            places: workspace.places,
            rule: options.split.rule()?,
            max_depth: options.max_depth,
            most_splits: sizes.most_splits.unwrap_or(NONE),
            is_best_first: (options.policy == GrowPolicy::BestFirst).into(),
            is_narrow: options.is_narrow().into(),
            least_to_divide: (2.0 * (ROUNDING * options.split.min_child_weight.abs())).to_bits(),
            bins: builder.entries() as u32 - 1,
            candidates: search.candidates(),
            team: (team as u32).clamp(1, search.candidates().isqrt()),
            most_parents: parents as u32,
            most_builds: sizes.builds(parents) as u32,
            slots: sizes.slots as u32,
            capacity: workspace.capacity as u32,
            most_nodes: sizes.most_nodes.min(NONE.into()) as u32,
            partition_tile_rows: atomic_tile_rows(gpu.tuning()),
            tile_rows: builder.tile_rows(),
            open_at: workspace.parts.open.start as u32,
            heap_at: workspace.parts.heap.start as u32,
            batch_at: workspace.parts.batch.start as u32,
            found_sets_at: workspace.parts.found_sets.start as u32,
        };
        let mut bindings = workspace.bindings();
        bindings.extend([
            ("fault", gpu.fault_record()),
            ("orders", workspace.orders.span()),
            ("work", workspace.work.span()),
            (
                "candidates",
                Span::whole(&workspace.candidates)
                    .part(0, workspace.candidates.size().min(gpu.max_binding_bytes())),
            ),
            ("pool", workspace.pools[0].span()),
            ("cut_ptrs", matrix.cut_ptrs_window()),
        ]);
        commands.dispatch(
            &kernels::step(),
            params,
            &bindings,
            Grid::new(1u32, searched * u64::from(search.candidates())),
        )
    }

    /// The first half of a step: this rank's share of the histograms of so many parents' children, or with none, of the root.
    pub(super) fn sum(&mut self, commands: &mut Commands<'_>, parents: u64) -> Result<()> {
        if parents > 0 {
            self.choose(commands, parents)?;
        }
        let (Kernels { matrix, builder, features, .. }, workspace) = (&mut self.kernels, &self.workspace);
        let builds = self.sizes.builds(parents);
        for (index, page) in matrix.pages().enumerate().filter(|(_, (page, _))| page.rows > 0) {
            let (rows, work) = (workspace.rows[index].span(), workspace.histogram_work(index, builds));
            let spans =
                [workspace.partition_work(index, parents), rows, work, workspace.part(&workspace.parts.sets)];
            partition_page(commands, matrix, page, spans)?;
            let builds = PageBuilds {
                page,
                work,
                has_siblings: builds > parents.max(1),
                rows,
                codes: workspace.codes[index].span(),
                columns: features.columns(matrix),
                counts_at: workspace.planes().nth(1).map_or(0, |counts| (counts.offset / ENTRY_BYTES) as u32),
                scale: workspace.scale(),
                output: workspace.built.span(),
            };
            builder.add_page(commands, &builds)?;
        }
        Ok(())
    }

    /// The second half, once the histograms are those of all ranks.
    pub(super) fn search(&mut self, commands: &mut Commands<'_>, parents: u64) -> Result<()> {
        let (Kernels { options, builder, search, features, .. }, workspace) =
            (&mut self.kernels, &self.workspace);
        let (tuning, builds, nodes) =
            (commands.gpu.tuning(), self.sizes.builds(parents), (2 * parents).max(1));
        let entries = builder.entries() as u32;
        for (plane, pool) in workspace.planes().zip(&workspace.pools) {
            let params = SubtractParams {
                builds: builds as u32,
                blocks: entries.div_ceil(stream_block(tuning)),
                entries,
                built_at: (plane.offset / ENTRY_BYTES) as u32,
            };
            let bindings =
                [("builds", workspace.builds()), ("built", workspace.built.span()), ("pool", pool.span())];
            let grid = Grid::new(builds * u64::from(params.blocks), 4 * stream_block(tuning));
            commands.dispatch(&kernels::subtract(tuning), params, &bindings, grid)?;
        }
        features.draw_for_nodes(commands, workspace, nodes)?;
        let none = workspace.part(&(0..0));
        let given = Slotted {
            pool: workspace.pools[0].span(),
            counts: workspace.pools.get(1).map_or(none, |counts| counts.span()),
            slots: workspace.slots(),
            scale: workspace.scale(),
            masks: features.masks(workspace),
            mask_step: features.mask_words(),
            bounds: if options.is_monotone() { workspace.part(&workspace.parts.bounds) } else { none },
            sets: workspace.part(&workspace.parts.found_sets),
        };
        search.find_candidates(commands, &given, nodes)
    }

    /// Adds the draft to the margins of `matrix`, if it has finished. With `by_ranges`, it was grown on all those rows.
    pub(super) fn add(
        &self,
        commands: &mut Commands<'_>,
        matrix: &BinMatrix,
        margins: Span<'_>,
        by_ranges: bool,
    ) -> Result<()> {
        let (gpu, tuning, workspace) = (commands.gpu, commands.gpu.tuning(), &self.workspace);
        let max_depth = self.kernels.options.max_depth;
        let turns = u64::from(max_depth * (1 + matrix.search_turns()) + 2);
        let items = tuning.stream_items.min((MAX_TURNS / turns) as u32);
        matrix.pages().enumerate().try_for_each(|(index, (page, bins))| {
            let (own, margins_at) =
                gpu.window(margins.part(4 * u64::from(page.first_row), 4 * u64::from(page.rows)), 4);
            let params = MarginsParams {
                places: workspace.places,
                page,
                page_index: index as u32,
                by_ranges: by_ranges.into(),
                max_depth,
                items,
                margins_at,
            };
            let rows = if by_ranges { workspace.rows[index].span() } else { own.part(0, 0) };
            let mut bindings = workspace.bindings();
            bindings.extend(bins);
            bindings.extend([
                ("fault", gpu.fault_record()),
                ("cut_ptrs", matrix.cut_ptrs_window()),
                ("rows", rows),
                ("margins", own),
            ]);
            let grid = Grid::covering(
                page.rows,
                tuning.stream_workgroup_size * items,
                if by_ranges { 4 } else { turns },
            );
            commands.dispatch(&kernels::margins(tuning, matrix.storage()), params, &bindings, grid)
        })
    }
}
