//! How bins are stored, and the check that host data follows it.

use crate::{
    Element, Error, Result,
    error::{check_len, check_limit},
};

/// The types that bins are stored in: `u8`, `u16` and `u32`. This trait is sealed.
pub trait Bin: Element + Into<u32> {}

impl Bin for u8 {}
impl Bin for u16 {}
impl Bin for u32 {}

/// How the values of a [`BinMatrix`](super::BinMatrix) are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BinLayout {
    /// Row after row, one bin a feature, relative to that feature.
    Dense {
        /// The value that means "missing", if any.
        missing: Option<u32>,
    },
    /// Like `Dense`, but feature after feature.
    ColumnMajor {
        /// The value that means "missing", if any.
        missing: Option<u32>,
    },
    /// Row after row, each the ascending global bins of its present features, padded with the total
    /// number of bins.
    Sparse {
        /// The length of a row with its padding.
        stride: usize,
    },
    /// Like `Dense`, but with global bins.
    DenseGlobal {
        /// The value that means "missing", if any.
        missing: Option<u32>,
    },
}

/// In a CSR matrix of `u32`, this and a feature's first bin stand for a missing value of that feature.
const ABSENT: u32 = 1 << 31;

/// A thread takes up to a 32nd of a row, and must stay within `MAX_TURNS`.
const MAX_CSR_ROW_LEN: u64 = 1 << 20;

pub(super) fn check_cut_ptrs(cut_ptrs: &[u32]) -> Result<()> {
    match cut_ptrs.first() {
        Some(0) => {}
        Some(first) => {
            bail!("cut_ptrs starts with {first}, and must start with 0");
        }
        None => bail!("cut_ptrs is empty, and must start with 0"),
    }
    if let Some(feature) = cut_ptrs.windows(2).position(|pair| pair[0] > pair[1]) {
        return Err(Error::CutsDecrease { feature, from: cut_ptrs[feature], to: cut_ptrs[feature + 1] });
    }
    check_limit("the number of bins", cut_ptrs[cut_ptrs.len() - 1].into(), i32::MAX as u64)
}

/// Returns the length of the longest row.
pub(super) fn check_row_ptrs(row_ptrs: &[usize], entries: usize) -> Result<usize> {
    let Some(&first) = row_ptrs.first() else {
        bail!("row_ptrs is empty, and needs one more element than there are rows");
    };
    let bounds = row_ptrs.windows(2).map(|pair| (pair[0], pair[1]));
    let mut longest = 0;
    for (row, (start, end)) in bounds.chain((row_ptrs.len() == 1).then_some((first, first))).enumerate() {
        if start > end || end > entries {
            let problem = format!("has the entries {start}..{end}, which are not within {entries}");
            return Err(Error::BadCsr { row, problem });
        }
        longest = longest.max(end - start);
    }
    check_limit("the number of entries in one CSR row", longest as u64, MAX_CSR_ROW_LEN).map(|()| longest)
}

/// How many rows from the first have at most `entries` entries together.
pub(super) fn fitting_rows(row_ptrs: &[usize], entries: usize) -> usize {
    row_ptrs.partition_point(|&start| start - row_ptrs[0] <= entries) - 1
}

/// The pointers of rows that fit in a binding, as shaders take them.
pub(super) fn relative_row_ptrs(row_ptrs: &[usize]) -> Vec<u32> {
    row_ptrs.iter().map(|&start| (start - row_ptrs[0]) as u32).collect()
}

/// A layout with its sizes, which have been checked.
#[derive(Clone, Debug)]
pub(super) struct Geometry {
    pub layout: BinLayout,
    pub rows: usize,
    pub columns: usize,
    pub cut_ptrs: Vec<u32>,
    pub bin_bytes: usize,
    /// Only for CSR, which counts as `Sparse` with the stride of its longest row, and no padding.
    pub entries: Option<usize>,
}

impl Geometry {
    pub(super) fn new<B: Bin>(
        layout: BinLayout,
        rows: usize,
        cut_ptrs: &[u32],
        values: usize,
    ) -> Result<Self> {
        check_cut_ptrs(cut_ptrs)?;
        let columns = if let BinLayout::Sparse { stride } = layout { stride } else { cut_ptrs.len() - 1 };
        let this = Self {
            layout,
            rows,
            columns,
            cut_ptrs: cut_ptrs.to_vec(),
            bin_bytes: size_of::<B>(),
            entries: None,
        };
        check_limit("the number of rows", rows as u64, u32::MAX.into())?;
        check_len("the bin matrix", values, rows.saturating_mul(columns))?;
        if !this.is_sparse() {
            check_limit(
                "the missing value",
                this.missing().unwrap_or(0).into(),
                u64::MAX >> (64 - 8 * size_of::<B>()),
            )?;
        }
        Ok(this)
    }

    pub(super) fn csr<B: Bin>(row_ptrs: &[usize], cut_ptrs: &[u32], values: usize) -> Result<Self> {
        let (stride, rows) = (check_row_ptrs(row_ptrs, values)?, row_ptrs.len() - 1);
        let padded =
            Self::new::<B>(BinLayout::Sparse { stride }, rows, cut_ptrs, rows.saturating_mul(stride))?;
        Ok(Self { entries: Some(row_ptrs[rows] - row_ptrs[0]), ..padded })
    }

    pub(super) fn row_bytes(&self) -> u64 {
        (self.columns as u64).saturating_mul(self.bin_bytes as u64)
    }

    pub(super) fn is_global(&self) -> bool {
        matches!(self.layout, BinLayout::DenseGlobal { .. })
    }

    pub(super) fn features(&self) -> usize {
        self.cut_ptrs.len() - 1
    }

    pub(super) fn bins(&self) -> u32 {
        self.cut_ptrs[self.features()]
    }

    pub(super) fn bins_of(&self, feature: usize) -> u32 {
        self.cut_ptrs[feature + 1] - self.cut_ptrs[feature]
    }

    pub(super) fn is_sparse(&self) -> bool {
        matches!(self.layout, BinLayout::Sparse { .. })
    }

    pub(super) fn is_column_major(&self) -> bool {
        matches!(self.layout, BinLayout::ColumnMajor { .. })
    }

    /// The stored value that stands for no bin.
    pub(super) fn missing(&self) -> Option<u32> {
        match self.layout {
            BinLayout::Dense { missing }
            | BinLayout::ColumnMajor { missing }
            | BinLayout::DenseGlobal { missing } => missing,
            BinLayout::Sparse { .. } => Some(self.bins()),
        }
    }

    pub(super) fn check_values<B: Bin>(&self, values: &[B]) -> Result<()> {
        let line = if self.is_column_major() { self.rows } else { self.columns };
        for (major, values) in values.chunks_exact(line.max(1)).enumerate() {
            if self.is_sparse() {
                self.check_sparse_row(major, values)?;
                continue;
            }
            for (minor, bin) in values.iter().map(|&bin| bin.into()).enumerate() {
                let (row, column) = if self.is_column_major() { (minor, major) } else { (major, minor) };
                let first = if self.is_global() { self.cut_ptrs[column] } else { 0 };
                if bin.wrapping_sub(first) >= self.bins_of(column) && Some(bin) != self.missing() {
                    return Err(Error::BinOutOfRange { row, column, bin, bins: self.bins_of(column) });
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_sparse_row<B: Bin>(&self, row: usize, values: &[B]) -> Result<()> {
        let (bins, mut previous, mut least) = (self.bins(), 0, 0);
        for (column, bin) in values.iter().map(|&bin| bin.into()).enumerate() {
            let key = bin & !ABSENT;
            if self.entries.is_some() && bin >= ABSENT && self.cut_ptrs.binary_search(&key).is_ok() {
                if key < least {
                    return Err(Error::UnsortedRow { row, previous, bin: key });
                }
                (previous, least) = (key, key);
                continue;
            }
            if bin > bins {
                return Err(Error::BinOutOfRange { row, column, bin, bins });
            }
            if bin < least {
                return Err(Error::UnsortedRow { row, previous, bin });
            }
            // The next value belongs to a later feature, or is padding.
            let next_feature = self.cut_ptrs.partition_point(|&first| first <= bin);
            (previous, least) = (bin, self.cut_ptrs.get(next_feature).copied().unwrap_or(bins));
        }
        Ok(())
    }
}
