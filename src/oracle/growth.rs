//! A tree grown one split at a time, with every node summed from its rows and every candidate scored.

use super::table::Table;
use crate::{
    grow::{GrowOptions, GrowPolicy},
    tree::{Branch, Condition, Cuts, Node, SplitOptions, Tree},
};

/// The options, where they can be read.
#[derive(Clone, Debug)]
pub struct Rules {
    pub l1: f32,
    pub l2: f32,
    pub min_child_weight: f32,
    pub min_gain: f32,
    pub max_delta_step: f32,
    pub min_child_rows: u64,
    pub max_one_hot: u32,
    pub max_category_set: u32,
    pub best_first: bool,
    pub max_depth: u32,
    pub max_leaves: u32,
    pub monotone: Vec<i8>,
    pub interactions: Vec<Vec<usize>>,
}

const LEARNING_RATE: f32 = 0.7;

impl Default for Rules {
    fn default() -> Self {
        Self {
            l1: 0.0,
            l2: 1.0,
            min_child_weight: 1.0,
            min_gain: 0.0,
            max_delta_step: 0.0,
            min_child_rows: 0,
            max_one_hot: 4,
            max_category_set: 64,
            best_first: false,
            max_depth: 5,
            max_leaves: 0,
            monotone: Vec::new(),
            interactions: Vec::new(),
        }
    }
}

/// A gradient sum, a hessian sum and a number of rows.
pub type Tally = [i64; 3];

fn sum<'a>(tallies: impl IntoIterator<Item = &'a Tally>) -> Tally {
    tallies.into_iter().fold([0; 3], |total, tally| [0, 1, 2].map(|i| total[i] + tally[i]))
}

fn minus(a: Tally, b: Tally) -> Tally {
    [0, 1, 2].map(|i| a[i] - b[i])
}

/// The manual's units: 2^(k + r - 62), with magnitudes below 2^k and at most 2^r rows.
pub fn units(pairs: &[[f32; 2]]) -> [f64; 2] {
    [0, 1].map(|i| {
        let largest = pairs.iter().map(|pair| pair[i].abs()).fold(f32::MIN_POSITIVE, f32::max);
        2f64.powi(
            f64::from(largest).log2().floor() as i32 + 1 + pairs.len().next_power_of_two().ilog2() as i32
                - 62,
        )
    })
}

pub fn tally_of(pair: [f32; 2], units: [f64; 2]) -> Tally {
    let [gradient, hessian] = [0, 1].map(|i| (f64::from(pair[i]) / units[i]).round() as i64);
    [gradient, if pair[1] > 0.0 { hessian.max(1) } else { hessian }, 1]
}

/// Which of a feature's own bins go left.
#[derive(Clone, Debug, PartialEq)]
pub enum Division {
    /// This many, from the first.
    First(usize),
    AllBut(Vec<usize>),
}

#[derive(Clone, Debug)]
pub struct Choice {
    pub gain: f32,
    pub feature: usize,
    pub division: Division,
    pub default_left: bool,
    pub weights: [f32; 2],
    pub hessians: [f32; 2],
}

pub struct Side {
    pub hessian: f32,
    pub weight: f32,
    /// The weight is neither clipped nor 0.
    is_free: bool,
}

struct Leaf {
    node: usize,
    rows: Vec<usize>,
    bounds: [f32; 2],
    /// The features above it.
    path: Vec<usize>,
    choice: Choice,
}

impl Rules {
    pub fn split_options(&self) -> SplitOptions {
        SplitOptions::default()
            .l1(self.l1)
            .l2(self.l2)
            .min_child_weight(self.min_child_weight)
            .min_gain(self.min_gain)
            .max_delta_step(self.max_delta_step)
            .min_child_rows(self.min_child_rows)
            .max_one_hot(self.max_one_hot)
            .max_category_set(self.max_category_set)
    }

    pub fn options(&self) -> GrowOptions {
        GrowOptions::default()
            .split(self.split_options())
            .learning_rate(LEARNING_RATE)
            .policy(if self.best_first { GrowPolicy::BestFirst } else { GrowPolicy::DepthWise })
            .max_depth(self.max_depth)
            .max_leaves(self.max_leaves)
            .monotone(&self.monotone)
            .interactions(&self.interactions)
    }

    pub fn side(&self, tally: Tally, units: [f64; 2], [lower, upper]: [f32; 2]) -> Side {
        let [g, hessian] = [0, 1].map(|i| (f64::from(tally[i] as f32) * units[i]) as f32);
        let shrunk = (g.abs() - self.l1).max(0.0).copysign(g);
        let free = if hessian > 0.0 { -shrunk / (hessian + self.l2) } else { 0.0 };
        let step = if self.max_delta_step > 0.0 { self.max_delta_step } else { f32::INFINITY };
        let weight = free.clamp(-step, step).clamp(lower, upper) + 0.0;
        Side { hessian, weight, is_free: weight == free && free != 0.0 }
    }

    /// The loss around the parent's weight, rounded as in `shaders/shared/gain.wgsl`.
    fn loss(&self, tally: Tally, side: &Side, units: [f64; 2], centre: f32) -> f32 {
        let gradient = (tally[0] as f64 * units[0] + tally[1] as f64 * units[1] * f64::from(centre)) as f32;
        let l1 = self.l1.copysign(side.weight);
        let step = -(gradient + (self.l2 * centre + l1)) / (side.hessian + self.l2);
        let (offset, weight) =
            if side.is_free { (step, centre + step) } else { (side.weight - centre, side.weight) };
        offset * (gradient + (gradient + side.hessian * offset)) + weight * (l1 + (l1 + self.l2 * weight))
    }

    /// Each way to divide one feature's bins, in the order in which they win ties.
    fn divisions(&self, bins: &[Tally], categorical: bool, units: [f64; 2]) -> Vec<(Division, bool)> {
        let count = bins.len();
        if !categorical {
            let upwards = (1..=count).map(|len| (Division::First(len), false));
            return upwards.chain((0..count).rev().map(|len| (Division::First(len), true))).collect();
        }
        let mut order: Vec<_> = (0..count).collect();
        let sets: Vec<Vec<usize>> = if count < self.max_one_hot as usize {
            (0..count)
                .flat_map(|one| [vec![one], (0..count).filter(|&other| other != one).collect()])
                .collect()
        } else {
            let weight = |bin: usize| self.side(bins[bin], units, [f32::MIN, f32::MAX]).weight;
            order.sort_by(|&a, &b| weight(a).total_cmp(&weight(b)));
            let sizes = 1..count.min(self.max_category_set as usize);
            sizes
                .clone()
                .map(|size| order[..size].to_vec())
                .chain(sizes.map(|size| order[count - size..].to_vec()))
                .collect()
        };
        sets.into_iter().map(|right| (Division::AllBut(right), true)).collect()
    }

    /// The best split, given each allowed feature with its bins' tallies and whether it is categorical.
    pub fn best(
        &self,
        features: impl Iterator<Item = (usize, Vec<Tally>, bool)>,
        total: Tally,
        units: [f64; 2],
        bounds: [f32; 2],
    ) -> Option<Choice> {
        let (parent, mut best) = (self.side(total, units, bounds), None::<Choice>);
        let loss = |tally, side: &Side| self.loss(tally, side, units, parent.weight);
        let least = (loss(total, &parent).abs() / 2f32.powi(20)).max(1e-6);
        for (feature, bins, categorical) in features {
            let (direction, missing) =
                (self.monotone.get(feature).copied().unwrap_or(0), minus(total, sum(&bins)));
            let firsts: Vec<_> = [[0; 3]]
                .iter()
                .chain(&bins)
                .scan([0; 3], |before, bin| {
                    *before = sum([&*before, bin]);
                    Some(*before)
                })
                .collect();
            for (division, default_left) in self.divisions(&bins, categorical, units) {
                let left = match &division {
                    Division::First(len) => {
                        sum([&firsts[*len]].into_iter().chain(default_left.then_some(&missing)))
                    }
                    Division::AllBut(right) => minus(total, sum(right.iter().map(|&bin| &bins[bin]))),
                };
                let tallies = [left, minus(total, left)];
                let [left, right] = tallies.map(|tally| self.side(tally, units, bounds));
                let gain = loss(total, &parent) - (loss(tallies[0], &left) + loss(tallies[1], &right));
                let (weights, hessians) = ([left.weight, right.weight], [left.hessian, right.hessian]);
                let allowed = hessians
                    .iter()
                    .all(|&hessian| hessian > 0.0 && hessian >= self.min_child_weight)
                    && tallies.iter().all(|tally| tally[2] as u64 >= self.min_child_rows)
                    && [weights[0] >= weights[1], true, weights[0] <= weights[1]][(direction + 1) as usize];
                if allowed && gain >= self.min_gain && gain > best.as_ref().map_or(least, |best| best.gain) {
                    best = Some(Choice { gain, feature, division, default_left, weights, hessians });
                }
            }
        }
        best
    }

    fn allows(&self, path: &[usize], feature: usize) -> bool {
        let in_one_group =
            |group: &Vec<usize>| path.iter().chain([&feature]).all(|used| group.contains(used));
        self.interactions.is_empty()
            || path.iter().all(|&used| used == feature)
            || self.interactions.iter().any(in_one_group)
    }

    /// The tree for the table's `sample` of rows.
    pub fn grow(&self, table: &Table, cuts: &Cuts, pairs: &[[f32; 2]], sample: Vec<usize>) -> Tree {
        let units = units(pairs);
        let tallies: Vec<_> = pairs.iter().map(|&pair| tally_of(pair, units)).collect();
        let bins: Vec<Vec<_>> = (0..cuts.features())
            .map(|f| (0..table.rows).map(|row| table.bin(cuts, row, f)).collect())
            .collect();

        let add = |nodes: &mut Vec<Node>, rows: Vec<usize>, bounds, path: Vec<usize>, weight: Option<f32>| {
            let total = sum(rows.iter().map(|&row| &tallies[row]));
            let [gradient, hessian] = [0, 1].map(|i| total[i] as f64 * units[i]);
            let value = weight.unwrap_or(self.side(total, units, bounds).weight) * LEARNING_RATE;
            nodes.push(Node { value, gradient, hessian, branch: None });
            let histogram = |feature: usize| {
                let mut own = vec![[0; 3]; cuts.feature(feature).len()];
                for (bin, tally) in rows.iter().filter_map(|&row| Some((bins[feature][row]?, &tallies[row])))
                {
                    own[bin] = sum([&own[bin], tally]);
                }
                (feature, own, cuts.is_categorical(feature))
            };
            let features = (0..cuts.features()).filter(|&feature| self.allows(&path, feature)).map(histogram);
            let is_shallow = self.max_depth == 0 || path.len() < self.max_depth as usize;
            let choice = is_shallow.then(|| self.best(features, total, units, bounds))??;
            Some(Leaf { node: nodes.len() - 1, rows, bounds, path, choice })
        };

        let mut nodes = Vec::new();
        let mut leaves = Vec::from_iter(add(&mut nodes, sample, [f32::MIN, f32::MAX], Vec::new(), None));
        while !leaves.is_empty() && (self.max_leaves == 0 || nodes.len() / 2 + 1 < self.max_leaves as usize) {
            let greatest = leaves.iter().map(|leaf| leaf.choice.gain).fold(0.0, f32::max);
            let next = leaves
                .iter()
                .position(|leaf| !self.best_first || leaf.choice.gain == greatest)
                .expect("one is greatest");
            let Leaf { node, rows, bounds, path, choice } = leaves.remove(next);
            nodes[node].branch = Some(choice.branch(cuts, nodes.len() as u32));
            let goes_left = |&row: &usize| match (bins[choice.feature][row], &choice.division) {
                (None, _) => choice.default_left,
                (Some(bin), Division::First(len)) => bin < *len,
                (Some(bin), Division::AllBut(right)) => !right.contains(&bin),
            };
            let (left, right) = rows.into_iter().partition(goes_left);
            let mean = choice.weights[0].midpoint(choice.weights[1]);
            let child_bounds = match self.monotone.get(choice.feature) {
                Some(1) => [[bounds[0], mean], [mean, bounds[1]]],
                Some(-1) => [[mean, bounds[1]], [bounds[0], mean]],
                _ => [bounds; 2],
            };
            for (side, rows) in [left, right].into_iter().enumerate() {
                let path = [&path[..], &[choice.feature]].concat();
                leaves.extend(add(&mut nodes, rows, child_bounds[side], path, Some(choice.weights[side])));
            }
        }
        Tree::new(nodes)
    }
}

impl Choice {
    fn branch(&self, cuts: &Cuts, left: u32) -> Branch {
        let (own, first) = (cuts.feature(self.feature), cuts.cut_ptrs()[self.feature] as i32);
        let condition = match &self.division {
            Division::First(0) => Condition::Less { threshold: f32::NEG_INFINITY, split_cond: Some(-1) },
            &Division::First(len) => Condition::Less {
                threshold: if len == own.len() { f32::INFINITY } else { own[len - 1] },
                split_cond: Some(first + len as i32 - 1),
            },
            Division::AllBut(right) => Condition::Categories(
                (0..own.len()).filter(|bin| right.contains(bin)).map(|bin| own[bin] as u32).collect(),
            ),
        };
        Branch {
            feature: self.feature as u32,
            condition,
            default_left: self.default_left,
            children: [left, left + 1],
            gain: self.gain,
        }
    }
}
