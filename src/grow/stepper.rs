//! The device's work in growing a tree. Each step ends with one readback.

use bytemuck::Pod;
use wgpu::CommandEncoder;

use super::{
    GrowOptions,
    draft::{Draft, Found},
    histograms::{Plane, Store},
    ranks::Peers,
};
use crate::{
    DeviceBuffer, Error, Gpu, Poller, ReduceOp, Result, View,
    gpu::Scratch,
    tree::{
        BinMatrix, Gradients, HistogramBuilder, NodeRange, NodeSplits, Partitioner, RowSet, SearchExtras,
        Split, SplitSearch, Tree, gradients::units_of, walk::record_grown,
    },
};

/// What a step's search reads and writes, for each node that it searches.
struct Lists {
    masks: DeviceBuffer<u32>,
    bounds: DeviceBuffer<[f32; 2]>,
    ranges: DeviceBuffer<NodeRange>,
    splits: DeviceBuffer<Split>,
    sets: DeviceBuffer<u32>,
    child_sums: DeviceBuffer<[i64; 2]>,
    child_weights: DeviceBuffer<f32>,
    child_bounds: DeviceBuffer<[f32; 2]>,
}

/// The nodes that a step searches.
pub(super) struct Searched<'a> {
    pub nodes: &'a [usize],
    pub masks: Option<Vec<u32>>,
}

type ReadRows = (Vec<[f32; 2]>, Vec<(usize, usize)>);

pub(super) struct Stepper {
    pub matrix: BinMatrix,
    is_monotone: bool,
    rows: RowSet,
    partitioner: Partitioner,
    builder: HistogramBuilder,
    search: SplitSearch,
    store: Store,
    parent_splits: DeviceBuffer<Split>,
    /// The ranges of the parents whose histograms were dropped.
    dropped_ranges: DeviceBuffer<NodeRange>,
    lists: Lists,
    /// The results, end to end.
    results: Scratch,
    /// Those of the latest step's histograms.
    pub units: [f64; 2],
}

impl Stepper {
    /// It keeps no histogram from step to step until `set_slots`.
    pub(super) fn new(matrix: BinMatrix, options: &GrowOptions) -> Result<Self> {
        let (gpu, builder) = (matrix.gpu(), HistogramBuilder::new(&matrix)?.trusting());
        let mut search = SplitSearch::new(&matrix, options.split)?;
        if !options.monotone.is_empty() {
            search = search.monotone(&options.monotone)?;
        }
        let rows = RowSet::new(gpu, matrix.rows())?;
        let mut planes = vec![Plane::new(gpu, Gradients::new(gpu.zeros(matrix.rows())?)?)?];
        if options.split.needs_counts() {
            planes.push(Plane::new(gpu, Gradients::ones(gpu, matrix.rows())?)?);
        }
        Ok(Self {
            is_monotone: options.is_monotone(),
            rows,
            partitioner: Partitioner::atomic(&matrix),
            store: Store::new(planes, builder.node_len()),
            builder,
            search,
            parent_splits: gpu.zeros(0)?,
            dropped_ranges: gpu.zeros(0)?,
            lists: Lists {
                masks: gpu.zeros(0)?,
                bounds: gpu.zeros(0)?,
                ranges: gpu.zeros(0)?,
                splits: gpu.zeros(0)?,
                sets: gpu.zeros(0)?,
                child_sums: gpu.zeros(0)?,
                child_weights: gpu.zeros(0)?,
                child_bounds: gpu.zeros(0)?,
            },
            results: Scratch::default(),
            units: [0.0; 2],
            matrix,
        })
    }

    /// The most parents in a step and the number of slots, as this rank would have them.
    pub(super) fn capacity(&self, budget: u64) -> [u64; 2] {
        self.store.divide_budget(budget, self.builder.max_nodes())
    }

    pub(super) fn set_slots(&mut self, slots: usize) {
        self.store.max_slots = slots;
    }

    /// Orders a batch as `expand` needs it.
    pub(super) fn arrange(&self, batch: &mut [usize]) {
        self.store.arrange(batch);
    }

    fn gpu(&self) -> Gpu {
        self.matrix.gpu().clone()
    }

    /// Takes a tree's pairs, which have been checked, and searches its root. `sample` is the share of the rows, their
    /// key, and the index in the job of this rank's first. With the job's `sums` of magnitudes, the units follow from those.
    pub(super) fn start(
        &mut self,
        peers: &Peers<impl Poller>,
        pairs: View<'_, [f32; 2]>,
        sample: Option<(f32, u64, u64)>,
        sums: Option<[f64; 2]>,
        draft: &Draft<'_>,
        root: &Searched<'_>,
    ) -> Result<Vec<Found>> {
        let gpu = self.gpu();
        // The copy may fail on one rank alone, as with a buffer that is mapped.
        peers.agree(gpu.run(|encoder| {
            self.store.start()?;
            self.lists.ranges.refill(&[self.rows.root()])?;
            let own = &mut self.store.planes[0].pairs;
            let from = pairs.resolve(&gpu, "the buffer of gradient pairs", wgpu::BufferUsages::COPY_SRC)?;
            gpu.record(encoder, |commands| {
                commands.copy_words(own.pairs().span(), from);
                Ok(())
            })?;
            if peers.is_alone() {
                own.record_local_scale(encoder)?;
            }
            match sample {
                Some((share, key, first_row)) => {
                    self.rows.record_sample(encoder, share, key, first_row, &mut self.lists.ranges)
                }
                None => self.rows.record_reset(encoder),
            }
        }))?;
        if !peers.is_alone() {
            let shared = self.store.planes[0].pairs.share_scale(|words, op| peers.all_reduce(words, op));
            peers.or_end_job(shared)?;
        }
        peers.or_end_job(gpu.run(|encoder| {
            sums.map_or(Ok(()), |sums| self.store.planes[0].pairs.set_scale_for_sums(sums))?;
            (self.store.planes.iter_mut()).try_for_each(|plane| {
                self.builder.record(
                    encoder,
                    &self.rows,
                    &plane.pairs,
                    &self.lists.ranges,
                    &mut plane.children,
                )
            })
        }))?;
        for plane in &mut self.store.planes {
            peers.all_reduce(&mut plane.children, ReduceOp::Sum)?;
        }
        peers.agree(self.search(draft, root, false))
    }

    /// Partitions the rows of `batch`, and searches its children. `later` are the nodes that may be expanded after it.
    pub(super) fn expand(
        &mut self,
        peers: &Peers<impl Poller>,
        draft: &Draft<'_>,
        batch: &[usize],
        later: &[usize],
        children: &Searched<'_>,
    ) -> Result<Vec<Found>> {
        let dropped = batch.iter().take_while(|&&node| !self.store.holds(node)).count();
        let dropped_len = dropped * self.builder.node_len();
        peers.or_end_job(self.gpu().run(|encoder| {
            let gpu = self.matrix.gpu();
            gpu.record(encoder, |commands| self.store.record_moves(commands, batch, later, children.nodes))?;
            self.record_partition(encoder, draft, batch, dropped)?;
            for Plane { pairs, parents, lighter, .. } in &mut self.store.planes {
                if dropped > 0 {
                    self.builder.record(
                        encoder,
                        &self.rows,
                        pairs,
                        &self.dropped_ranges,
                        parents.view_mut(..dropped_len)?,
                    )?;
                }
                self.builder.record_lighter(
                    encoder,
                    &self.rows,
                    pairs,
                    &self.lists.ranges,
                    &self.parent_splits,
                    lighter,
                )?;
            }
            Ok(())
        }))?;
        for plane in &mut self.store.planes {
            if dropped > 0 {
                peers.all_reduce(plane.parents.view_mut(..dropped_len)?, ReduceOp::Sum)?;
            }
            peers.all_reduce(&mut plane.lighter, ReduceOp::Sum)?;
        }
        peers.agree(self.search(draft, children, true))
    }

    /// This rank's pairs, and each row of the finished tree's sample with its leaf.
    pub(super) fn read_rows(&self, draft: &Draft<'_>, tree: &Tree) -> Result<ReadRows> {
        let (gpu, pairs) = (self.gpu(), self.store.planes[0].pairs.pairs().to_vec()?);
        let leaves = gpu.zeros::<u32>(pairs.len())?;
        gpu.run(|encoder| record_grown(encoder, &self.matrix, tree, true, leaves.span()))?;
        let (ids, leaves) = (self.rows.ids().view(draft[0].range.positions())?.to_vec()?, leaves.to_vec()?);
        let with_leaf = |row: u32| {
            leaves
                .get(row as usize)
                .map(|&leaf| (row as usize, leaf as usize))
                .filter(|&(_, leaf)| leaf < tree.nodes.len())
        };
        let sample = ids.into_iter().map(with_leaf).collect::<Option<_>>();
        Ok((pairs, sample.ok_or(Error::DroppedWork { evidence: "a row came back that is in no leaf" })?))
    }

    fn record_partition(
        &mut self,
        encoder: &mut CommandEncoder,
        draft: &Draft<'_>,
        batch: &[usize],
        dropped: usize,
    ) -> Result<()> {
        let (mut ranges, mut splits, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        for node in batch.iter().map(|&node| &draft[node]) {
            ranges.push(node.range);
            splits.push(Split { categories: sets.len() as u32, ..node.split });
            sets.extend_from_slice(&node.set);
        }
        self.parent_splits.refill(&splits)?;
        self.dropped_ranges.refill(&ranges[..dropped])?;
        self.lists.ranges.resize(2 * batch.len())?;
        self.partitioner.record(
            encoder,
            &mut self.rows,
            NodeSplits::host(&ranges, &splits, &sets),
            &mut self.lists.ranges,
        )
    }

    /// Searches the store's children, which with `subtract` must first be made from the parents and the lighter ones.
    fn search(&mut self, draft: &Draft<'_>, searched: &Searched<'_>, subtract: bool) -> Result<Vec<Found>> {
        let (gpu, count, lists) = (self.gpu(), searched.nodes.len(), &mut self.lists);
        lists.splits.resize(count)?;
        lists.sets.resize(count * self.search.category_words())?;
        lists.child_sums.resize(2 * count)?;
        lists.child_weights.resize(2 * count)?;
        lists.child_bounds.resize(2 * count)?;
        let mut extras = SearchExtras::default().categories(&mut lists.sets).sums(&mut lists.child_sums);
        if let Some(masks) = &searched.masks {
            lists.masks.refill(masks)?;
            extras = extras.feature_masks(&lists.masks);
        }
        if self.is_monotone {
            lists
                .bounds
                .refill(&searched.nodes.iter().map(|&node| draft[node].bounds).collect::<Vec<_>>())?;
            extras = extras.bounds(&lists.bounds, &mut lists.child_bounds);
        }
        gpu.run(|encoder| {
            for Plane { parents, lighter, children, .. } in self.store.planes.iter_mut().filter(|_| subtract)
            {
                self.builder.record_children(encoder, &self.parent_splits, &*parents, &*lighter, children)?;
            }
            let (sums, counts) = (&self.store.planes[0], self.store.planes.get(1));
            let extras = counts.into_iter().fold(extras, |extras, counts| extras.counts(&counts.children));
            self.search.record_with(
                encoder,
                &sums.pairs,
                &sums.children,
                extras,
                &mut lists.splits,
                &mut lists.child_weights,
            )
        })?;
        self.read_results()
    }

    fn read_results(&mut self) -> Result<Vec<Found>> {
        let (gpu, lists) = (self.gpu(), &self.lists);
        let spans = [
            self.store.planes[0].pairs.scale(&gpu)?,
            lists.ranges.span(),
            lists.splits.span(),
            lists.sets.span(),
            lists.child_sums.span(),
            lists.child_weights.span(),
            lists.child_bounds.span(),
        ];
        let [scale, ranges, splits, sets, sums, weights, bounds] =
            gpu.read_together(spans, &mut self.results)?;
        fn typed<T: Pod>(bytes: Vec<u8>) -> Vec<T> {
            bytemuck::pod_collect_to_vec(&bytes)
        }
        self.units = units_of(&typed(scale))?;
        let (ranges, sets, sums, weights, bounds) =
            (typed(ranges), typed::<u32>(sets), typed(sums), typed(weights), typed(bounds));
        let found = |(index, split): (usize, Split)| {
            let found = Found {
                range: ranges[index],
                split,
                set: set_of(&self.matrix, &split, &sets)?.to_vec(),
                child_sums: sums[index],
                child_weights: weights[index],
                child_bounds: bounds[index],
            };
            let [left, right] = found.child_sums;
            (0..2).all(|i| left[i].checked_add(right[i]).is_some()).then_some(found)
        };
        let found = typed(splits).into_iter().enumerate().map(found).collect::<Option<_>>();
        found.ok_or(Error::DroppedWork { evidence: "a split came back that the search cannot have written" })
    }
}

/// The words of a split's set, which a numeric one has none of. `None` if the split does not fit the matrix.
fn set_of<'a>(matrix: &BinMatrix, split: &Split, sets: &'a [u32]) -> Option<&'a [u32]> {
    if split.is_none() {
        return Some(&[]);
    }
    let &[first, end] = matrix.cut_ptrs().get(split.feature as usize..)?.first_chunk()?;
    if split.flags & Split::CATEGORICAL != 0 {
        return sets.get(split.categories as usize..)?.get(..(end - first).div_ceil(32) as usize);
    }
    (split.split_cond == -1 || (first..end).contains(&(split.split_cond as u32))).then_some(&[])
}
