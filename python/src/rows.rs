//! Rows that Python gives a batch at a time.

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use ringfold::boost::{Rows, Visit};

use crate::error::attached;

/// An iterable of batches, with the attribute `features`.
pub struct Source {
    batches: Py<PyAny>,
    features: usize,
}

impl<'py> FromPyObject<'_, 'py> for Source {
    type Error = PyErr;

    fn extract(source: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        Ok(Self { features: source.getattr("features")?.extract()?, batches: source.to_owned().unbind() })
    }
}

#[derive(FromPyObject)]
enum Batch<'py> {
    Dense(PyReadonlyArray2<'py, f32>),
    Csr(PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f32>),
}

impl Batch<'_> {
    fn rows(&self, features: usize) -> PyResult<Rows<'_>> {
        Ok(match self {
            Self::Dense(values) if values.is_c_contiguous() => {
                Rows::row_major(values.as_slice()?, values.shape()[1])
            }
            Self::Dense(values) => Rows::column_major(values.as_slice()?, values.shape()[1]),
            Self::Csr(row_ptrs, columns, values) => {
                Rows::csr(row_ptrs.as_slice()?, columns.as_slice()?, values.as_slice()?, features)
            }
        })
    }
}

struct OnThisThread<T>(T);

// SAFETY: it only passes to `Python::detach` and back, which runs its closure on the calling thread. That asks for
// `Send` to keep out what needs the GIL, and a visitor is ringfold's own code, which holds nothing of Python's.
unsafe impl Send for OnThisThread<&mut Visit<'_>> {}

impl OnThisThread<&mut Visit<'_>> {
    fn visit(self, rows: Rows<'_>) -> ringfold::Result<()> {
        (self.0)(rows)
    }
}

impl Source {
    /// What [`Rows::batches`] takes. The GIL is held only while Python makes a batch.
    pub fn reader(&self) -> impl Fn(&mut Visit<'_>) -> ringfold::Result<()> + Sync {
        |visit: &mut Visit<'_>| {
            attached(|py| {
                for batch in self.batches.bind(py).try_iter()? {
                    let batch: Batch<'_> = batch?.extract()?;
                    let rows = batch.rows(self.features)?;
                    let visitor = OnThisThread(&mut *visit);
                    if let Err(error) = py.detach(|| visitor.visit(rows)) {
                        return Ok(Err(error));
                    }
                }
                Ok(Ok(()))
            })?
        }
    }

    pub fn features(&self) -> usize {
        self.features
    }
}
