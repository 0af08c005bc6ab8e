//! The row ids that nodes own ranges of.

use wgpu::BufferUsages;

use super::{
    NodeRange,
    kernels::{self, ResetParams},
};
use crate::{
    DeviceBuffer, Error, Gpu, Result,
    error::reserve,
    gpu::{Grid, Span},
};

const SIZE: &str = "the size of a row set in bytes";

/// One buffer of `u32` row ids, in which each node owns a [`NodeRange`].
///
/// It must fit in one binding: 33 million rows under wgpu's default limits.
#[derive(Debug)]
pub struct RowSet {
    ids: DeviceBuffer<u32>,
    /// The greatest id, if the host has seen them.
    greatest: Option<u32>,
}

impl RowSet {
    /// All of `rows` rows, in order.
    pub fn new(gpu: &Gpu, rows: usize) -> Result<Self> {
        gpu.check_binding(SIZE, (rows as u64).saturating_mul(4))?;
        let mut this = Self { ids: gpu.zeros(rows)?, greatest: (rows as u32).checked_sub(1) };
        gpu.run(|encoder| this.record_reset(encoder))?;
        Ok(this)
    }

    /// A subsample, in the given order.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if an id is there twice; [`Error::LimitExceeded`] past one binding.
    pub fn from_ids(gpu: &Gpu, ids: &[u32]) -> Result<Self> {
        gpu.check_binding(SIZE, size_of_val(ids) as u64)?;
        let mut sorted = Vec::new();
        reserve(&mut sorted, ids.len())?;
        sorted.extend_from_slice(ids);
        sorted.sort_unstable();
        if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            bail!("row {} is in the row set twice; to weight a row, scale its gradient pair", pair[0]);
        }
        Ok(Self { ids: gpu.upload(ids)?, greatest: sorted.last().copied() })
    }

    /// Ids that are already on the device, or that your shaders will write; each at most once. They
    /// are checked against the matrix only as kernels read them.
    ///
    /// # Errors
    /// [`Error::MissingUsage`] without `COPY_SRC`; [`Error::LimitExceeded`] past one binding.
    pub fn from_buffer(ids: DeviceBuffer<u32>) -> Result<Self> {
        ids.gpu().check_binding(SIZE, ids.span().require("the row set", BufferUsages::COPY_SRC)?.len)?;
        Ok(Self { ids, greatest: None })
    }

    /// The ids, to read back or to bind.
    pub fn ids(&self) -> &DeviceBuffer<u32> {
        &self.ids
    }

    /// The range of all the ids.
    pub fn root(&self) -> NodeRange {
        (0..self.ids.len() as u32).into()
    }

    /// Records setting the ids to 0, 1, 2 and so on. A new tree needs no reset, since partitioning
    /// only reorders the ids, but rows that are in order are read faster.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a [subsample](Self::from_ids), which would become other rows; and see the
    /// [module](super).
    pub fn record_reset(&mut self, encoder: &mut wgpu::CommandEncoder) -> Result<()> {
        let (gpu, len) = (self.ids.gpu(), self.ids.len());
        if let Some(row) = self.greatest.filter(|&row| row as usize >= len) {
            bail!(
                "a reset would turn this subsample, which has row {row}, into the first {len} rows; a new tree needs no reset"
            );
        }
        let (kernel, params) = (kernels::reset_rows(gpu.tuning()), ResetParams { rows: len as u32 });
        let grid = Grid::covering(len as u64, kernels::stream_block(gpu.tuning()), 1u32);
        gpu.record(encoder, |commands| commands.dispatch(&kernel, params, &[("rows", self.ids.span())], grid))
    }

    /// The binding, once the ids are known to be usable on `gpu` and, as far as the host can tell,
    /// below `rows`.
    pub(crate) fn window(&self, gpu: &Gpu, rows: usize) -> Result<Span<'_>> {
        gpu.check_owns("the row set", self.ids.gpu())?;
        match self.greatest {
            Some(row) if row as usize >= rows => Err(Error::RowOutOfRange { row: row as usize, rows }),
            _ => Ok(self.ids.span()),
        }
    }
}
