//! A made-up data set, and what the tree kernels should make of it.

use crate::{
    Gpu, Result,
    tree::{Bin, BinLayout, BinMatrix, NodeRange, Split},
};

use super::{
    growth::{Choice, Division, Rules, Side, tally_of},
    mix,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Dense,
    ColumnMajor,
    Sparse,
    DenseGlobal,
    Csr,
}

impl Layout {
    pub const ALL: [Self; 5] = [Self::Dense, Self::ColumnMajor, Self::Sparse, Self::DenseGlobal, Self::Csr];

    pub fn has_global_bins(self) -> bool {
        !matches!(self, Self::Dense | Self::ColumnMajor)
    }
}

/// Values are a function of the seed, so a large scene takes no memory.
#[derive(Clone, Debug)]
pub struct Scene {
    pub rows: usize,
    pub cut_ptrs: Vec<u32>,
    /// One value in this many is missing; 0 for none.
    pub missing_one_in: u64,
    pub seed: u64,
}

/// `l1`, `l2`, `min_child_weight` and `min_gain`.
pub type Rule = [f32; 4];

impl Scene {
    pub fn new(rows: usize, widths: &[u32], missing_one_in: u64, seed: u64) -> Self {
        let mut cut_ptrs = vec![0];
        widths.iter().for_each(|width| cut_ptrs.push(cut_ptrs[cut_ptrs.len() - 1] + width));
        Self { rows, cut_ptrs, missing_one_in, seed }
    }

    pub fn features(&self) -> usize {
        self.cut_ptrs.len() - 1
    }

    pub fn bins(&self) -> u32 {
        self.cut_ptrs[self.features()]
    }

    fn width(&self, feature: usize) -> u32 {
        self.cut_ptrs[feature + 1] - self.cut_ptrs[feature]
    }

    /// The global bin, if the value is present.
    pub fn bin(&self, row: u32, feature: usize) -> Option<u32> {
        let random = mix(self.seed ^ (u64::from(row) << 24) ^ feature as u64);
        let present = self.width(feature) > 0
            && (self.missing_one_in == 0 || !(random >> 40).is_multiple_of(self.missing_one_in));
        present.then(|| self.cut_ptrs[feature] + random as u32 % self.width(feature))
    }

    /// The stored values. In a dense matrix, missing is the greatest value of `B`. CSR comes padded.
    pub fn encode<B: Bin + TryFrom<u32>>(&self, layout: Layout) -> (BinLayout, Vec<B>) {
        let (rows, features) = (self.rows as u32, self.features());
        let greatest = u32::MAX >> (32 - 8 * size_of::<B>());
        let missing = (self.missing_one_in > 0 || (0..features).any(|feature| self.width(feature) == 0))
            .then_some(greatest);
        let narrow = |value| B::try_from(value).ok().expect("the scene's bins fit the type");
        let dense = |row, feature| {
            narrow(self.bin(row, feature).map_or(greatest, |bin| bin - self.cut_ptrs[feature]))
        };
        let sparse = |row| {
            (0..features)
                .filter_map(move |feature| self.bin(row, feature))
                .chain(std::iter::repeat(self.bins()))
                .take(features)
        };
        match layout {
            Layout::Dense => (
                BinLayout::Dense { missing },
                (0..rows).flat_map(|row| (0..features).map(move |feature| dense(row, feature))).collect(),
            ),
            Layout::ColumnMajor => (
                BinLayout::ColumnMajor { missing },
                (0..features).flat_map(|feature| (0..rows).map(move |row| dense(row, feature))).collect(),
            ),
            Layout::DenseGlobal => {
                let global = |row| {
                    (0..features).map(move |feature| narrow(self.bin(row, feature).unwrap_or(greatest)))
                };
                (BinLayout::DenseGlobal { missing }, (0..rows).flat_map(global).collect())
            }
            Layout::Sparse | Layout::Csr => {
                (BinLayout::Sparse { stride: features }, (0..rows).flat_map(sparse).map(narrow).collect())
            }
        }
    }

    pub fn upload(&self, gpu: &Gpu, layout: Layout, bits: u32) -> Result<BinMatrix> {
        fn typed<B: Bin + TryFrom<u32>>(scene: &Scene, gpu: &Gpu, layout: Layout) -> Result<BinMatrix> {
            let (stored, mut bins) = scene.encode::<B>(layout);
            if layout != Layout::Csr {
                return BinMatrix::upload(gpu, stored, scene.rows, &scene.cut_ptrs, &bins);
            }
            bins.retain(|&bin| bin.into() < scene.bins());
            let mut row_ptrs = vec![0];
            for row in 0..scene.rows {
                let present = (0..scene.features()).filter_map(|feature| scene.bin(row as u32, feature));
                row_ptrs.push(row_ptrs[row] + present.count());
            }
            BinMatrix::upload_csr(gpu, &row_ptrs, &scene.cut_ptrs, &bins)
        }
        (if bits == 8 {
            typed::<u8>
        } else if bits == 16 {
            typed::<u16>
        } else {
            typed::<u32>
        })(self, gpu, layout)
    }

    /// The row ids in a random order.
    pub fn shuffled(&self) -> Vec<u32> {
        let mut ids: Vec<_> = (0..self.rows as u32).collect();
        ids.sort_by_key(|&row| mix(self.seed ^ u64::from(row)));
        ids
    }

    /// Ranges of any size, out of order and with gaps, with splits of every kind and category words.
    pub fn nodes(&self, count: usize) -> (Vec<NodeRange>, Vec<Split>, Vec<u32>) {
        let mut counter = self.seed << 32;
        let mut below = |limit: usize| {
            counter += 1;
            (mix(counter) % limit as u64) as u32
        };
        let mut bounds: Vec<_> = (0..=count).map(|_| below(self.rows + 1)).collect();
        bounds.sort_unstable();
        let mut ranges: Vec<NodeRange> = (bounds.windows(2))
            .map(|pair| {
                (pair[0]
                    ..[pair[0], pair[0].midpoint(pair[1]), pair[1], pair[1], pair[1], pair[1]]
                        [below(6) as usize])
                    .into()
            })
            .collect();
        ranges.rotate_left(below(count.max(1)) as usize);
        let words: Vec<_> = (0..self.bins() / 32 + 4).map(|_| below(u32::MAX as usize)).collect();
        let split = |_| {
            let (feature, default_left) = (below(self.features()), below(2) == 1);
            let (first, width) =
                (self.cut_ptrs[feature as usize] as i32, self.width(feature as usize) as usize);
            match below(10) {
                0 => Split::NONE,
                1 => Split::numeric(feature, -1, default_left),
                2 | 3 => Split::categorical(feature, below(3), default_left),
                _ => {
                    let own_bin = below(width + 1) as i32 - 1;
                    Split::numeric(feature, if own_bin < 0 { -1 } else { first + own_bin }, default_left)
                }
            }
        };
        (ranges, (0..count).map(split).collect(), words)
    }

    fn goes_left(&self, row: u32, split: &Split, words: &[u32]) -> bool {
        if row as usize >= self.rows {
            return false;
        }
        let Some(bin) = self.bin(row, split.feature as usize) else { return split.default_left() };
        let category = bin - self.cut_ptrs[split.feature as usize];
        match split.flags & Split::CATEGORICAL {
            0 => i64::from(bin) <= split.split_cond.into(),
            _ => words[(split.categories + category / 32) as usize] & (1 << (category % 32)) == 0,
        }
    }

    /// The standard library's stable partition of each range. Returns the children.
    pub fn partition(
        &self,
        ids: &mut [u32],
        ranges: &[NodeRange],
        splits: &[Split],
        words: &[u32],
    ) -> Vec<NodeRange> {
        let divide = |(range, split): (&NodeRange, &Split)| {
            let own = &mut ids[range.positions()];
            let (left, right): (Vec<u32>, Vec<u32>) =
                own.iter().partition(|&&row| split.is_none() || self.goes_left(row, split, words));
            let middle = range.begin + left.len() as u32;
            own.copy_from_slice(&[left, right].concat());
            [(range.begin..middle).into(), (middle..range.end).into()]
        };
        ranges.iter().zip(splits).flat_map(divide).collect()
    }

    /// Gradients of both signs and of very different sizes, which depend on the first feature.
    pub fn gradients(&self) -> Vec<[f32; 2]> {
        let pair = |row: u32| {
            let random = mix(!self.seed ^ u64::from(row));
            let trend = self.bin(row, 0).map_or(-2.0, |bin| bin as f32 / self.width(0) as f32);
            let scale = if random.is_multiple_of(16) { 0.5f32.powi((random >> 8) as i32 & 63) } else { 1.0 };
            [
                (trend + (random >> 32) as i32 as f32 / 2e9) * scale,
                ((random >> 16) as u16) as f32 / 3e4 * scale,
            ]
        };
        (0..self.rows as u32).map(pair).collect()
    }

    pub fn histograms(
        &self,
        ids: &[u32],
        ranges: &[NodeRange],
        gradients: &[[f32; 2]],
        units: [f64; 2],
    ) -> Vec<i64> {
        let node = |range: &NodeRange| {
            let mut sums = vec![0; 2 * (self.bins() as usize + 1)];
            for &row in ids[range.positions()].iter().filter(|&&row| (row as usize) < self.rows) {
                let fixed = tally_of(gradients[row as usize], units);
                for bin in
                    (0..self.features()).filter_map(|feature| self.bin(row, feature)).chain([self.bins()])
                {
                    sums[2 * bin as usize] += fixed[0];
                    sums[2 * bin as usize + 1] += fixed[1];
                }
            }
            sums
        };
        ranges.iter().flat_map(node).collect()
    }

    /// One node's best split and its children's weights, by trying every candidate in order.
    pub fn best_split(
        &self,
        histogram: &[i64],
        units: [f64; 2],
        rule: Rule,
        allowed: impl Fn(usize) -> bool,
    ) -> (Split, [f32; 2]) {
        let [l1, l2, min_child_weight, min_gain] = rule;
        let rules = Rules { l1, l2, min_child_weight, min_gain, ..Rules::default() };
        let tally = |bin: u32| [histogram[2 * bin as usize], histogram[2 * bin as usize + 1], 0];
        let bins = |feature: usize| (self.cut_ptrs[feature]..self.cut_ptrs[feature + 1]).map(tally).collect();
        let features = (0..self.features())
            .filter(|&feature| allowed(feature))
            .map(|feature| (feature, bins(feature), false));
        let (total, bounds) = (tally(self.bins()), [f32::MIN, f32::MAX]);
        let Side { hessian, weight, .. } = rules.side(total, units, bounds);
        let Some(Choice { gain, feature, division: Division::First(len), default_left, weights, hessians }) =
            rules.best(features, total, units, bounds)
        else {
            return (Split { weight, left_hessian: hessian, ..Split::NONE }, [weight, 0.0]);
        };
        let rule =
            Split::numeric(feature as u32, (self.cut_ptrs[feature] as usize + len) as i32 - 1, default_left);
        (Split { gain, weight, left_hessian: hessians[0], right_hessian: hessians[1], ..rule }, weights)
    }
}
