//! The categorical features of a search. `shaders/search_categories.wgsl` reads this table.

use super::SplitOptions;
use crate::{DeviceBuffer, Result, error::check_limit, tree::BinMatrix};

/// A thread sums up to this many categories, and must stay within `MAX_TURNS`.
const MAX_SUMMED: u64 = 16_384;

/// Past this many categories, the sort needs its largest workgroup to stay within `MAX_TURNS`.
const NARROW: u32 = 4096;

#[derive(Debug)]
pub(super) struct Categories {
    /// The feature and its first bin; its number of bins; and where its items and its words start in a node's.
    pub table: DeviceBuffer<[[u32; 2]; 3]>,
    pub bins: u32,
    pub words: u32,
    /// The most categories in a feature.
    widest: u32,
}

impl Categories {
    pub(super) fn new(matrix: &BinMatrix, options: SplitOptions) -> Result<Self> {
        let (mut table, mut bins, mut words, mut widest) = (Vec::new(), 0, 0, 0);
        for feature in (0..matrix.features()).filter(|&feature| matrix.is_categorical(feature)) {
            let width = matrix.geometry().bins_of(feature);
            let (what, summed) = if width < options.max_one_hot {
                ("the number of categories in a feature that is under max_one_hot", width)
            } else {
                (
                    "the lesser of max_category_set and a feature's categories",
                    width.min(options.max_category_set),
                )
            };
            check_limit(what, summed.into(), MAX_SUMMED)?;
            table.push([[feature as u32, matrix.cut_ptrs()[feature]], [width, 0], [bins, words]]);
            bins += width;
            words += width.div_ceil(32);
            widest = widest.max(width);
        }
        Ok(Self { table: matrix.gpu().upload(&table)?, bins, words, widest })
    }

    pub(super) fn is_wide(&self) -> bool {
        self.widest > NARROW
    }

    /// The comparisons in sorting all of the widest feature. Sorting only its ends costs less.
    pub(super) fn sort_cost(&self) -> u64 {
        u64::from(self.widest) * u64::from(self.widest.max(2).ilog2() + 1).pow(2) / 4
    }
}
