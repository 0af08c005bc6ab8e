//! From floats to bins, on the device.

use super::{
    Bin, Cuts, DeviceFloats,
    cuts::bound_key,
    floats::{Order, Shape, check_features},
    kernels::{self, BinParams},
};
use crate::{
    DeviceBuffer, Gpu, Result, ViewMut,
    error::{check_len, check_limit},
    gpu::Grid,
    last_error,
};

/// As in `shaders/bin.wgsl`.
const CATEGORICAL: u32 = 1 << 31;

pub(super) fn greatest<B: Bin>() -> u32 {
    u32::MAX >> (32 - 8 * size_of::<B>())
}

/// Bins floats that are on the device, in your encoder. For floats on the host, use
/// [`BinMatrix::from_floats`](super::BinMatrix::from_floats).
///
/// A value that is no category of a categorical feature counts as missing. If it is negative, fractional
/// or too large, it is also reported at the next wait, as [`BadCategory`](crate::Error::BadCategory).
///
/// ```
/// use ringfold::{Gpu, tree::{BinLayout, BinMatrix, Binner, Cuts, DeviceFloats}};
///
/// let gpu = Gpu::open()?;
/// let cuts = Cuts::new(&[0, 3], &[0.5, 2.0, f32::INFINITY], &[])?;
/// let (values, mut bins) = (gpu.upload(&[0.1, 2.0, f32::NAN])?, gpu.zeros::<u8>(3)?);
/// let binner = Binner::new(&gpu, &cuts)?;
/// gpu.submit(|encoder| binner.record(encoder, DeviceFloats::row_major(&values, 1), &mut bins))?;
/// assert_eq!(bins.to_vec()?, [0, 2, 255]);
///
/// let layout = BinLayout::Dense { missing: Some(255) };
/// let matrix = BinMatrix::from_buffer(layout, 3, cuts.cut_ptrs(), &bins)?.with_cuts(&cuts)?;
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Debug)]
pub struct Binner {
    /// Each feature's first bin, and its number of bins with `CATEGORICAL`.
    features: DeviceBuffer<[u32; 2]>,
    keys: DeviceBuffer<u32>,
    widest: usize,
}

impl Binner {
    /// A binner for `cuts`.
    pub fn new(gpu: &Gpu, cuts: &Cuts) -> Result<Self> {
        let bytes = (4 * cuts.values().len()).max(8 * cuts.features());
        gpu.check_binding("the size of the cuts in bytes", bytes as u64)?;
        let describe = |feature| {
            let kind = if cuts.is_categorical(feature) { CATEGORICAL } else { 0 };
            [cuts.cut_ptrs()[feature], cuts.feature(feature).len() as u32 | kind]
        };
        Ok(Self {
            features: gpu.upload(&(0..cuts.features()).map(describe).collect::<Vec<_>>())?,
            keys: gpu.upload(&cuts.values().iter().map(|&cut| bound_key(cut)).collect::<Vec<_>>())?,
            widest: cuts.widest(),
        })
    }

    /// Records writing the bins of `floats` in the layout [`Dense`](super::BinLayout::Dense), whatever their own
    /// layout is. A missing value becomes the greatest value of `B`. If a feature needs that value for a bin, as with 256 bins
    /// in `u8`, then any missing value is an error at the next wait.
    ///
    /// For rows that come in batches, pass a view of `bins` for each, or a buffer for each and then call
    /// [`BinMatrix::from_buffers`](super::BinMatrix::from_buffers).
    pub fn record<'a, B: Bin>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        floats: DeviceFloats<'_>,
        bins: impl Into<ViewMut<'a, B>>,
    ) -> Result<()> {
        check_limit(
            "the number of one feature's bins in this type",
            self.widest as u64,
            u64::from(greatest::<B>()) + 1,
        )
        .and_then(|()| self.record_any(encoder, floats, bins.into(), false))
        .inspect_err(last_error::note)
    }

    /// Records writing a global bin for each entry of CSR `floats`, for [`BinMatrix::from_csr_buffer`](super::BinMatrix::from_csr_buffer).
    /// An entry that is missing becomes 2³¹ plus its feature's first bin, which a CSR matrix of `u32` passes over.
    pub fn record_csr<'a>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        floats: DeviceFloats<'_>,
        bins: impl Into<ViewMut<'a, u32>>,
    ) -> Result<()> {
        if !matches!(floats.shape.order, Order::Csr { .. }) {
            bail!("`record_csr` needs CSR floats; for dense ones, call `record`");
        }
        self.record_any(encoder, floats, bins.into(), true).inspect_err(last_error::note)
    }

    pub(super) fn record_any<B: Bin>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        floats: DeviceFloats<'_>,
        bins: ViewMut<'_, B>,
        entries: bool,
    ) -> Result<()> {
        let (gpu, Shape { rows, features, .. }) = (self.keys.gpu(), floats.shape);
        check_features(floats.shape.features, self.features.len(), "the cuts have")?;
        gpu.record(encoder, |commands| {
            let floats = floats.bind(commands)?;
            let len = if entries { floats.params.entries as usize } else { rows * features };
            check_len("the buffer of bins", bins.len(), len)?;
            let bins = bins.storage(gpu, "the buffer of bins")?;
            gpu.check_binding("the size of one batch of bins in bytes", bins.len)?;
            let (bins, bins_at) = gpu.window(bins, size_of::<B>() as u64);
            let own = [
                ("fault", gpu.fault_record()),
                ("features", self.features.span()),
                ("keys", self.keys.span()),
                ("bins", bins),
            ];
            let first_step = (self.widest + 1).next_power_of_two() as u32 / 2;
            let is_full = (self.widest as u64 > greatest::<B>().into()).into();
            let params = BinParams { floats: floats.params, bins_at, len: len as u32, first_step, is_full };
            let kernel = kernels::bin(gpu.tuning(), 8 * size_of::<B>() as u32, floats.is_csr(), entries);
            let quads = if len == 0 { 0 } else { (len as u64 + u64::from(bins_at % 4)).div_ceil(4) };
            let quad_cost = 4 * (1 + kernels::search_turns(self.widest) + floats.search_turns);
            let grid = Grid::covering(quads, kernels::stream_block(gpu.tuning()), quad_cost);
            commands.dispatch(&kernel, params, &[&own[..], &floats.bindings()].concat(), grid)
        })
    }
}
