//! A tree while it grows, and the order in which its nodes split.
//!
//! A node is *searched* once its best split is known. It is *expanded* once its rows are partitioned and its children
//! are searched. Under a limit on leaves, the draft may expand nodes that the finished tree leaves whole: that
//! costs a little work, and saves many waits.

use std::{cmp::Reverse, collections::BinaryHeap, ops::Index};

use super::{GrowOptions, GrowPolicy, keys::subkey, options::MAX_LEAVES};
use crate::{
    Result,
    tree::{BinMatrix, Branch, Condition, Node, NodeRange, Split, Tree},
};

/// A hessian of at least twice `min_child_weight` may round to this share of that.
const ROUNDING: f32 = 1.0 - 1e-6;

/// What a search says of one node.
pub(super) struct Found {
    /// The positions of the node's rows on this rank.
    pub range: NodeRange,
    pub split: Split,
    /// The words of a categorical split's set.
    pub set: Vec<u32>,
    pub child_sums: [[i64; 2]; 2],
    pub child_weights: [f32; 2],
    pub child_bounds: [[f32; 2]; 2],
}

pub(super) struct DraftNode {
    parent: usize,
    pub depth: u32,
    /// What its random draws follow from.
    pub key: u64,
    sums: [i64; 2],
    weight: f32,
    pub bounds: [f32; 2],
    pub range: NodeRange,
    /// `Split::NONE` until a search has found one.
    pub split: Split,
    pub set: Vec<u32>,
    /// With a split, its left child. The right one follows.
    pub left: usize,
    /// It has a split, and children that might have one too, but have not been searched.
    awaits_expansion: bool,
}

impl DraftNode {
    fn new(parent: usize, depth: u32, key: u64) -> Self {
        Self {
            parent,
            depth,
            key,
            sums: [0; 2],
            weight: 0.0,
            bounds: [f32::MIN, f32::MAX],
            range: NodeRange::default(),
            split: Split::NONE,
            set: Vec::new(),
            left: 0,
            awaits_expansion: false,
        }
    }
}

pub(super) struct Draft<'a> {
    options: &'a GrowOptions,
    nodes: Vec<DraftNode>,
    /// The nodes that await expansion, oldest first.
    waiting: Vec<usize>,
}

impl Index<usize> for Draft<'_> {
    type Output = DraftNode;

    fn index(&self, node: usize) -> &DraftNode {
        &self.nodes[node]
    }
}

/// The nodes whose expansion the tree may still need, most urgent first.
pub(super) struct Wanted {
    pub nodes: Vec<usize>,
    /// How many of them are worth expanding at once.
    pub now: usize,
}

impl<'a> Draft<'a> {
    pub(super) fn new(options: &'a GrowOptions, root_key: u64) -> Self {
        Self { options, nodes: vec![DraftNode::new(0, 0, root_key)], waiting: Vec::new() }
    }

    /// The features that the splits between the root and `node` use.
    pub(super) fn features_above(&self, node: usize) -> Vec<usize> {
        let path = std::iter::successors(Some(node), |&node| (node != 0).then(|| self[node].parent));
        path.skip(1).map(|node| self[node].split.feature as usize).collect()
    }

    /// Takes the results for the root, or for both children of some nodes, which are then expanded.
    pub(super) fn accept(&mut self, searched: &[usize], results: Vec<Found>) {
        for (&node, found) in searched.iter().zip(results) {
            let (parent, left, depth, key) =
                (self[node].parent, self.nodes.len(), self[node].depth + 1, self[node].key);
            self.nodes[parent].awaits_expansion = false;
            let (split, [left_sums, right_sums]) = (found.split, found.child_sums);
            let heavier = split.left_hessian.max(split.right_hessian);
            let may_go_on = depth < self.options.max_depth
                && heavier / 2.0 >= ROUNDING * self.options.split.min_child_weight;
            self.nodes[node] = DraftNode {
                sums: [0, 1].map(|i| left_sums[i] + right_sums[i]),
                weight: split.weight,
                range: found.range,
                split,
                set: found.set,
                left,
                awaits_expansion: !split.is_none() && may_go_on,
                ..self.nodes[node]
            };
            if !split.is_none() {
                self.nodes.extend([0, 1].map(|side| DraftNode {
                    sums: found.child_sums[side],
                    weight: found.child_weights[side],
                    bounds: found.child_bounds[side],
                    ..DraftNode::new(node, depth, subkey(key, side as u64))
                }));
            }
        }
        self.waiting.extend(searched);
        self.waiting.retain(|&node| self.nodes[node].awaits_expansion);
    }

    /// The nodes that split, in the policy's order, as far as that is known. The children of the `k`th are the
    /// finished tree's nodes `2k + 1` and `2k + 2`.
    fn order(&self) -> Vec<usize> {
        let entry = |node: usize, number: usize| {
            let gain = if self.options.policy == GrowPolicy::BestFirst {
                self[node].split.gain.to_bits()
            } else {
                0
            };
            (!self[node].split.is_none()).then_some((gain, Reverse(number), node))
        };
        let (mut leaves, mut order) = (BinaryHeap::from_iter(entry(0, 0)), Vec::new());
        while let Some((.., node)) =
            leaves.pop().filter(|_| order.len() + 1 < self.options.max_leaves as usize)
        {
            leaves
                .extend((0..2).filter_map(|side| entry(self[node].left + side, 2 * order.len() + 1 + side)));
            order.push(node);
        }
        order
    }

    /// `None` once the tree is finished.
    pub(super) fn wanted(&self) -> Option<Wanted> {
        Some(self.still_needed()).filter(|wanted| wanted.now > 0)
    }

    fn still_needed(&self) -> Wanted {
        let most_splits = self.options.max_leaves as usize - 1;
        // While no limit is in sight, order does not matter. Taking the newest first keeps few histograms waiting.
        if self.options.max_leaves == MAX_LEAVES && self.nodes.len() < most_splits {
            return Wanted { nodes: self.waiting.iter().rev().copied().collect(), now: self.waiting.len() };
        }
        // Expanding a node can only push others later, so one that is not in this order never will be. The
        // children of the last possible split stay leaves.
        let order = self.order();
        let places = (0..order.len().min(most_splits.saturating_sub(1)))
            .filter(|&place| self[order[place]].awaits_expansion);
        let places: Vec<_> = places.collect();
        let is_likely = |&&place: &&usize| match self.options.policy {
            GrowPolicy::DepthWise => self[order[place]].depth == self[order[places[0]]].depth,
            GrowPolicy::BestFirst => 2 * place <= places[0] + most_splits,
        };
        Wanted {
            now: places.iter().take_while(is_likely).count(),
            nodes: places.iter().map(|&place| order[place]).collect(),
        }
    }

    /// The finished tree's nodes, given those that split.
    fn numbered(&self, order: &[usize]) -> impl Iterator<Item = usize> {
        [0].into_iter().chain(order.iter().flat_map(|&node| [self[node].left, self[node].left + 1]))
    }

    /// For each node of the finished tree, at least as many as it has of this rank's rows. Some leaves' were never counted.
    pub(super) fn most_rows(&self) -> Vec<u64> {
        self.numbered(&self.order())
            .map(|node| self[self[node].parent].range.positions().len() as u64)
            .collect()
    }

    /// `units` are those of the histograms.
    pub(super) fn finish(&self, matrix: &BinMatrix, units: [f64; 2]) -> Result<Tree> {
        let order = self.order();
        let mut left_numbers = vec![None; self.nodes.len()];
        (0..).zip(&order).for_each(|(place, &node)| left_numbers[node] = Some(2 * place + 1));

        let finish = |node: usize| {
            let (own, rate) = (&self[node], self.options.learning_rate);
            if !(own.weight * rate).is_finite() {
                bail!("the weight {} times the learning rate {rate} overflows f32", own.weight);
            }
            let branch = left_numbers[node].map(|left| Branch {
                feature: own.split.feature,
                condition: condition(own, matrix),
                default_left: own.split.default_left(),
                children: [left, left + 1],
                gain: own.split.gain,
            });
            let [gradient, hessian] = [0, 1].map(|i| own.sums[i] as f64 * units[i]);
            Ok(Node { value: own.weight * rate, gradient, hessian, branch })
        };
        self.numbered(&order).map(finish).collect::<Result<_>>().map(Tree::new)
    }
}

/// A split in terms of the feature's values.
fn condition(node: &DraftNode, matrix: &BinMatrix) -> Condition {
    let (feature, split_cond) = (node.split.feature as usize, node.split.split_cond);
    let (first, end) = (matrix.cut_ptrs()[feature], matrix.cut_ptrs()[feature + 1]);
    let cut = |bin: u32| matrix.cuts().map_or((bin - first + 1) as f32, |cuts| cuts.values()[bin as usize]);
    if node.split.flags & Split::CATEGORICAL != 0 {
        let chosen = (0..end - first).filter(|own| node.set[*own as usize / 32] >> (own % 32) & 1 == 1);
        return Condition::Categories(chosen.map(|own| cut(first + own) as u32).collect());
    }
    let threshold = match u32::try_from(split_cond) {
        Err(_) => f32::NEG_INFINITY,
        // The last bin also holds the values past its bound.
        Ok(bin) if bin + 1 == end => f32::INFINITY,
        Ok(bin) => cut(bin),
    };
    Condition::Less { threshold, split_cond: Some(split_cond) }
}
