//! Rows of `f32` features, on the host or on the device.

use std::{ops::Range, sync::Arc};

use super::{
    bins::{check_row_ptrs, fitting_rows, relative_row_ptrs},
    kernels::{self, CheckParams, FloatParams},
};
use crate::{
    Error, Gpu, Result, View,
    error::{check_len, check_limit},
    gpu::{Commands, Grid, Span, Table},
};

/// Host values go to the device this many at a time.
const BATCH_VALUES: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Order<'a> {
    RowMajor,
    ColumnMajor,
    Csr { row_ptrs: &'a [usize] },
}

#[derive(Clone, Copy)]
pub(crate) struct Shape<'a> {
    pub order: Order<'a>,
    pub rows: usize,
    pub features: usize,
}

impl<'a> Shape<'a> {
    fn new(order: Order<'a>, values: usize, features: usize) -> Self {
        let rows = match order {
            Order::Csr { row_ptrs } => row_ptrs.len().saturating_sub(1),
            _ => values / features.max(1),
        };
        Self { order, rows, features }
    }

    /// Returns the length of the longest CSR row, or 0.
    fn check(self, values: usize, columns: usize) -> Result<usize> {
        check_limit("the number of rows", self.rows as u64, u32::MAX.into())?;
        check_limit("the number of features", self.features as u64, MAX_FEATURES)?;
        if let Order::Csr { row_ptrs } = self.order {
            check_len("the list of CSR columns", columns, values)?;
            return check_row_ptrs(row_ptrs, values);
        }
        if self.rows * self.features != values {
            let features = self.features;
            bail!("{values} values are not whole rows of {features} features");
        }
        Ok(0)
    }
}

/// `whose` is a subject and its verb, such as "the cuts have".
pub(super) fn check_features(features: usize, expected: usize, whose: &str) -> Result<()> {
    if features != expected {
        bail!("the rows have {features} features, and {whose} {expected}");
    }
    Ok(())
}

/// A table with two words for each feature then fits in a binding of the default size.
pub(super) const MAX_FEATURES: u64 = 16_000_000;

/// Rows of features in host memory. NaN is a missing value. They are checked where they are used.
///
/// ```
/// use ringfold::tree::Floats;
/// // The same two rows of three features, in each layout.
/// let by_row = Floats::row_major(&[1.0, f32::NAN, 3.0, 4.0, 5.0, f32::NAN], 3);
/// let by_column = Floats::column_major(&[1.0, 4.0, f32::NAN, 5.0, 3.0, f32::NAN], 3);
/// let sparse = Floats::csr(&[0, 2, 4], &[0, 2, 0, 1], &[1.0, 3.0, 4.0, 5.0], 3);
/// assert_eq!([by_row.rows(), by_column.rows(), sparse.rows()], [2; 3]);
/// ```
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("Floats of {} rows, {} features", shape.rows, shape.features)]
pub struct Floats<'a> {
    pub(crate) shape: Shape<'a>,
    pub(crate) values: &'a [f32],
    pub(crate) columns: &'a [u32],
    /// The number that errors give to the first row.
    pub(crate) first_row: usize,
}

impl<'a> Floats<'a> {
    /// Row after row.
    pub fn row_major(values: &'a [f32], features: usize) -> Self {
        Self {
            shape: Shape::new(Order::RowMajor, values.len(), features),
            values,
            columns: &[],
            first_row: 0,
        }
    }

    /// Feature after feature.
    pub fn column_major(values: &'a [f32], features: usize) -> Self {
        Self {
            shape: Shape::new(Order::ColumnMajor, values.len(), features),
            values,
            columns: &[],
            first_row: 0,
        }
    }

    /// Compressed sparse rows. Row `r` has the entries `row_ptrs[r]..row_ptrs[r + 1]` of `columns` and
    /// `values`, with ascending columns. A feature with no entry is missing, and not zero. The first pointer
    /// need not be 0, so a slice of `row_ptrs` gives a shard.
    pub fn csr(row_ptrs: &'a [usize], columns: &'a [u32], values: &'a [f32], features: usize) -> Self {
        Self {
            shape: Shape::new(Order::Csr { row_ptrs }, values.len(), features),
            values,
            columns,
            first_row: 0,
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shape.rows
    }

    /// The same rows, which errors count from `first_row`.
    #[must_use]
    pub fn counting_from(self, first_row: usize) -> Self {
        Self { first_row, ..self }
    }

    /// The values of these rows, which have been checked.
    pub(super) fn own_values(&self) -> &'a [f32] {
        match self.shape.order {
            Order::Csr { row_ptrs } => &self.values[row_ptrs[0]..row_ptrs[self.rows()]],
            _ => self.values,
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.shape.check(self.values.len(), self.columns.len()).map_err(|error| match error {
            Error::BadCsr { row, problem } => Error::BadCsr { row: self.first_row + row, problem },
            other => other,
        })?;
        let Order::Csr { row_ptrs } = self.shape.order else { return Ok(()) };
        for (row, bounds) in (self.first_row..).zip(row_ptrs.windows(2)) {
            let columns = &self.columns[bounds[0]..bounds[1]];
            if let Some(pair) = columns.windows(2).find(|pair| pair[0] >= pair[1]) {
                return Err(Error::unsorted_csr(row, pair[0], pair[1]));
            }
            if let Some(&column) = columns.last().filter(|&&column| column as usize >= self.shape.features) {
                return Err(Error::unknown_column(row, column, self.shape.features));
            }
        }
        Ok(())
    }

    /// Calls `visit` with the row, the feature and the value of each value of `features` that is not missing.
    /// Rows count from `first_row`.
    pub(crate) fn for_each_value(&self, features: Range<usize>, mut visit: impl FnMut(usize, usize, f32)) {
        let mut visit = |row, feature, value: f32| {
            if !value.is_nan() {
                visit(self.first_row + row, feature, value);
            }
        };
        match self.shape.order {
            Order::RowMajor => (self.values.chunks_exact(self.shape.features.max(1)).enumerate()).for_each(
                |(row, values)| features.clone().for_each(|feature| visit(row, feature, values[feature])),
            ),
            Order::ColumnMajor => features.for_each(|feature| {
                let values = &self.values[feature * self.rows()..][..self.rows()];
                values.iter().enumerate().for_each(|(row, &value)| visit(row, feature, value));
            }),
            Order::Csr { row_ptrs } => row_ptrs.windows(2).enumerate().for_each(|(row, bounds)| {
                let (columns, values) =
                    (&self.columns[bounds[0]..bounds[1]], &self.values[bounds[0]..bounds[1]]);
                let first = columns.partition_point(|&column| (column as usize) < features.start);
                let entries = columns[first..].iter().map(|&column| column as usize).zip(&values[first..]);
                entries
                    .take_while(|&(column, _)| column < features.end)
                    .for_each(|(column, &value)| visit(row, column, value));
            }),
        }
    }

    /// Uploads `rows`, which have been checked, at most `most_rows` at a time. `submit` must submit its use
    /// of each batch, since the next takes its place.
    pub(super) fn for_each_batch(
        &self,
        gpu: &Gpu,
        rows: Range<usize>,
        most_rows: usize,
        mut submit: impl FnMut(Range<usize>, DeviceFloats<'_>) -> Result<()>,
    ) -> Result<()> {
        let Shape { order, features, .. } = self.shape;
        let most_values = BATCH_VALUES.min(gpu.max_binding_bytes() as usize / 4 - 1);
        let (mut values, mut columns, mut gathered) = (gpu.zeros(0)?, gpu.zeros(0)?, Vec::new());
        let mut first = rows.start;
        while first < rows.end {
            let fitting = match order {
                Order::Csr { row_ptrs } => fitting_rows(&row_ptrs[first..], most_values).min(most_values),
                _ => most_values / features,
            };
            let end = rows.end.min(first + fitting.min(most_rows).max(1));
            let mut starts = Vec::new();
            let (own_values, own_columns, order) = match order {
                Order::RowMajor => (&self.values[first * features..end * features], &[][..], order),
                Order::ColumnMajor => {
                    gathered.clear();
                    let all = self.values.chunks_exact(self.rows());
                    all.for_each(|column| gathered.extend_from_slice(&column[first..end]));
                    (&gathered[..], &[][..], order)
                }
                Order::Csr { row_ptrs } => {
                    let entries = row_ptrs[first]..row_ptrs[end];
                    starts.extend(row_ptrs[first..=end].iter().map(|start| start - entries.start));
                    (&self.values[entries.clone()], &self.columns[entries], Order::Csr { row_ptrs: &starts })
                }
            };
            // Waiting for the batch before keeps wgpu's staging to one.
            gpu.finish_writes()?;
            values.refill(own_values)?;
            columns.refill(own_columns)?;
            let batch = DeviceFloats {
                shape: Shape { order, rows: end - first, features },
                values: (&values).into(),
                columns: Some((&columns).into()),
                checked_from: Some(self.first_row + first),
            };
            submit(first..end, batch)?;
            first = end;
        }
        Ok(())
    }
}

/// Like [`Floats`], for a batch of rows on the device. It must fit in one binding.
#[derive(Clone, Copy, derive_more::Debug)]
#[debug("DeviceFloats of {} rows, {} features", shape.rows, shape.features)]
pub struct DeviceFloats<'a> {
    pub(super) shape: Shape<'a>,
    values: View<'a, f32>,
    columns: Option<View<'a, u32>>,
    /// For rows that the host has checked, the number that errors give to the first.
    checked_from: Option<usize>,
}

/// A batch as kernels read it.
pub(super) struct BoundFloats<'a> {
    pub params: FloatParams,
    /// The turns of a loop that finds a feature in a CSR row, or 0.
    pub search_turns: u32,
    values: Span<'a>,
    columns: Span<'a>,
    row_ptrs: Option<Arc<Table>>,
}

impl BoundFloats<'_> {
    pub(super) fn is_csr(&self) -> bool {
        self.row_ptrs.is_some()
    }

    pub(super) fn bindings(&self) -> [(&'static str, Span<'_>); 3] {
        let bytes = 4 * (u64::from(self.params.rows) + 1);
        let row_ptrs = self.row_ptrs.as_ref().map_or(self.columns, |table| Span::whole(table).part(0, bytes));
        [("values", self.values), ("columns", self.columns), ("row_ptrs", row_ptrs)]
    }
}

impl<'a> DeviceFloats<'a> {
    fn new(order: Order<'a>, values: View<'a, f32>, columns: Option<View<'a, u32>>, features: usize) -> Self {
        Self { shape: Shape::new(order, values.len(), features), values, columns, checked_from: None }
    }

    /// Row after row.
    pub fn row_major(values: impl Into<View<'a, f32>>, features: usize) -> Self {
        Self::new(Order::RowMajor, values.into(), None, features)
    }

    /// Feature after feature.
    pub fn column_major(values: impl Into<View<'a, f32>>, features: usize) -> Self {
        Self::new(Order::ColumnMajor, values.into(), None, features)
    }

    /// As [`Floats::csr`]. The pointers stay on the host. Bad columns are reported at the next wait.
    pub fn csr(
        row_ptrs: &'a [usize],
        columns: impl Into<View<'a, u32>>,
        values: impl Into<View<'a, f32>>,
        features: usize,
    ) -> Self {
        Self::new(Order::Csr { row_ptrs }, values.into(), Some(columns.into()), features)
    }

    /// Checks what the host can see, and records a check of the rest.
    pub(super) fn bind(&self, commands: &mut Commands<'_>) -> Result<BoundFloats<'a>> {
        let (gpu, Shape { order, rows, features }) = (commands.gpu, self.shape);
        let longest = self.shape.check(self.values.len(), self.columns.map_or(0, |columns| columns.len()))?;
        let mut values = self.values.storage(gpu, "the buffer of values")?;
        let mut columns = values.part(0, 0);
        if let (Order::Csr { row_ptrs }, Some(given)) = (order, self.columns) {
            let (start, len) = (4 * row_ptrs[0] as u64, 4 * (row_ptrs[rows] - row_ptrs[0]) as u64);
            values = values.part(start, len);
            columns = given.storage(gpu, "the list of CSR columns")?.part(start, len);
        }
        gpu.check_binding("the size of one batch of values in bytes", values.len)?;
        let row_ptrs = match order {
            Order::Csr { row_ptrs } => {
                Some(commands.table(bytemuck::cast_slice(&relative_row_ptrs(row_ptrs)))?)
            }
            _ => None,
        };
        let entries = (values.len / 4) as u32;
        let ((values, values_at), (columns, columns_at)) = (gpu.window(values, 4), gpu.window(columns, 4));
        let (row_step, column_step) =
            if matches!(order, Order::ColumnMajor) { (1, rows) } else { (features, 1) };
        let params = FloatParams {
            first_row: self.checked_from.unwrap_or(0) as u32,
            rows: rows as u32,
            features: features as u32,
            entries,
            row_step: row_step as u32,
            column_step: column_step as u32,
            values_at,
            columns_at,
        };
        let bound =
            BoundFloats { params, search_turns: kernels::search_turns(longest), values, columns, row_ptrs };
        if bound.is_csr() && self.checked_from.is_none() {
            let bindings = [&bound.bindings()[..], &[("fault", gpu.fault_record())]].concat();
            let grid = Grid::covering(entries, gpu.tuning().workgroup_size(), 2u32);
            commands.dispatch(
                &kernels::check_columns(gpu.tuning()),
                CheckParams { floats: params },
                &bindings,
                grid,
            )?;
        }
        Ok(bound)
    }
}
