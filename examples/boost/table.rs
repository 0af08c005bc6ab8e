//! A table's floats and cuts: see `cases/README.md`.

use std::ops::Range;

use ringfold::{
    Error, Result,
    boost::{Dataset, Rows},
    tree::{BinLayout, Cuts},
};

use crate::case::Case;

/// The training rows, or the validation rows.
pub struct Table {
    values: Vec<f32>,
    /// In a CSR table, the row pointers and the columns.
    sparse: Option<(Vec<usize>, Vec<u32>)>,
    features: usize,
    categorical: Vec<usize>,
    pub labels: Vec<f32>,
}

impl Table {
    /// `prefix` starts the tensors' names. A case of bins is read as a table whose values are those bins.
    pub fn read(case: &Case, prefix: &str) -> Result<Self> {
        let name = |tensor| format!("{prefix}{tensor}");
        let labels = case.tensor::<f32>(&name("label"), None)?;
        let features = features(case)?;
        let mut sparse = None;
        let values = if case.shape("bins").is_some() {
            values_of_bins(case)?
        } else if let Some(row_ptrs) = case.optional::<u64>(&name("row_ptrs"), Some(labels.len() + 1))? {
            let row_ptrs = row_ptrs.into_iter().map(|start| start as usize).collect();
            sparse = Some((row_ptrs, case.tensor(&name("columns"), None)?));
            case.tensor(&name("values"), None)?
        } else {
            case.tensor(&name("values"), None)?
        };
        let shape = case.shape(&name("values")).map_or(vec![case.rows, features], <[usize]>::to_vec);
        if sparse.is_none() && shape != [labels.len(), features] {
            return Err(Error::other(format!(
                "`{prefix}values` has the shape {shape:?}, and needs {} rows of {features} features",
                labels.len()
            )));
        }
        Ok(Self { values, sparse, features, categorical: categorical(case)?, labels })
    }

    pub fn rows(&self, own: Range<usize>) -> Rows<'_> {
        match &self.sparse {
            Some((row_ptrs, columns)) => {
                Rows::csr(&row_ptrs[own.start..=own.end], columns, &self.values, self.features)
            }
            None => Rows::row_major(
                &self.values[own.start * self.features..own.end * self.features],
                self.features,
            ),
        }
    }

    pub fn dataset(&self, own: Range<usize>) -> Dataset<'_> {
        Dataset::new(self.rows(own.clone()), &self.labels[own]).categorical(&self.categorical)
    }
}

/// Row after row, each feature's own bin, or NaN.
fn values_of_bins(case: &Case) -> Result<Vec<f32>> {
    let cut_ptrs = case.tensor::<u32>("cut_ptrs", None)?;
    let features = cut_ptrs.len().saturating_sub(1);
    let (layout, bins) = (case.layout()?, case.bins()?);
    let BinLayout::Sparse { stride } = layout else {
        let value = |bin: u32| {
            if layout == (BinLayout::Dense { missing: Some(bin) }) { f32::NAN } else { bin as f32 }
        };
        return match bins.len() == case.rows * features {
            true => Ok(bins.into_iter().map(value).collect()),
            false => {
                Err(Error::other(format!("the case's `bins` need a column for each of {features} features")))
            }
        };
    };
    let mut values = vec![f32::NAN; case.rows * features];
    for (entry, &bin) in bins.iter().enumerate() {
        let feature = cut_ptrs.partition_point(|&first| first <= bin).wrapping_sub(1);
        if feature < features {
            values[entry / stride * features + feature] = (bin - cut_ptrs[feature]) as f32;
        }
    }
    Ok(values)
}

fn features(case: &Case) -> Result<usize> {
    match (case.shape("values"), case.shape("cut_ptrs"), case.shape("categorical")) {
        (Some(&[_, features]), ..) => Ok(features),
        (_, Some(&[ptrs]), _) => Ok(ptrs.saturating_sub(1)),
        (.., Some(&[features])) => Ok(features),
        _ => {
            Err(Error::other("a CSR table needs `categorical` or `cut_ptrs`, to give its number of features"))
        }
    }
}

pub fn categorical(case: &Case) -> Result<Vec<usize>> {
    // In a case of bins, that tensor is about XGBoost's nodes.
    if case.shape("bins").is_some() {
        return Ok(Vec::new());
    }
    let flags = case.optional::<u8>("categorical", Some(features(case)?))?.unwrap_or_default();
    Ok((0..flags.len()).filter(|&feature| flags[feature] != 0).collect())
}

pub fn cuts(case: &Case) -> Result<Cuts> {
    let cut_ptrs = case.tensor::<u32>("cut_ptrs", None)?;
    let bounds = |ends: &[u32]| (1..=ends[1].saturating_sub(ends[0])).map(|bound| bound as f32);
    let cuts = match case.shape("bins") {
        Some(_) => cut_ptrs.windows(2).flat_map(bounds).collect(),
        None => case.tensor("cuts", None)?,
    };
    Cuts::new(&cut_ptrs, &cuts, &categorical(case)?)
}
