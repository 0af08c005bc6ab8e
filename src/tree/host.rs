//! Scoring rows with a forest, with no device.

use std::{ops::Range, thread};

use super::{
    Floats, Forest,
    cuts::{is_category, value_key},
    floats::{Order, check_features},
    packed::{CATEGORICAL, DEFAULT_LEFT, Keys, Packed, PackedNode},
};
use crate::{
    Error, Result,
    error::{check_len, check_limit},
};

/// This many rows walk a tree side by side, so that the CPU overlaps their loads.
const LANES: usize = 8;

/// This many rows walk a tree before the next, while both are in cache.
const BLOCK_ROWS: usize = 64;

/// A thread is started only for at least this many walks.
const THREAD_WALKS: usize = 1 << 16;

/// Walks a [`Forest`] on the host's cores, with the bits that a [`Predictor`](super::Predictor) gives, and the same errors.
/// Its results are laid out row after row.
///
/// ```
/// use ringfold::tree::{Floats, Forest, HostPredictor, Node, Tree};
///
/// let mut forest = Forest::new(1, &[0.0])?;
/// forest.push(Tree::new(vec![Node::numeric(0, 2.0, true, [1, 2]), Node::leaf(-1.0), Node::leaf(1.0)]), 0)?;
/// let mut margins = [0.5; 2];
/// HostPredictor::new(&forest)?.add(Floats::row_major(&[1.0, 2.0], 1), 0..1, &mut margins)?;
/// assert_eq!(margins, [-0.5, 1.5]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("HostPredictor of {} trees", tree_classes.len())]
pub struct HostPredictor {
    packed: Packed,
    tree_classes: Vec<usize>,
    classes: usize,
    features: usize,
}

impl HostPredictor {
    /// A predictor for a copy of `forest`.
    pub fn new(forest: &Forest) -> Result<Self> {
        let trees: Vec<_> = forest.trees().map(|(tree, _)| tree).enumerate().collect();
        let nodes = trees.iter().map(|(_, tree)| tree.nodes.len() as u64).sum();
        check_limit("the number of nodes in a forest", nodes, 1 << 30)?;
        Ok(Self {
            packed: Packed::new(&trees, Keys::Floats)?,
            tree_classes: forest.trees().map(|(_, class)| class).collect(),
            classes: forest.base_margins().len(),
            features: forest.features(),
        })
    }

    /// Adds the values of `trees` to `margins`, which has one for each row and class. It does not add the base margins.
    pub fn add(&self, rows: Floats<'_>, trees: Range<usize>, margins: &mut [f32]) -> Result<()> {
        self.run(rows, trees, (margins, self.classes), |own, tree, leaf| {
            let margin = &mut own[self.tree_classes[tree]];
            let before = *margin;
            *margin += f32::from_bits(leaf.limit);
            margin.is_finite() || !before.is_finite()
        })
    }

    /// Writes each row's leaf in each of `trees`.
    pub fn leaves(&self, rows: Floats<'_>, trees: Range<usize>, leaves: &mut [u32]) -> Result<()> {
        self.run(rows, trees.clone(), (leaves, trees.len()), |own, tree, leaf| {
            own[tree - trees.start] = leaf.feature;
            true
        })
    }

    /// A row has `width` results. `take` gets them with a tree and its leaf, and returns false if a margin overflows.
    fn run<T: Send>(
        &self,
        rows: Floats<'_>,
        trees: Range<usize>,
        (results, width): (&mut [T], usize),
        take: impl Fn(&mut [T], usize, PackedNode) -> bool + Sync,
    ) -> Result<()> {
        rows.check()?;
        check_features(rows.shape.features, self.features, "the forest has")?;
        check_len("the list of results", results.len(), rows.rows().saturating_mul(width))?;
        check_limit("the end of the range of trees", trees.end as u64, self.tree_classes.len() as u64)?;
        if trees.is_empty() || results.is_empty() {
            return Ok(());
        }
        let part = |first: usize, results: &mut [T]| {
            let (trees, results) = (trees.clone(), (results, width));
            let (values, len, features) = (rows.values, rows.rows(), self.features);
            match rows.shape.order {
                Order::RowMajor => {
                    self.walk(rows, first, trees, results, &take, |row, f| values[row * features + f])
                }
                Order::ColumnMajor => {
                    self.walk(rows, first, trees, results, &take, |row, f| values[f * len + row])
                }
                Order::Csr { row_ptrs } => self.walk(rows, first, trees, results, &take, |row, f| {
                    let entry = rows.columns[row_ptrs[row]..row_ptrs[row + 1]].binary_search(&(f as u32));
                    entry.map_or(f32::NAN, |entry| values[row_ptrs[row] + entry])
                }),
            }
        };
        let most_threads = rows.rows().saturating_mul(trees.len()) / THREAD_WALKS;
        if most_threads < 2 {
            return part(0, results);
        }
        // A pool's threads would be missing in a forked child.
        let share = rows.rows().div_ceil(most_threads.min(thread::available_parallelism()?.get()));
        thread::scope(|scope| {
            let part = &part;
            let start =
                |(index, own)| thread::Builder::new().spawn_scoped(scope, move || part(index * share, own));
            let threads =
                results.chunks_mut(share * width).enumerate().map(start).collect::<Result<Vec<_>, _>>()?;
            threads
                .into_iter()
                .try_for_each(|own| own.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    }

    /// `results` are those of the rows from `first` on, and `value` takes a row and a feature.
    fn walk<T>(
        &self,
        rows: Floats<'_>,
        first: usize,
        trees: Range<usize>,
        (results, width): (&mut [T], usize),
        take: impl Fn(&mut [T], usize, PackedNode) -> bool,
        value: impl Fn(usize, usize) -> f32,
    ) -> Result<()> {
        let step = |row: usize, node: PackedNode| {
            let feature = node.feature as usize;
            let value = value(row, feature);
            let mut right = value_key(value) >= node.limit;
            if node.link & CATEGORICAL != 0 && !value.is_nan() {
                if !is_category(value) {
                    return Err((rows.first_row + row, feature, value));
                }
                let set = &self.packed.sets[node.limit as usize..];
                right = set[1..=set[0] as usize].binary_search(&value_key(value)).is_ok();
            }
            let right = if value.is_nan() { node.link & DEFAULT_LEFT == 0 } else { right };
            Ok(self.packed.nodes[(node.link / 4 + u32::from(right)) as usize])
        };
        for (block, results) in (first..).step_by(BLOCK_ROWS).zip(results.chunks_mut(BLOCK_ROWS * width)) {
            for tree in trees.clone() {
                for (first, results) in (block..).step_by(LANES).zip(results.chunks_mut(LANES * width)) {
                    let mut nodes = [self.packed.nodes[tree]; LANES];
                    let nodes = &mut nodes[..results.len() / width];
                    while nodes.iter().any(|node| node.link != 0) {
                        for (row, node) in (first..).zip(nodes.iter_mut()).filter(|(_, node)| node.link != 0)
                        {
                            *node = step(row, *node).map_err(|(row, feature, value)| Error::BadCategory {
                                row,
                                feature,
                                value,
                            })?;
                        }
                    }
                    for ((row, &leaf), own) in (first..).zip(&*nodes).zip(results.chunks_mut(width)) {
                        if !take(own, tree, leaf) {
                            return Err(Error::margin_overflow(rows.first_row + row));
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
