//! Rows that come a batch at a time, from a source that can be read again.

use super::{
    Floats,
    floats::{MAX_FEATURES, Order, check_features},
};
use crate::{Result, error::check_limit};

/// A source of rows that need not be in memory at once. It is read several times, and must give the same batches
/// each time. They are all CSR, or all dense. [`Floats`] are a source of one batch.
pub trait Batches {
    /// The number of features in a row.
    fn features(&self) -> usize;

    /// Calls `visit` with each batch in turn, and stops at its first error.
    fn for_each(&self, visit: &mut dyn FnMut(Floats<'_>) -> Result<()>) -> Result<()>;
}

impl Batches for Floats<'_> {
    fn features(&self) -> usize {
        self.shape.features
    }

    fn for_each(&self, visit: &mut dyn FnMut(Floats<'_>) -> Result<()>) -> Result<()> {
        visit(*self)
    }
}

/// Enough of a batch to notice that it has changed, if only in its order.
#[derive(Clone, Copy, PartialEq)]
struct Digest {
    rows: usize,
    entries: usize,
    /// Of the values, and in CSR of their columns and of the rows' lengths.
    sums: [u64; 3],
}

/// Each word counts by its place.
fn weighted_sum(words: impl Iterator<Item = u32>) -> u64 {
    let term = |(place, word): (usize, u32)| u64::from(word) * u64::from((place as u32).wrapping_add(1));
    words.enumerate().map(term).fold(0, u64::wrapping_add)
}

impl Digest {
    fn new(floats: Floats<'_>) -> Self {
        let values = floats.own_values();
        let mut sums = [weighted_sum(values.iter().map(|value| value.to_bits())), 0, 0];
        if let Order::Csr { row_ptrs } = floats.shape.order {
            sums[1] = weighted_sum(floats.columns[row_ptrs[0]..][..values.len()].iter().copied());
            sums[2] = weighted_sum(row_ptrs.windows(2).map(|ends| (ends[1] - ends[0]) as u32));
        }
        Self { rows: floats.rows(), entries: values.len(), sums }
    }
}

/// A source that has been read once. Its batches are checked, and know the numbers of their rows.
pub(crate) struct Surveyed<'a> {
    source: &'a dyn Batches,
    digests: Vec<Digest>,
    pub rows: usize,
    pub is_csr: bool,
}

/// Checks the batches that have rows, and numbers those.
fn read(source: &dyn Batches, mut visit: impl FnMut(Floats<'_>) -> Result<()>) -> Result<usize> {
    let mut first_row = 0;
    source.for_each(&mut |floats| {
        let floats = Floats { first_row, ..floats };
        floats.check()?;
        check_features(floats.shape.features, source.features(), "their source has")?;
        first_row += floats.rows();
        check_limit("the number of rows", first_row as u64, u32::MAX.into())?;
        if floats.rows() == 0 { Ok(()) } else { visit(floats) }
    })?;
    Ok(first_row)
}

fn is_csr(floats: Floats<'_>) -> bool {
    matches!(floats.shape.order, Order::Csr { .. })
}

impl<'a> Surveyed<'a> {
    /// `look` sees each batch.
    pub(crate) fn new(source: &'a dyn Batches, mut look: impl FnMut(Floats<'_>)) -> Result<Self> {
        check_limit("the number of features", source.features() as u64, MAX_FEATURES)?;
        let (mut digests, mut kind) = (Vec::new(), None);
        let rows = read(source, |floats| {
            if *kind.get_or_insert(is_csr(floats)) != is_csr(floats) {
                let row = floats.first_row;
                bail!(
                    "the batches must be all CSR or all dense, and the one at row {row} is not like the first"
                );
            }
            digests.push(Digest::new(floats));
            look(floats);
            Ok(())
        })?;
        Ok(Self { source, digests, rows, is_csr: kind == Some(true) })
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(Floats<'_>) -> Result<()>) -> Result<()> {
        const RULE: &str = "a source is read several times, and must give the same batches each time";
        let mut digests = self.digests.iter();
        let rows = read(self.source, |floats| {
            if digests.next() != Some(&Digest::new(floats)) || is_csr(floats) != self.is_csr {
                bail!("the batch at row {} has changed since it was first read; {RULE}", floats.first_row);
            }
            visit(floats)
        })?;
        if rows != self.rows {
            bail!("the batches had {} rows, and now have {rows}; {RULE}", self.rows);
        }
        Ok(())
    }
}
