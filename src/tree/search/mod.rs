//! Choosing each node's best split.

mod categories;
mod extras;
mod options;
mod segments;

use bytemuck::Pod;

pub(crate) use self::options::LEAST_GAIN;
use self::{
    categories::Categories,
    segments::{Division, Segment},
};
pub use self::{extras::SearchExtras, options::SplitOptions};
use super::{
    BinMatrix, Gradients, Split,
    histogram::ENTRY_BYTES,
    kernels::{Rule, SearchParams, Searching, Share},
    plan::check_nodes,
};
use crate::{
    DeviceBuffer, Gpu, Result, View, ViewMut,
    error::check_len,
    gpu::{Commands, Grid, Scratch, Span, check_disjoint},
};

/// `Candidate` in `shaders/shared/election.wgsl`.
const CANDIDATE_BYTES: u64 = 48;

/// The length of `slots` in `shaders/shared/histogram_entries.wgsl`.
pub(crate) const MAX_SLOTTED: u64 = 4096;

const WHAT: &str = "the split search in bytes";

/// Scoring a split costs about as much as going through this many values.
const SPLIT_COST: u64 = 8;

/// Finds each node's best feature, bin and default direction, with the same bits on every driver.
///
/// With sums `G` and `H`, and `T` being `G` shrunk by `l1`, a node's weight is `-T / (H + l2)` and its score `T² / (H + l2)`;
/// both are 0 unless `H` is positive. A split's gain is its children's scores less its own, and both children need a
/// positive `H`. A sum, weight or gain that overflows `f32` is a fault. Ties go as in XGBoost: to the lowest feature, then to
/// missing values on the right with the lowest bin, and then to missing values on the left with the highest.
///
/// A weight is clipped to `max_delta_step`, and to the node's bounds. If that changes it to `w`,
/// the score is `-w * (2 * (G + l1 * sign(w)) + (H + l2) * w)`.
///
/// If the matrix's [cuts](BinMatrix::with_cuts) have categorical features, a split on one sends a set
/// of categories right: see [`SplitOptions::max_one_hot`]. Missing values always go left there.
#[derive(Debug)]
pub struct SplitSearch {
    matrix: BinMatrix,
    options: SplitOptions,
    rule: Rule,
    is_monotone: bool,
    segments: DeviceBuffer<Segment>,
    division: Division,
    categories: Categories,
    candidates: Scratch,
    segment_tallies: Scratch,
    order: Scratch,
    /// For the binding of slots, in a search that has none.
    no_slots: DeviceBuffer<u32>,
}

/// A call's buffers: first those that it reads, then those that it writes. Each has as many bytes for every
/// node, and one that the call lacks is empty.
type Lists<'a> = [Span<'a>; 9];

/// Whose histograms a batch searches.
#[derive(Clone, Copy)]
enum Nodes<'a> {
    /// They are side by side, and this many of the call's come before them.
    Run { first: u64 },
    /// They are wherever `slots` says. The search then leaves its candidates, and writes no split.
    Slotted { slots: Span<'a>, mask_step: u64 },
}

/// What the grower's search reads and writes. Lists that it lacks are empty.
pub(crate) struct Slotted<'a> {
    pub pool: Span<'a>,
    pub counts: Span<'a>,
    pub slots: Span<'a>,
    pub scale: Span<'a>,
    pub masks: Span<'a>,
    pub mask_step: u64,
    pub bounds: Span<'a>,
    pub sets: Span<'a>,
}

/// The bytes of a list that has `len` elements, if there is such a list.
fn list<'a, T: Pod>(
    gpu: &Gpu,
    what: &'static str,
    view: Option<View<'a, T>>,
    len: usize,
) -> Result<Option<Span<'a>>> {
    view.map(|view| check_len(what, view.len(), len).and_then(|()| view.storage(gpu, what))).transpose()
}

fn upload_segments(matrix: &BinMatrix, directions: &[i8]) -> Result<(DeviceBuffer<Segment>, Division)> {
    let (gpu, (segments, division)) = (matrix.gpu(), segments::divide(matrix, directions));
    gpu.check_binding("the size of one node's split search in bytes", size_of_val(&segments[..]) as u64)?;
    Ok((gpu.upload(&segments)?, division))
}

impl SplitSearch {
    /// A search over the features of `matrix`. They are numeric, unless its cuts say otherwise.
    pub fn new(matrix: &BinMatrix, options: SplitOptions) -> Result<Self> {
        let (rule, _) = (options.rule()?, matrix.histogram_len()?);
        let (segments, division) = upload_segments(matrix, &[])?;
        let [candidates, segment_tallies, order] = Default::default();
        Ok(Self {
            matrix: matrix.clone(),
            options,
            rule,
            is_monotone: false,
            segments,
            division,
            categories: Categories::new(matrix, options)?,
            candidates,
            segment_tallies,
            order,
            no_slots: matrix.gpu().zeros_with(MAX_SLOTTED as usize, wgpu::BufferUsages::UNIFORM)?,
        })
    }

    /// Sets a monotone constraint for each feature. With 1, a split's right child may not weigh less than its
    /// left one; with -1, not more; 0 is no constraint. The mean of the two weights then
    /// [bounds](SearchExtras::bounds) both subtrees. A constrained split may have the `split_cond` -1.
    /// A categorical feature can have no constraint.
    pub fn monotone(self, directions: &[i8]) -> Result<Self> {
        check_len("the list of monotone constraints", directions.len(), self.matrix.features())?;
        for (feature, &direction) in directions.iter().enumerate() {
            let problem = match direction {
                0 => continue,
                -1 | 1 if !self.matrix.is_categorical(feature) => continue,
                -1 | 1 => "it is categorical, and categories have no order",
                _ => "that must be 1, -1 or 0",
            };
            bail!("feature {feature} has the monotone constraint {direction}, but {problem}");
        }
        let (segments, division) = upload_segments(&self.matrix, directions)?;
        Ok(Self {
            segments,
            division,
            is_monotone: directions.iter().any(|&direction| direction != 0),
            ..self
        })
    }

    /// The words that one node needs for [its sets](SearchExtras::categories).
    pub fn category_words(&self) -> usize {
        self.categories.words as usize
    }

    /// Records the search of one node for each of `splits`. A node with no good split gets
    /// [`Split::NONE`]'s feature.
    ///
    /// `weights` gets two leaf weights a node, in the order of the partitioner's children: a node
    /// that stays whole has its own weight, and then 0. `feature_masks`, if any, has
    /// `features.div_ceil(32)` words a node, with a bit set for each feature that it may use.
    pub fn record<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        gradients: &Gradients,
        histograms: impl Into<View<'a, i64>>,
        feature_masks: impl Into<Option<View<'a, u32>>>,
        splits: impl Into<ViewMut<'a, Split>>,
        weights: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        let extras = SearchExtras::default().feature_masks(feature_masks);
        self.record_with(encoder, gradients, histograms, extras, splits, weights)
    }

    /// Like [`record`](Self::record), with the buffers that some options need.
    pub fn record_with<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        gradients: &Gradients,
        histograms: impl Into<View<'a, i64>>,
        extras: SearchExtras<'a>,
        splits: impl Into<ViewMut<'a, Split>>,
        weights: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        let (gpu, splits) = (&self.matrix.gpu().clone(), splits.into());
        let nodes = splits.len() as u64;
        let lists = self.lists(histograms.into(), &extras, splits, weights.into())?;
        let scale = gradients.scale(gpu)?;
        check_disjoint(&lists[4..], &lists[..4])?;

        let sizes = lists.map(|list| list.len / nodes.max(1));
        let room = gpu.max_binding_bytes().saturating_sub(self.categories.table.span().len);
        let most = (room / sizes.into_iter().chain(self.scratch_bytes()).fold(1, u64::max)).max(1);
        gpu.record(encoder, |commands| {
            (0..nodes).step_by(most as usize).try_for_each(|first| {
                let count = most.min(nodes - first);
                let batch = lists.map(|list| list.part(list.len / nodes * first, list.len / nodes * count));
                self.record_batch(commands, batch, scale, Nodes::Run { first }, count)
            })
        })
    }

    /// How many candidates a node gets.
    pub(crate) fn candidates(&self) -> u32 {
        self.division.parts + self.categories.table.len() as u32
    }

    /// The most nodes that [`find_candidates`](Self::find_candidates) takes.
    pub(crate) fn max_slotted(&self) -> u64 {
        let room = self.matrix.gpu().max_binding_bytes().saturating_sub(self.categories.table.span().len);
        (room / self.scratch_bytes().into_iter().fold(1, u64::max)).min(MAX_SLOTTED)
    }

    /// Makes room to find the candidates of so many nodes, and returns the buffer that gets them.
    pub(crate) fn reserve_candidates(&mut self, nodes: u64) -> Result<wgpu::Buffer> {
        let (gpu, table) = (self.matrix.gpu(), self.categories.table.span());
        let [candidate_bytes, tally_bytes, order_bytes] = self.scratch_bytes().map(|bytes| bytes * nodes);
        self.segment_tallies.reserve(gpu, WHAT, tally_bytes)?;
        if table.len > 0 {
            let order = self.order.reserve(gpu, WHAT, table.len + order_bytes)?;
            gpu.run(|encoder| {
                gpu.record(encoder, |commands| {
                    commands.copy_words(order.part(0, table.len), table);
                    Ok(())
                })
            })?;
        }
        Ok(self.candidates.reserve(gpu, WHAT, candidate_bytes)?.buffer.clone())
    }

    pub(crate) fn find_candidates(
        &mut self,
        commands: &mut Commands<'_>,
        given: &Slotted<'_>,
        nodes: u64,
    ) -> Result<()> {
        let &Slotted { pool, counts, slots, scale, masks, mask_step, bounds, sets } = given;
        let none = pool.part(0, 0);
        let lists = [pool, counts, masks, bounds, none, none, none, none, sets];
        self.record_batch(commands, lists, scale, Nodes::Slotted { slots, mask_step }, nodes)
    }

    fn lists<'a>(
        &self,
        histograms: View<'a, i64>,
        extras: &SearchExtras<'a>,
        splits: ViewMut<'a, Split>,
        weights: ViewMut<'a, f32>,
    ) -> Result<Lists<'a>> {
        let (gpu, nodes) = (self.matrix.gpu(), splits.len());
        check_nodes(nodes)?;
        let needs = [
            (self.options.needs_counts() && extras.counts.is_none(), "min_child_rows", "counts"),
            (self.is_monotone && extras.bounds.is_none(), "a monotone constraint", "bounds"),
            (self.categories.words > 0 && extras.categories.is_none(), "a categorical feature", "categories"),
        ];
        if let Some((_, cause, extra)) = needs.into_iter().find(|need| need.0) {
            bail!("{cause} needs `record_with`, and `SearchExtras::{extra}`");
        }
        let values = nodes.saturating_mul(self.matrix.histogram_len()?);
        let (mask_words, set_words) =
            (nodes * self.matrix.features().div_ceil(32), nodes * self.category_words());
        let child_bounds = extras.child_bounds.as_ref().map(ViewMut::as_view);
        let sums = extras.sums.as_ref().map(ViewMut::as_view);
        let sets = extras.categories.as_ref().map(ViewMut::as_view);
        check_len("the list of weights", weights.len(), 2 * nodes)?;
        let splits = splits.storage(gpu, "the list of splits")?;
        let lists = [
            Some(self.matrix.histograms("the buffer of histograms", histograms, nodes)?),
            list(gpu, "the buffer of counts", extras.counts.filter(|_| self.options.needs_counts()), values)?,
            list(gpu, "the list of feature masks", extras.feature_masks, mask_words)?,
            list(gpu, "the list of bounds", extras.bounds, nodes)?,
            Some(splits),
            Some(weights.storage(gpu, "the list of weights")?),
            list(gpu, "the list of the children's sums", sums, 2 * nodes)?,
            list(gpu, "the list of the children's bounds", child_bounds, 2 * nodes)?,
            list(gpu, "the list of category words", sets, set_words)?,
        ];
        Ok(lists.map(|list| list.unwrap_or(splits.part(0, 0))))
    }

    /// What one node needs for its candidates, its segments' tallies, and its categories' order.
    fn scratch_bytes(&self) -> [u64; 3] {
        let Division { parts, presummed, .. } = self.division;
        let tally_bytes = ENTRY_BYTES << u32::from(self.options.needs_counts());
        [
            (u64::from(parts) + self.categories.table.len() as u64) * CANDIDATE_BYTES,
            if presummed { self.segments.len() as u64 * tally_bytes } else { 0 },
            8 * u64::from(self.categories.bins),
        ]
    }

    fn record_batch(
        &mut self,
        commands: &mut Commands<'_>,
        lists: Lists<'_>,
        scale: Span<'_>,
        which: Nodes<'_>,
        nodes: u64,
    ) -> Result<()> {
        let (gpu, tuning) = (commands.gpu, commands.gpu.tuning());
        let [histograms, counts, masks, bounds, splits, weights, sums, child_bounds, sets] = lists;
        let searching = Searching {
            counts: self.options.needs_counts(),
            full: self.options.clips() || bounds.len > 0 || !self.categories.table.is_empty(),
        };
        let Division { parts, fits_rounds, most_siblings, presummed } = self.division;
        let (first_node, slots, mask_step) = match which {
            Nodes::Run { first } => (first, None, masks.len / nodes / 4),
            Nodes::Slotted { slots, mask_step } => (0, Some(slots), mask_step),
        };
        let chooses = !fits_rounds || searching.needs_parts() || slots.is_some();
        let (parts, rounds) = if chooses { (parts, 1) } else { (1, parts) };
        let [candidate_bytes, tally_bytes, order_bytes] = self.scratch_bytes().map(|bytes| bytes * nodes);
        let table = self.categories.table.span();
        let order = self.order.reserve(gpu, WHAT, table.len + order_bytes)?;
        let mut bindings = vec![
            ("fault", gpu.fault_record()),
            ("segments", self.segments.span()),
            ("candidates", self.candidates.reserve(gpu, WHAT, candidate_bytes)?),
            ("segment_tallies", self.segment_tallies.reserve(gpu, WHAT, tally_bytes)?),
            ("order", order),
            ("scale", scale),
            ("slots", slots.unwrap_or(self.no_slots.span())),
        ];
        let mut bind = |name, list, unit| {
            let (window, at) = gpu.window(list, unit);
            bindings.push((name, window));
            at
        };
        let params = SearchParams {
            rule: self.rule,
            nodes: nodes as u32,
            first_node: first_node as u32,
            bins: self.matrix.geometry().bins(),
            segments: self.segments.len() as u32,
            parts,
            rounds,
            most_siblings,
            categorical_features: self.categories.table.len() as u32,
            categorical_bins: self.categories.bins,
            category_words: self.categories.words,
            max_one_hot: self.options.max_one_hot,
            max_category_set: self.options.max_category_set,
            mask_step: mask_step as u32,
            has_masks: (masks.len > 0).into(),
            has_slots: slots.is_some().into(),
            has_bounds: (bounds.len > 0).into(),
            has_sums: (sums.len > 0).into(),
            histograms_at: bind("histograms", histograms, ENTRY_BYTES),
            counts_at: bind("counts", counts, 8),
            masks_at: bind("masks", masks, 4),
            bounds_at: bind("node_bounds", bounds, 8),
            splits_at: bind("splits", splits, size_of::<Split>() as u64),
            weights_at: bind("weights", weights, 4),
            sums_at: bind("child_sums", sums, ENTRY_BYTES),
            child_bounds_at: bind("child_bounds", child_bounds, 8),
            sets_at: bind("sets", sets, 4),
        };

        let categorical = u64::from(params.categorical_features);
        if slots.is_none() {
            commands.copy_words(order.part(0, table.len), table);
        }
        commands.dispatch(
            &searching.categories(tuning, self.categories.is_wide()),
            params,
            &bindings,
            Grid::new(nodes * categorical, self.categories.sort_cost() * SPLIT_COST),
        )?;
        if presummed {
            let segments = nodes * u64::from(params.segments);
            let grid = Grid::covering(segments, tuning.workgroup_size(), params.bins / params.segments);
            commands.dispatch(&searching.presum(tuning), params, &bindings, grid)?;
        }
        let share = match (presummed, chooses, rounds) {
            (true, ..) => Share::PresummedPart,
            (_, true, _) => Share::Part,
            (.., 1) => Share::Node,
            _ => Share::NodeInRounds,
        };
        let grid = Grid::new(nodes * u64::from(parts), u64::from(params.bins / parts) * SPLIT_COST);
        commands.dispatch(&searching.search(tuning, share), params, &bindings, grid)?;
        let grid =
            Grid::new(if chooses && slots.is_none() { nodes } else { 0 }, u64::from(parts) + categorical);
        commands.dispatch(&searching.parts(tuning), params, &bindings, grid)
    }
}
