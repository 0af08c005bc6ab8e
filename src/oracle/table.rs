//! A made-up table of floats, and its cuts, bins and predictions by the plainest means.

use std::ops::Range;

use super::mix;
use crate::tree::{Condition, Cuts, Floats, Forest, Tree};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Smooth,
    /// Smooth, with one value in three missing.
    Gappy,
    FewValues,
    MostlyZero,
    /// Infinities, both zeros, subnormals and the like.
    Wild,
    Constant,
    Missing,
    /// This many categories, which are not consecutive. Some values are missing.
    Categories(u32),
}

impl Column {
    pub const ALL: [Self; 9] = [
        Self::Smooth,
        Self::Categories(3),
        Self::Gappy,
        Self::Missing,
        Self::Categories(70),
        Self::FewValues,
        Self::MostlyZero,
        Self::Wild,
        Self::Constant,
    ];

    fn value(self, random: u64) -> f32 {
        const WILD: [f32; 10] = [
            f32::INFINITY,
            f32::NEG_INFINITY,
            f32::MAX,
            f32::MIN,
            0.0,
            -0.0,
            1e-45,
            -1e-45,
            3e-45,
            -f32::NAN,
        ];
        let (smooth, draw) = ((random >> 32) as i32 as f32 / 1e9, random as u32);
        match self {
            Self::Gappy if draw.is_multiple_of(3) => f32::NAN,
            Self::MostlyZero if !draw.is_multiple_of(8) => 0.0,
            Self::Smooth | Self::Gappy | Self::MostlyZero => smooth,
            Self::FewValues => (draw % 5) as f32 - 2.0,
            Self::Wild => WILD.get(draw as usize % 12).copied().unwrap_or(smooth),
            Self::Constant => 7.0,
            Self::Missing => f32::NAN,
            Self::Categories(_) if smooth > 1.8 => f32::NAN,
            Self::Categories(count) => (draw % count * 251) as f32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    RowMajor,
    ColumnMajor,
    Csr,
}

impl Order {
    pub const ALL: [Self; 3] = [Self::RowMajor, Self::ColumnMajor, Self::Csr];
}

/// Some rows of a table, laid out.
#[derive(Debug)]
pub struct Encoded {
    pub order: Order,
    pub features: usize,
    pub values: Vec<f32>,
    pub columns: Vec<u32>,
    pub row_ptrs: Vec<usize>,
}

impl Encoded {
    pub fn floats(&self) -> Floats<'_> {
        match self.order {
            Order::RowMajor => Floats::row_major(&self.values, self.features),
            Order::ColumnMajor => Floats::column_major(&self.values, self.features),
            Order::Csr => Floats::csr(&self.row_ptrs, &self.columns, &self.values, self.features),
        }
    }
}

/// Values are a function of the seed, so rows past `rows` serve as unseen ones.
#[derive(Clone, Debug)]
pub struct Table {
    pub rows: usize,
    pub columns: Vec<Column>,
    pub seed: u64,
}

impl Table {
    pub fn value(&self, row: usize, feature: usize) -> f32 {
        self.columns[feature].value(mix(self.seed ^ ((row as u64) << 24) ^ feature as u64))
    }

    pub fn categorical(&self) -> Vec<usize> {
        (0..self.columns.len())
            .filter(|&feature| matches!(self.columns[feature], Column::Categories(_)))
            .collect()
    }

    /// CSR keeps some missing values as entries, and its first pointer is not 0.
    pub fn encode(&self, rows: Range<usize>, order: Order) -> Encoded {
        let features = self.columns.len();
        let mut encoded =
            Encoded { order, features, values: Vec::new(), columns: Vec::new(), row_ptrs: Vec::new() };
        match order {
            Order::RowMajor => {
                encoded.values.extend(rows.flat_map(|row| (0..features).map(move |f| self.value(row, f))))
            }
            Order::ColumnMajor => encoded
                .values
                .extend((0..features).flat_map(|f| rows.clone().map(move |row| self.value(row, f)))),
            Order::Csr => {
                (encoded.values, encoded.columns, encoded.row_ptrs) = (vec![-1.5], vec![u32::MAX], vec![1]);
                for row in rows {
                    for feature in
                        (0..features).filter(|&f| !self.value(row, f).is_nan() || (row + f) % 3 == 0)
                    {
                        encoded.values.push(self.value(row, feature));
                        encoded.columns.push(feature as u32);
                    }
                    encoded.row_ptrs.push(encoded.values.len());
                }
            }
        }
        encoded
    }

    /// Gradients that depend on every feature, and on whether it is missing.
    pub fn pairs(&self) -> Vec<[f32; 2]> {
        let effect = |row, feature| match (self.value(row, feature), self.columns[feature]) {
            (value, _) if value.is_nan() => 1.5 - feature as f32 % 4.0,
            (value, Column::Categories(_)) => (mix(value as u64) % 100) as f32 / 50.0 - 1.0,
            (value, _) => (value.clamp(-2.0, 2.0) - 0.5).abs() - 1.0,
        };
        let pair = |row: usize| {
            let random = mix(!self.seed ^ row as u64);
            let gradient: f32 = (0..self.columns.len()).map(|feature| effect(row, feature)).sum();
            [gradient + (random >> 32) as i32 as f32 / 4e9, f32::from(random as u16) / 3e4]
        };
        (0..self.rows).map(pair).collect()
    }

    /// One feature's cuts, from all its values in order.
    pub fn cuts(&self, feature: usize, max_bins: usize) -> Vec<f32> {
        let present = (0..self.rows).map(|row| self.value(row, feature)).filter(|value| !value.is_nan());
        let mut sorted: Vec<_> = present.map(|value| value.min(f32::MAX) + 0.0).collect();
        sorted.sort_by(f32::total_cmp);
        let mut cuts = sorted.clone();
        cuts.dedup();
        if cuts.is_empty() || self.categorical().contains(&feature) {
            return cuts;
        }
        if cuts.len() > max_bins {
            cuts = bin_starts(&sorted, max_bins);
        }
        [&cuts[1..], &[f32::INFINITY]].concat()
    }

    /// The feature's own bin.
    pub fn bin(&self, cuts: &Cuts, row: usize, feature: usize) -> Option<usize> {
        let (value, own) = (self.value(row, feature), cuts.feature(feature));
        if value.is_nan() || cuts.is_categorical(feature) {
            return own.binary_search_by(|cut| cut.total_cmp(&(value + 0.0))).ok();
        }
        own.iter().position(|&cut| cut > value.min(f32::MAX)).or(own.len().checked_sub(1))
    }

    pub fn leaf(&self, tree: &Tree, row: usize) -> usize {
        let mut node = 0;
        while let Some(branch) = &tree.nodes[node].branch {
            let left = match (self.value(row, branch.feature as usize), &branch.condition) {
                (value, _) if value.is_nan() => branch.default_left,
                (value, &Condition::Less { threshold, .. }) => {
                    value < threshold || threshold == f32::INFINITY
                }
                (value, Condition::Categories(right)) => !right.contains(&(value as u32)),
            };
            node = branch.children[usize::from(!left)] as usize;
        }
        node
    }

    /// Class after class.
    pub fn margins(&self, forest: &Forest, rows: Range<usize>) -> Vec<f32> {
        let margin = |class: usize, row: usize| {
            let own = forest.trees().filter(|tree| tree.1 == class);
            own.fold(forest.base_margins()[class], |margin, (tree, _)| {
                margin + tree.nodes[self.leaf(tree, row)].value
            })
        };
        (0..forest.base_margins().len())
            .flat_map(|class| rows.clone().map(move |row| margin(class, row)))
            .collect()
    }

    /// Tree after tree.
    pub fn leaves(&self, forest: &Forest, rows: Range<usize>) -> Vec<u32> {
        forest.trees().flat_map(|(tree, _)| rows.clone().map(|row| self.leaf(tree, row) as u32)).collect()
    }
}

/// The least value of each bin, by the manual's rule, for more different values than bins.
fn bin_starts(sorted: &[f32], max_bins: usize) -> Vec<f32> {
    let mut common: Vec<f32> = Vec::new();
    loop {
        let stretches: Vec<_> =
            sorted.split(|value| common.contains(value)).filter(|own| !own.is_empty()).collect();
        let (spare, rest) = (max_bins - common.len(), stretches.concat().len());
        let (shared, mut before, mut met) = (spare.checked_sub(stretches.len()), 0, Vec::new());
        for stretch in stretches {
            let share = |rows: usize| (shared.unwrap_or(spare) * rows).div_ceil(rest);
            let bins = usize::from(shared.is_some()) + share(before + stretch.len()) - share(before);
            met.extend((0..bins).map(|bin| stretch[bin * stretch.len() / bins]));
            before += stretch.len();
        }
        if met.windows(2).all(|pair| pair[0] != pair[1]) {
            met.extend(common);
            met.sort_by(f32::total_cmp);
            return met;
        }
        let rows = |value: f32| sorted.iter().filter(|&&other| other == value).count();
        common.extend(
            met.chunk_by(|a, b| a == b)
                .filter(|run| run.len() > 1 || rows(run[0]) * spare > rest)
                .map(|run| run[0]),
        );
    }
}
