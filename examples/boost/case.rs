//! Reading a case: see `cases/README.md`.

use std::{collections::HashMap, ops::Range, path::Path, str::FromStr};

use ringfold::{
    Communicator, Error, Gpu, Result,
    bytemuck::{self, Pod},
    tree::{Bin, BinLayout, BinMatrix},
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

    /// The rows that this rank holds.
    pub fn shard(&self, comm: &Communicator) -> Range<usize> {
        shard(self.rows, comm)
    }

    pub fn upload(&self, gpu: &Gpu, rows: Range<usize>) -> Result<BinMatrix> {
        match self.tensors.get("bins").map(|bins| bins.0) {
            Some(Dtype::U8) => self.upload_as::<u8>(gpu, rows),
            Some(Dtype::U16) => self.upload_as::<u16>(gpu, rows),
            _ => self.upload_as::<u32>(gpu, rows),
        }
    }

    fn upload_as<B: Bin + Stored>(&self, gpu: &Gpu, rows: Range<usize>) -> Result<BinMatrix> {
        let Some(&[_, stride]) = self.shape("bins") else {
            return Err(Error::other("the case needs a tensor `bins` of two dimensions"));
        };
        let layout = match self.setting::<String>("layout")?.unwrap_or_default().to_lowercase().as_str() {
            "dense" => BinLayout::Dense { missing: self.setting("missing")? },
            "sparse" => BinLayout::Sparse { stride },
            other => {
                return Err(Error::other(format!(
                    "the case's `layout` is {other:?}, and must be dense or sparse"
                )));
            }
        };
        let bins = self.tensor::<B>("bins", None)?;
        BinMatrix::upload(
            gpu,
            layout,
            rows.len(),
            &self.tensor("cut_ptrs", None)?,
            &bins[rows.start * stride..rows.end * stride],
        )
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
