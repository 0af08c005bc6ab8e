//! The binned features of one rank's rows, on the device.

use std::{fmt, ops::Range, sync::Arc};

use super::{
    Bin, BinLayout,
    bins::Geometry,
    kernels::{Packing, PageParams, Storage},
};
use crate::{DeviceBuffer, Gpu, Result, error::reserve, gpu::Span};

/// The size of a gradient pair. A page's pairs must fit in one binding too.
pub(super) const PAIR_BYTES: u64 = 8;

/// Binned features on the device. It may span several bindings and buffers. Clones share them.
///
/// Feature `f` owns the global bins `cut_ptrs[f]..cut_ptrs[f + 1]`. See
/// [`Partitioner`](super::Partitioner) for an example.
#[derive(Clone)]
pub struct BinMatrix(Arc<Shared>);

struct Shared {
    geometry: Geometry,
    cut_ptrs: DeviceBuffer<u32>,
    pages: Vec<Page>,
}

/// The rows that one dispatch reads.
struct Page {
    first_row: usize,
    rows: usize,
    place: Place,
}

/// Where a page's bins are.
struct Place {
    buffer: wgpu::Buffer,
    bytes: Range<u64>,
    /// In a column-major matrix, the distance between columns.
    column_step: usize,
}

impl BinMatrix {
    /// Checks every value and uploads the matrix.
    ///
    /// # Errors
    /// [`CutsDecrease`](crate::Error::CutsDecrease), [`BinOutOfRange`](crate::Error::BinOutOfRange),
    /// [`UnsortedRow`](crate::Error::UnsortedRow), [`LengthMismatch`](crate::Error::LengthMismatch)
    /// or [`LimitExceeded`](crate::Error::LimitExceeded).
    pub fn upload<B: Bin>(
        gpu: &Gpu,
        layout: BinLayout,
        rows: usize,
        cut_ptrs: &[u32],
        bins: &[B],
    ) -> Result<Self> {
        let geometry = Geometry::new::<B>(layout, rows, cut_ptrs, bins.len())?;
        geometry.check_values(bins)?;
        let (columns, column_major) = (geometry.columns, geometry.is_column_major());
        Self::new(gpu, geometry, |first_row, count| {
            let page = if column_major && count < rows {
                let mut page = Vec::new();
                reserve(&mut page, count * columns)?;
                bins.chunks_exact(rows)
                    .for_each(|column| page.extend_from_slice(&column[first_row..][..count]));
                gpu.upload(&page)?
            } else {
                gpu.upload(&bins[first_row * columns..][..count * columns])?
            };
            Ok(Place { bytes: 0..page.span().len, buffer: page.into_raw(), column_step: count })
        })
    }

    /// Uses bins that are already on the device, without a copy. Their values are checked only as
    /// kernels read them. A column-major matrix must fit in one binding.
    ///
    /// # Errors
    /// [`CutsDecrease`](crate::Error::CutsDecrease),
    /// [`LengthMismatch`](crate::Error::LengthMismatch) or
    /// [`LimitExceeded`](crate::Error::LimitExceeded).
    pub fn from_buffer<B: Bin>(
        layout: BinLayout,
        rows: usize,
        cut_ptrs: &[u32],
        bins: &DeviceBuffer<B>,
    ) -> Result<Self> {
        let geometry = Geometry::new::<B>(layout, rows, cut_ptrs, bins.len())?;
        let (columns, column_major, bytes) = (geometry.columns, geometry.is_column_major(), bins.span().len);
        if column_major {
            bins.gpu().check_binding("the size of a column-major buffer in bytes", bytes)?;
        }
        Self::new(bins.gpu(), geometry, |first_row, count| {
            let at = |index: usize| bytes.min((index * size_of::<B>()) as u64);
            let bytes = if column_major {
                at(first_row)..bytes
            } else {
                at(first_row * columns)..at((first_row + count) * columns)
            };
            Ok(Place { buffer: bins.raw().clone(), bytes, column_step: rows })
        })
    }

    fn new(gpu: &Gpu, geometry: Geometry, place: impl Fn(usize, usize) -> Result<Place>) -> Result<Self> {
        let row_bytes = (geometry.columns as u64).saturating_mul(geometry.bin_bytes as u64).max(PAIR_BYTES);
        gpu.check_binding("the size of one row in bytes", row_bytes)?;
        gpu.check_binding("the size of cut_ptrs in bytes", size_of_val(&geometry.cut_ptrs[..]) as u64)?;
        let page_rows = (gpu.max_binding_bytes() / row_bytes) as usize;
        let page = |first_row| {
            let rows = page_rows.min(geometry.rows - first_row);
            place(first_row, rows).map(|place| Page { first_row, rows, place })
        };
        // Even with no rows there is a page, whose dispatch reports any row id that it is given.
        let pages = (0..geometry.rows.max(1)).step_by(page_rows).map(page).collect::<Result<_>>()?;
        Ok(Self(Arc::new(Shared { cut_ptrs: gpu.upload(&geometry.cut_ptrs)?, geometry, pages })))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.0.geometry.rows
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.0.geometry.features()
    }

    /// Each feature's first global bin, and then the number of bins.
    pub fn cut_ptrs(&self) -> &[u32] {
        &self.0.geometry.cut_ptrs
    }

    pub(super) fn gpu(&self) -> &Gpu {
        self.0.cut_ptrs.gpu()
    }

    pub(super) fn geometry(&self) -> &Geometry {
        &self.0.geometry
    }

    pub(super) fn cut_ptrs_window(&self) -> Span<'_> {
        self.0.cut_ptrs.span()
    }

    pub(super) fn storage(&self) -> Storage {
        let geometry = self.geometry();
        Storage {
            bits: 8 * geometry.bin_bytes as u32,
            sparse: geometry.is_sparse(),
            has_missing: geometry.missing().is_some(),
            packing: match geometry.columns * geometry.bin_bytes % 4 {
                _ if geometry.is_column_major() || geometry.bin_bytes == 4 => Packing::Apart,
                0 => Packing::WholeWords,
                _ => Packing::Packed,
            },
            paged: self.0.pages.len() > 1,
        }
    }

    /// Each page, and the binding of its bins.
    pub(super) fn pages(&self) -> impl Iterator<Item = (PageParams, Span<'_>)> {
        let geometry = self.geometry();
        let &Geometry { rows, columns, bin_bytes, .. } = geometry;
        self.0.pages.iter().map(move |page| {
            let Place { buffer, bytes, column_step } = &page.place;
            let span = Span::whole(buffer).part(bytes.start, bytes.end - bytes.start);
            let (window, skip) = self.gpu().window(span, bin_bytes as u64);
            let (row_step, column_step) =
                if geometry.is_column_major() { (1, *column_step) } else { (columns, 1) };
            let params = PageParams {
                first_row: page.first_row as u32,
                rows: page.rows as u32,
                matrix_rows: rows as u32,
                skip,
                row_step: row_step as u32,
                column_step: column_step as u32,
                columns: columns as u32,
                missing: geometry.missing().unwrap_or(0),
            };
            (params, window)
        })
    }
}

impl fmt::Debug for BinMatrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "BinMatrix of {} rows, {} features, {:?}",
            self.rows(),
            self.features(),
            self.geometry().layout
        )
    }
}
