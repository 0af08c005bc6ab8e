//! Reading a case: see `cases/README.md`.

use std::{collections::HashMap, ops::Range, path::Path, str::FromStr};

use ringfold::{
    Communicator, Error, Result,
    bytemuck::{self, Pod},
    tree::BinLayout,
};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};

pub struct Case {
    tensors: HashMap<String, (Dtype, Vec<usize>, Vec<u8>)>,
    metadata: HashMap<String, String>,
    pub rows: usize,
}

/// The types that cases hold.
pub trait Stored: Pod {
    const DTYPE: Dtype;
}

macro_rules! stored {
    ($($type:ty: $dtype:ident),*) => { $(impl Stored for $type { const DTYPE: Dtype = Dtype::$dtype; })* };
}

stored!(u8: U8, u16: U16, u32: U32, i32: I32, u64: U64, f32: F32);

impl Case {
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |error: &dyn std::fmt::Display| {
            Error::other(format!("cannot read the case {}: {error}", path.display()))
        };
        let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
        let (_, header) = SafeTensors::read_metadata(&bytes).map_err(|error| failed(&error))?;
        let file = SafeTensors::deserialize(&bytes).map_err(|error| failed(&error))?;
        let tensors: HashMap<_, _> = file
            .iter()
            .map(|(name, view)| {
                (name.to_owned(), (view.dtype(), view.shape().to_vec(), view.data().to_vec()))
            })
            .collect();
        let rows = tensors.get("bins").or(tensors.get("label")).and_then(|tensor| tensor.1.first().copied());
        let rows = rows.ok_or_else(|| failed(&"it needs a tensor `bins` or `label`"))?;
        Ok(Self { tensors, metadata: header.metadata().clone().unwrap_or_default(), rows })
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        self.tensors.get(name).map(|tensor| &tensor.1[..])
    }

    /// A tensor that the case may lack, of `len` values if that is given.
    pub fn optional<T: Stored>(&self, name: &str, len: Option<usize>) -> Result<Option<Vec<T>>> {
        let Some((dtype, _, bytes)) = self.tensors.get(name) else { return Ok(None) };
        if *dtype != T::DTYPE {
            return Err(Error::other(format!("the case's `{name}` is {dtype}, and must be {}", T::DTYPE)));
        }
        match (bytemuck::pod_collect_to_vec::<u8, T>(bytes), len) {
            (values, Some(len)) if values.len() != len => {
                Err(Error::other(format!("the case's `{name}` has {} values, and needs {len}", values.len())))
            }
            (values, _) => Ok(Some(values)),
        }
    }

    pub fn tensor<T: Stored>(&self, name: &str, len: Option<usize>) -> Result<Vec<T>> {
        self.optional(name, len)?.ok_or_else(|| Error::other(format!("the case has no tensor `{name}`")))
    }

    pub fn setting<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            text.trim().parse().map_err(|_| {
                Error::other(format!(
                    "the case's `{name}` is {text:?}, which is no {}",
                    std::any::type_name::<T>()
                ))
            })
        };
        self.metadata.get(name).map(parse).transpose()
    }

    pub fn layout(&self) -> Result<BinLayout> {
        let Some(&[_, stride]) = self.shape("bins") else {
            return Err(Error::other("the case needs a tensor `bins` of two dimensions"));
        };
        match self.setting::<String>("layout")?.unwrap_or_default().to_lowercase().as_str() {
            "dense" => Ok(BinLayout::Dense { missing: self.setting("missing")? }),
            "sparse" => Ok(BinLayout::Sparse { stride }),
            other => {
                Err(Error::other(format!("the case's `layout` is {other:?}, and must be dense or sparse")))
            }
        }
    }

    /// The size of a bin in bytes.
    pub fn bin_bytes(&self) -> usize {
        self.tensors.get("bins").map_or(4, |bins| bins.0.bitsize() / 8)
    }

    pub fn bins(&self) -> Result<Vec<u32>> {
        match self.bin_bytes() {
            1 => Ok(self.tensor::<u8>("bins", None)?.into_iter().map(u32::from).collect()),
            2 => Ok(self.tensor::<u16>("bins", None)?.into_iter().map(u32::from).collect()),
            _ => self.tensor("bins", None),
        }
    }
}

/// This rank's part of `rows` rows.
pub fn shard(rows: usize, comm: &Communicator) -> Range<usize> {
    rows * comm.rank() / comm.size()..rows * (comm.rank() + 1) / comm.size()
}

/// One tensor of a result file.
pub fn output<'a, T: Stored>(
    name: &'a str,
    shape: &[usize],
    values: &'a [T],
) -> Result<(&'a str, TensorView<'a>)> {
    Ok((name, TensorView::new(T::DTYPE, shape.to_vec(), bytemuck::cast_slice(values)).map_err(Error::other)?))
}

pub fn write(path: &Path, tensors: Vec<(&str, TensorView<'_>)>) -> Result<()> {
    let bytes = safetensors::serialize(tensors, None).map_err(Error::other)?;
    std::fs::write(path, bytes)
        .map_err(|error| Error::other(format!("cannot write {}: {error}", path.display())))
}
