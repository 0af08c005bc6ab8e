//! Scoring rows with a forest.

use std::ops::Range;

use bytemuck::Pod;

use super::{
    BinMatrix, Condition, Cuts, DeviceRows, Floats, Forest, Tree,
    floats::check_features,
    full::FullTrees,
    matrix::Unbinned,
    packed::{Cost, Keys, Packed, PackedNode},
    walk::{Given, Rows, Trees},
};
use crate::{
    DeviceBuffer, Gpu, Result, ViewMut,
    error::{check_len, reserve},
    gpu::Span,
    last_error,
};

/// A group of trees has about this many bytes at most, so that it stays in cache while all rows walk it.
const GROUP_BYTES: u64 = 512 << 10;

/// The blocking calls hold this many results on the device at a time.
const BATCH_RESULTS: usize = 4 << 20;

/// Walks a [`Forest`] for each row, over floats or bins, with the same bits on every driver.
///
/// Margins are laid out class after class, and leaves tree after tree: row `r` of class `c` is element
/// `c * rows + r`. A leaf is its index among its tree's nodes.
///
/// ```
/// use ringfold::{Gpu, tree::{Floats, Forest, Node, Predictor, Tree}};
///
/// let mut forest = Forest::new(1, &[0.5])?;
/// forest.push(Tree::new(vec![Node::numeric(0, 2.0, true, [1, 2]), Node::leaf(-1.0), Node::leaf(1.0)]), 0)?;
///
/// let mut predictor = Predictor::new(&Gpu::open()?, &forest);
/// let rows = Floats::row_major(&[1.0, 2.0, f32::NAN], 1);
/// assert_eq!(predictor.margins(rows)?, [-0.5, 1.5, -0.5]);
/// assert_eq!(predictor.leaves(rows)?, [1, 2, 1]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
pub struct Predictor {
    gpu: Gpu,
    forest: Forest,
    /// The trees as they were last uploaded for floats, and for bins.
    on_floats: Option<Vec<Group>>,
    on_bins: Option<(Binning, Vec<Group>)>,
}

/// All of a matrix that packed trees depend on.
type Binning = (Vec<u32>, Option<Cuts>, Unbinned);

/// Some trees of one class.
#[derive(Debug)]
struct Group {
    class: usize,
    /// Their places in the forest, in ascending order.
    trees: Vec<usize>,
    nodes: DeviceBuffer<PackedNode>,
    sets: DeviceBuffer<u32>,
    costs: Vec<Cost>,
    full: Option<FullTrees>,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Margins,
    Leaves,
}

fn packed_bytes(tree: &Tree) -> u64 {
    let conditions = tree.nodes.iter().filter_map(|node| Some(&node.branch.as_ref()?.condition));
    let members = conditions.map(|condition| match condition {
        Condition::Categories(right) => right.len() + 1,
        Condition::Less { .. } => 0,
    });
    (tree.nodes.len() * size_of::<PackedNode>() + 4 * members.sum::<usize>()) as u64
}

fn upload(gpu: &Gpu, forest: &Forest, keys: Keys<'_>) -> Result<Vec<Group>> {
    let mut sorted: Vec<_> = forest.trees().enumerate().collect();
    sorted.sort_by_key(|&(_, (_, class))| class);
    let (mut runs, mut bytes): (Vec<(usize, Vec<_>)>, _) = (Vec::new(), 0);
    for (number, (tree, class)) in sorted {
        let own = packed_bytes(tree);
        gpu.check_binding("the size of one tree in bytes", own)?;
        bytes += own;
        match runs.last_mut() {
            Some(run) if run.0 == class && bytes <= GROUP_BYTES.min(gpu.max_binding_bytes()) => {
                run.1.push((number, tree))
            }
            _ => {
                runs.push((class, vec![(number, tree)]));
                bytes = own;
            }
        }
    }
    let group = |(class, trees): (usize, Vec<(usize, &Tree)>)| {
        let Packed { nodes, sets, mut costs } = Packed::new(&trees, keys)?;
        let depth = costs.iter().map(|cost| cost.depth).max().unwrap_or(0);
        let full = if matches!(keys, Keys::Floats) { FullTrees::new(gpu, &trees, depth)? } else { None };
        if full.is_some() {
            costs.iter_mut().for_each(|cost| cost.depth = depth);
        }
        let trees = trees.iter().map(|&(number, _)| number).collect();
        Ok(Group { class, trees, nodes: gpu.upload(&nodes)?, sets: gpu.upload(&sets)?, costs, full })
    };
    runs.into_iter().map(group).collect()
}

/// A run for each of `starts`, with that for every row.
fn results<T: Pod>(floats: Floats<'_>, starts: &[T]) -> Result<Vec<T>> {
    let mut all = Vec::new();
    reserve(&mut all, floats.rows().saturating_mul(starts.len())).inspect_err(last_error::note)?;
    all.extend(starts.iter().flat_map(|&start| std::iter::repeat_n(start, floats.rows())));
    Ok(all)
}

impl Predictor {
    /// A predictor for a copy of `forest`. The trees go to the device when they are first needed.
    pub fn new(gpu: &Gpu, forest: &Forest) -> Self {
        Self { gpu: gpu.clone(), forest: forest.clone(), on_floats: None, on_bins: None }
    }

    /// Each row's margin for each class, base margins included. It takes the rows in batches, and waits.
    ///
    /// # Errors
    /// [`BadCsr`](crate::Error::BadCsr); [`BadCategory`](crate::Error::BadCategory) if a categorical split meets such a value;
    /// [`InvalidArgument`](crate::Error::InvalidArgument) for another number of features; [`LimitExceeded`](crate::Error::LimitExceeded) if one tree is past a
    /// binding.
    pub fn margins(&mut self, rows: Floats<'_>) -> Result<Vec<f32>> {
        let mut margins = results(rows, self.forest.base_margins())?;
        self.add(rows, &mut margins).map(|()| margins)
    }

    /// Like [`margins`](Self::margins), but adds the trees' values to margins of your own, without the base margins.
    pub fn add(&mut self, rows: Floats<'_>, margins: &mut [f32]) -> Result<()> {
        let classes = self.forest.base_margins().len();
        self.run(rows, Output::Margins, classes, margins).inspect_err(last_error::note)
    }

    /// Each row's leaf in each tree. It takes the rows in batches, and waits.
    pub fn leaves(&mut self, rows: Floats<'_>) -> Result<Vec<u32>> {
        let trees = self.forest.trees().len();
        let mut leaves = results(rows, &vec![0; trees])?;
        self.run(rows, Output::Leaves, trees, &mut leaves).map(|()| leaves).inspect_err(last_error::note)
    }

    /// Records adding the trees' values to `margins`, one tree after another. It does not add the base margins,
    /// so a forest of the newest trees alone keeps a validation set's margins up to date.
    ///
    /// On bins, each threshold must be infinite, or one of the matrix's [cuts](BinMatrix::with_cuts) other than
    /// a feature's last. And if the matrix may have values with no bin, which it holds as missing, each split must send
    /// those the way of a missing value. The grower's trees do both.
    ///
    /// # Errors
    /// [`BadTree`](crate::Error::BadTree) for a split that the bins cannot decide, and see the [module](super).
    pub fn record_add<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: impl Into<DeviceRows<'a>>,
        margins: impl Into<ViewMut<'a, f32>>,
    ) -> Result<()> {
        let classes = 0..self.forest.base_margins().len();
        self.record(&self.gpu.clone(), encoder, rows.into(), Output::Margins, classes, margins.into())
            .inspect_err(last_error::note)
    }

    /// Records writing each row's leaf in each tree.
    pub fn record_leaves<'a>(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        rows: impl Into<DeviceRows<'a>>,
        leaves: impl Into<ViewMut<'a, u32>>,
    ) -> Result<()> {
        let trees = 0..self.forest.trees().len();
        self.record(&self.gpu.clone(), encoder, rows.into(), Output::Leaves, trees, leaves.into())
            .inspect_err(last_error::note)
    }

    /// `all` has `all_runs` runs, which are classes or trees.
    fn run<T: Pod>(
        &mut self,
        floats: Floats<'_>,
        output: Output,
        all_runs: usize,
        all: &mut [T],
    ) -> Result<()> {
        floats.check()?;
        check_features(floats.shape.features, self.forest.features(), "the forest has")?;
        let (gpu, rows) = (self.gpu.with_own_faults()?, floats.rows());
        check_len("the list of margins", all.len(), rows.saturating_mul(all_runs))?;
        let (mut results, most) = (gpu.zeros(0)?, BATCH_RESULTS.min(gpu.max_binding_bytes() as usize / 4));
        // Each tree takes a dispatch for each batch, so many trees must not make the batches short.
        floats.for_each_batch(&gpu, 0..rows, most, |own, batch| {
            let step = most / own.len();
            for runs in (0..all_runs).step_by(step).map(|first| first..all_runs.min(first + step)) {
                results.resize(own.len() * runs.len())?;
                if output == Output::Margins {
                    let starts: Vec<_> = runs.clone().map(|run| &all[run * rows..][own.clone()]).collect();
                    results.write(&starts.concat())?;
                }
                gpu.run(|encoder| {
                    self.record(&gpu, encoder, batch.into(), output, runs.clone(), (&mut results).into())
                })?;
                for (run, found) in runs.zip(results.to_vec()?.chunks(own.len())) {
                    all[run * rows..][own.clone()].copy_from_slice(found);
                }
            }
            Ok(())
        })
    }

    fn groups(&mut self, matrix: Option<&BinMatrix>) -> Result<&[Group]> {
        let Some(matrix) = matrix else {
            let groups =
                self.on_floats.take().map_or_else(|| upload(&self.gpu, &self.forest, Keys::Floats), Ok)?;
            return Ok(self.on_floats.insert(groups));
        };
        let kept = self.on_bins.take().filter(|((cut_ptrs, cuts, unbinned), _)| {
            cut_ptrs == matrix.cut_ptrs() && cuts.as_ref() == matrix.cuts() && unbinned == matrix.unbinned()
        });
        let fresh = || {
            let binning = (matrix.cut_ptrs().to_vec(), matrix.cuts().cloned(), matrix.unbinned().clone());
            upload(&self.gpu, &self.forest, Keys::Bins(matrix)).map(|groups| (binning, groups))
        };
        let kept = kept.map_or_else(fresh, Ok)?;
        Ok(&self.on_bins.insert(kept).1)
    }

    /// `results` is for these `runs`, which are classes or trees. Faults go to `gpu`.
    fn record<T: Pod>(
        &mut self,
        gpu: &Gpu,
        encoder: &mut wgpu::CommandEncoder,
        DeviceRows(given): DeviceRows<'_>,
        output: Output,
        runs: Range<usize>,
        results: ViewMut<'_, T>,
    ) -> Result<()> {
        let (rows, features, matrix) = match given {
            Given::Floats(floats) => (floats.shape.rows, floats.shape.features, None),
            Given::Bins(matrix) => {
                gpu.check_owns("the matrix", matrix.gpu())?;
                (matrix.rows(), matrix.features(), Some(matrix))
            }
        };
        check_features(features, self.forest.features(), "the forest has")?;
        let what = match output {
            Output::Margins => "the buffer of margins",
            Output::Leaves => "the buffer of leaves",
        };
        check_len(what, results.len(), rows.saturating_mul(runs.len()))?;
        let results = results.storage(gpu, what)?;
        let run = |index: usize| -> Span<'_> {
            results.part((4 * rows * (index - runs.start)) as u64, 4 * rows as u64)
        };
        let groups = self.groups(matrix)?;
        gpu.record(encoder, |commands| {
            let rows = match given {
                Given::Floats(floats) => Rows::Floats(floats.bind(commands)?),
                Given::Bins(matrix) => Rows::Bins(matrix),
            };
            groups.iter().try_for_each(|group| {
                let trees = Trees {
                    nodes: group.nodes.span(),
                    sets: group.sets.span(),
                    costs: &group.costs,
                    full: group.full.as_ref(),
                };
                match output {
                    Output::Margins if !runs.contains(&group.class) => Ok(()),
                    Output::Margins => rows.add(commands, &trees, run(group.class)),
                    Output::Leaves => {
                        let [first, end] =
                            [runs.start, runs.end].map(|run| group.trees.partition_point(|&tree| tree < run));
                        (first..end).try_for_each(|own| {
                            rows.walk(commands, &trees, own..own + 1, true, run(group.trees[own]))
                        })
                    }
                }
            })
        })
    }
}
