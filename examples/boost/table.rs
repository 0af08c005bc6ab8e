//! A table's floats and cuts: see `cases/README.md`.

use std::ops::Range;

use ringfold::{
    Error, Result,
    tree::{Cuts, Floats},
};

use crate::case::Case;

/// The training rows, or the validation rows.
pub struct Rows {
    values: Vec<f32>,
    /// In a CSR table, the row pointers and the columns.
    sparse: Option<(Vec<usize>, Vec<u32>)>,
    features: usize,
    pub labels: Vec<f32>,
}

impl Rows {
    /// `prefix` starts the tensors' names.
    pub fn read(case: &Case, prefix: &str) -> Result<Self> {
        let name = |tensor| format!("{prefix}{tensor}");
        let (labels, features) = (case.tensor::<f32>(&name("label"), None)?, features(case)?);
        let Some(row_ptrs) = case.optional::<u64>(&name("row_ptrs"), Some(labels.len() + 1))? else {
            if let Some(shape) =
                case.shape(&name("values")).filter(|&shape| shape != [labels.len(), features])
            {
                let rows = labels.len();
                return Err(Error::other(format!(
                    "`{prefix}values` has the shape {shape:?}, and needs {rows} rows of {features} features"
                )));
            }
            let values = case.tensor(&name("values"), Some(labels.len().saturating_mul(features)))?;
            return Ok(Self { values, sparse: None, features, labels });
        };
        let sparse = (
            row_ptrs.into_iter().map(|start| start as usize).collect(),
            case.tensor(&name("columns"), None)?,
        );
        Ok(Self { values: case.tensor(&name("values"), None)?, sparse: Some(sparse), features, labels })
    }

    pub fn floats(&self, rows: Range<usize>) -> Floats<'_> {
        match &self.sparse {
            Some((row_ptrs, columns)) => {
                Floats::csr(&row_ptrs[rows.start..=rows.end], columns, &self.values, self.features)
            }
            None => Floats::row_major(
                &self.values[rows.start * self.features..rows.end * self.features],
                self.features,
            ),
        }
    }
}

fn features(case: &Case) -> Result<usize> {
    match (case.shape("values"), case.shape("categorical"), case.shape("cut_ptrs")) {
        (Some(&[_, features]), ..) | (_, Some(&[features]), _) => Ok(features),
        (.., Some(&[ptrs])) => Ok(ptrs.saturating_sub(1)),
        _ => {
            Err(Error::other("a CSR table needs `categorical` or `cut_ptrs`, to give its number of features"))
        }
    }
}

pub fn categorical(case: &Case) -> Result<Vec<usize>> {
    let flags = case.optional::<u8>("categorical", Some(features(case)?))?.unwrap_or_default();
    Ok((0..flags.len()).filter(|&feature| flags[feature] != 0).collect())
}

pub fn cuts(case: &Case) -> Result<Cuts> {
    Cuts::new(&case.tensor("cut_ptrs", None)?, &case.tensor("cuts", None)?, &categorical(case)?)
}
