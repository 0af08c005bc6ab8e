//! Rows of features in the forms that callers have them, read as batches of `f32`.

use std::ops::Range;

use crate::{
    Result,
    error::check_len,
    tree::{Batches, Floats},
};

/// Values are converted this many at a time.
const BATCH_VALUES: usize = 1 << 20;

/// Adds some rows of one feature to a batch.
type Append<'a> = dyn Fn(usize, Range<usize>, &mut Vec<f32>) + 'a;

/// `f32` or `f64`. As in XGBoost, features are rounded to `f32`. This trait is sealed.
pub trait Float: Sealed {}

pub trait Sealed: Sized {
    fn values(values: &[Self]) -> Values<'_>;
}

impl Float for f32 {}

impl Sealed for f32 {
    fn values(values: &[f32]) -> Values<'_> {
        Values::Single(values)
    }
}

impl Float for f64 {}

impl Sealed for f64 {
    fn values(values: &[f64]) -> Values<'_> {
        Values::Double(values)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
}

impl Values<'_> {
    fn len(self) -> usize {
        match self {
            Self::Single(values) => values.len(),
            Self::Double(values) => values.len(),
        }
    }

    fn append(self, range: Range<usize>, batch: &mut Vec<f32>) {
        match self {
            Self::Single(values) => batch.extend_from_slice(&values[range]),
            Self::Double(values) => batch.extend(values[range].iter().map(|&value| value as f32)),
        }
    }
}

/// One feature's values, as Arrow holds them.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Column of {} rows", values.len())]
pub struct Column<'a> {
    values: Values<'a>,
    validity: Option<(&'a [u8], usize)>,
}

impl<'a> Column<'a> {
    /// A column in which only NaN is missing.
    pub fn new<T: Float>(values: &'a [T]) -> Self {
        Self { values: T::values(values), validity: None }
    }

    /// Row `r` is also missing if bit `offset + r` of `bitmap` is 0. Bits count from the lowest of each byte.
    #[must_use]
    pub fn validity(self, bitmap: &'a [u8], offset: usize) -> Self {
        Self { validity: Some((bitmap, offset)), ..self }
    }

    fn check(self, feature: usize, rows: usize) -> Result<()> {
        if self.values.len() != rows {
            bail!("column {feature} has {} rows, and column 0 has {rows}", self.values.len());
        }
        match self.validity.map(|(bitmap, offset)| (bitmap.len(), offset.saturating_add(rows).div_ceil(8))) {
            Some((bytes, needed)) if bytes < needed => {
                bail!("the validity bitmap of column {feature} has {bytes} bytes, and needs {needed}")
            }
            _ => Ok(()),
        }
    }

    fn append(self, rows: Range<usize>, batch: &mut Vec<f32>) {
        let start = batch.len();
        self.values.append(rows.clone(), batch);
        let Some((bitmap, offset)) = self.validity else { return };
        for (value, bit) in batch[start..].iter_mut().zip(offset + rows.start..) {
            if bitmap[bit / 8] >> (bit % 8) & 1 == 0 {
                *value = f32::NAN;
            }
        }
    }
}

/// What a [source of batches](Rows::batches) calls with each of them.
pub type Visit<'a> = dyn FnMut(Rows<'_>) -> Result<()> + 'a;

type Source<'a> = dyn Fn(&mut Visit<'_>) -> Result<()> + Sync + 'a;

#[derive(Clone, Copy)]
enum Layout<'a> {
    RowMajor(Values<'a>),
    ColumnMajor(Values<'a>),
    Csr { row_ptrs: &'a [usize], columns: &'a [u32], values: Values<'a> },
    Columns(&'a [Column<'a>]),
    Batches(&'a Source<'a>),
}

/// Rows of features in host memory, which are never copied whole. NaN is a missing value, and a category is a whole
/// number from 0. They are checked where they are used.
///
/// ```
/// use ringfold::boost::{Column, Rows};
/// // The same two rows of two features.
/// Rows::row_major(&[1.0, f64::NAN, 3.0, 4.0], 2);
/// Rows::column_major(&[1.0f32, 3.0, -999.0, 4.0], 2).missing(-999.0);
/// Rows::csr(&[0, 1, 3], &[0, 0, 1], &[1.0, 3.0, 4.0], 2);
/// Rows::columns(&[Column::new(&[1.0, 3.0]), Column::new(&[0.0, 4.0]).validity(&[0b10], 0)]);
/// Rows::batches(2, &|visit| {
///     visit(Rows::row_major(&[1.0, f32::NAN], 2))?;
///     visit(Rows::row_major(&[3.0, 4.0], 2))
/// });
/// ```
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Rows of {features} features")]
pub struct Rows<'a> {
    layout: Layout<'a>,
    features: usize,
    missing: Option<f32>,
}

impl<'a> Rows<'a> {
    fn new(layout: Layout<'a>, features: usize) -> Self {
        Self { layout, features, missing: None }
    }

    /// Row after row.
    pub fn row_major<T: Float>(values: &'a [T], features: usize) -> Self {
        Self::new(Layout::RowMajor(T::values(values)), features)
    }

    /// Feature after feature.
    pub fn column_major<T: Float>(values: &'a [T], features: usize) -> Self {
        Self::new(Layout::ColumnMajor(T::values(values)), features)
    }

    /// Compressed sparse rows, as [`Floats::csr`] takes them. A feature with no entry is missing, and not zero.
    pub fn csr<T: Float>(
        row_ptrs: &'a [usize],
        columns: &'a [u32],
        values: &'a [T],
        features: usize,
    ) -> Self {
        Self::new(Layout::Csr { row_ptrs, columns, values: T::values(values) }, features)
    }

    /// A column for each feature.
    pub fn columns(columns: &'a [Column<'a>]) -> Self {
        Self::new(Layout::Columns(columns), columns.len())
    }

    /// Rows that are not in memory at once. `source` passes each batch in turn to the function that it is given. It is
    /// called several times, and it is an error if its batches change. They are all CSR, or all dense.
    pub fn batches(features: usize, source: &'a (dyn Fn(&mut Visit<'_>) -> Result<()> + Sync + 'a)) -> Self {
        Self::new(Layout::Batches(source), features)
    }

    /// Makes `value` stand for a missing one, as NaN does.
    #[must_use]
    pub fn missing(self, value: f32) -> Self {
        Self { missing: Some(value).filter(|value| !value.is_nan()), ..self }
    }

    /// The number of rows, unless they come in batches.
    pub(super) fn len(&self) -> Result<Option<usize>> {
        let features = self.features;
        if features == 0 {
            bail!("the rows have 0 features, and need at least 1");
        }
        Ok(Some(match self.layout {
            Layout::RowMajor(values) | Layout::ColumnMajor(values) => {
                if !values.len().is_multiple_of(features) {
                    bail!("{} values are not whole rows of {features} features", values.len());
                }
                values.len() / features
            }
            Layout::Csr { row_ptrs: [], .. } => {
                bail!("row_ptrs is empty, and needs one more element than there are rows")
            }
            Layout::Csr { row_ptrs, .. } => row_ptrs.len() - 1,
            Layout::Columns(columns) => {
                let rows = columns[0].values.len();
                columns.iter().enumerate().try_for_each(|(feature, column)| column.check(feature, rows))?;
                rows
            }
            Layout::Batches(_) => return Ok(None),
        }))
    }

    /// The size of their bins, if a dense one has `bin_bytes`.
    pub(super) fn binned_bytes(&self, bin_bytes: u64) -> Result<u64> {
        let rows = self.len()?.unwrap_or(0);
        match self.layout {
            Layout::Csr { row_ptrs, .. } => {
                Ok(4 * (row_ptrs[rows].saturating_sub(row_ptrs[0]) + rows) as u64)
            }
            Layout::Batches(source) => {
                let mut bytes = 0;
                source(&mut |batch| batch.binned_bytes(bin_bytes).map(|own| bytes += own))?;
                Ok(bytes)
            }
            _ => Ok(rows as u64 * self.features as u64 * bin_bytes),
        }
    }

    /// The rows as they are, if they need no conversion.
    fn as_floats(&self) -> Option<Floats<'a>> {
        match (self.layout, self.missing) {
            (Layout::RowMajor(Values::Single(values)), None) => {
                Some(Floats::row_major(values, self.features))
            }
            (Layout::ColumnMajor(Values::Single(values)), None) => {
                Some(Floats::column_major(values, self.features))
            }
            (Layout::Csr { row_ptrs, columns, values: Values::Single(values) }, None) => {
                Some(Floats::csr(row_ptrs, columns, values, self.features))
            }
            _ => None,
        }
    }

    /// `missing` has the values that stand for a missing one in the sources around these rows.
    fn read(&self, missing: &[f32], visit: &mut dyn FnMut(Floats<'_>) -> Result<()>) -> Result<()> {
        let features = self.features;
        let rows = self.len()?.unwrap_or(0);
        if let Some(floats) = self.as_floats().filter(|_| missing.is_empty()) {
            return visit(floats);
        }
        let missing = [missing, self.missing.as_slice()].concat();
        let mut batch = Vec::new();
        let blank = |batch: &mut [f32]| {
            for &stand_in in &missing {
                batch
                    .iter_mut()
                    .for_each(|value| *value = if *value == stand_in { f32::NAN } else { *value });
            }
        };
        let runs = |row_len: usize| {
            let step = (BATCH_VALUES / row_len.max(1)).max(1);
            (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
        };
        let mut by_column = |append: &Append<'_>| {
            runs(features).try_for_each(|own| {
                batch.clear();
                (0..features).for_each(|feature| append(feature, own.clone(), &mut batch));
                blank(&mut batch);
                visit(Floats::column_major(&batch, features))
            })
        };
        match self.layout {
            Layout::Columns(columns) => by_column(&|feature, own, batch| columns[feature].append(own, batch)),
            Layout::ColumnMajor(values) => by_column(&|feature, own, batch| {
                values.append(feature * rows + own.start..feature * rows + own.end, batch)
            }),
            Layout::RowMajor(values) => runs(features).try_for_each(|own| {
                batch.clear();
                values.append(own.start * features..own.end * features, &mut batch);
                blank(&mut batch);
                visit(Floats::row_major(&batch, features))
            }),
            Layout::Csr { row_ptrs, columns, values } => {
                check_len("the list of CSR columns", columns.len(), values.len())?;
                if let Some(row) =
                    row_ptrs.windows(2).position(|ends| ends[0] > ends[1] || ends[1] > values.len())
                {
                    let (start, end) = (row_ptrs[row], row_ptrs[row + 1]);
                    bail!(
                        "CSR row {row} has the entries {start}..{end}, which are not within {}",
                        values.len()
                    );
                }
                runs((row_ptrs[rows] - row_ptrs[0]) / rows.max(1)).try_for_each(|own| {
                    let entries = row_ptrs[own.start]..row_ptrs[own.end];
                    let starts: Vec<_> =
                        row_ptrs[own.start..=own.end].iter().map(|at| at - entries.start).collect();
                    batch.clear();
                    values.append(entries.clone(), &mut batch);
                    blank(&mut batch);
                    visit(Floats::csr(&starts, &columns[entries], &batch, features))
                })
            }
            Layout::Batches(source) => source(&mut |batch| {
                if batch.features != features {
                    bail!("a batch has {} features, and its source has {features}", batch.features);
                }
                batch.read(&missing, visit)
            }),
        }
    }
}

impl Batches for Rows<'_> {
    fn features(&self) -> usize {
        self.features
    }

    fn for_each(&self, visit: &mut dyn FnMut(Floats<'_>) -> Result<()>) -> Result<()> {
        self.read(&[], visit)
    }
}

/// `values` has `lines` runs of one length. This has the first of each, then the second of each, and so on.
pub(super) fn transposed<T: Copy>(values: Vec<T>, lines: usize) -> Vec<T> {
    let len = values.len() / lines.max(1);
    if lines <= 1 || len <= 1 {
        return values;
    }
    let mut all = Vec::with_capacity(values.len());
    (0..len).for_each(|first| all.extend(values[first..].iter().step_by(len)));
    all
}
