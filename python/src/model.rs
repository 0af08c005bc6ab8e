//! Models.

use std::{collections::BTreeMap, path::PathBuf};

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyBytes};
use ringfold::{
    ElementType,
    boost::{self, Categories, Format, Rows, Schema},
};

use crate::{error::detached, rows::Source};

/// A feature's categories: none that have names, strings, or numbers with the name of their type in Rust.
#[derive(Clone, FromPyObject, IntoPyObject)]
pub enum Names {
    Integers(Vec<i64>, String),
    Strings(Option<Vec<String>>),
}

/// The features' names, and the categorical ones' categories.
pub type PlainSchema = (Vec<String>, BTreeMap<usize, Names>);

pub fn schema((names, categorical): PlainSchema) -> ringfold::Result<Schema> {
    let convert = |(feature, names)| {
        Ok((
            feature,
            match names {
                Names::Integers(numbers, kind) => Categories::Integers(numbers, kind.parse::<ElementType>()?),
                Names::Strings(names) => names.map_or(Categories::Unnamed, Categories::Strings),
            },
        ))
    };
    Ok(Schema { names, categorical: categorical.into_iter().map(convert).collect::<ringfold::Result<_>>()? })
}

#[pyclass(frozen, module = "ringfold._core")]
pub struct Model(pub boost::Model);

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python<'_>, contents: &[u8]) -> PyResult<Self> {
        detached(py, || boost::Model::from_bytes(contents)).map(Self)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        detached(py, || boost::Model::load(path)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        detached(py, || self.0.save(path))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &detached(py, || Ok(self.0.to_bytes(Format::Ubjson)))?))
    }

    #[getter]
    fn rounds(&self) -> usize {
        self.0.rounds()
    }

    #[getter]
    fn features(&self) -> usize {
        self.0.features()
    }

    #[getter]
    fn outputs(&self) -> usize {
        self.0.outputs()
    }

    #[getter]
    fn objective(&self) -> &str {
        self.0.objective()
    }

    #[getter]
    fn base_score(&self) -> &[f32] {
        self.0.base_score()
    }

    #[getter]
    fn schema(&self) -> PlainSchema {
        let Schema { names, categorical } = self.0.schema().clone();
        let convert = |(feature, categories)| match categories {
            Categories::Strings(names) => (feature, Names::Strings(Some(names))),
            Categories::Integers(numbers, kind) => (feature, Names::Integers(numbers, kind.to_string())),
            _ => (feature, Names::Strings(None)),
        };
        (names, categorical.into_iter().map(convert).collect())
    }

    fn attribute(&self, name: &str) -> Option<&str> {
        self.0.attribute(name)
    }

    fn with_attributes(&self, attributes: BTreeMap<String, Option<String>>) -> Self {
        let mut model = self.0.clone();
        attributes.iter().for_each(|(name, value)| model.set_attribute(name, value.as_deref()));
        Self(model)
    }

    fn importances(&self, kind: &str) -> PyResult<Vec<f64>> {
        let kind = kind.parse().map_err(|_| {
            let kinds = "weight, gain, cover, total_gain or total_cover";
            PyValueError::new_err(format!("importance_type is {kind:?}, and must be {kinds}"))
        })?;
        Ok(self.0.importances(kind))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        rows: Source,
        rounds: (usize, usize),
        base_margins: Option<PyReadonlyArray1<'py, f32>>,
        wants_margins: bool,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let base_margins = base_margins.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        let values = detached(py, || {
            let reader = rows.reader();
            let rows = Rows::batches(rows.features(), &reader);
            let scorer = self.0.scorer().rounds(rounds.0..rounds.1);
            let mut scorer = base_margins.into_iter().fold(scorer, boost::Scorer::base_margins);
            if wants_margins { scorer.margins(rows) } else { scorer.predict(rows) }
        })?;
        Ok(values.into_pyarray(py))
    }

    fn leaves<'py>(
        &self,
        py: Python<'py>,
        rows: Source,
        rounds: (usize, usize),
    ) -> PyResult<Bound<'py, PyArray1<u32>>> {
        let leaves = || {
            self.0.scorer().rounds(rounds.0..rounds.1).leaves(Rows::batches(rows.features(), &rows.reader()))
        };
        Ok(detached(py, leaves)?.into_pyarray(py))
    }
}
