//! The binned features of one rank's rows, on the device.

use std::{ops::Range, sync::Arc};

use super::{
    Bin, BinLayout, Cuts,
    bins::{Geometry, fitting_rows, relative_row_ptrs},
    kernels::{Layout, PageParams, Storage, search_turns},
};
use crate::{
    DeviceBuffer, Error, Gpu, Result,
    error::{check_len, reserve},
    gpu::Span,
};

/// The size of a gradient pair. A page's pairs must fit in one binding too.
pub(crate) const PAIR_BYTES: u64 = 8;

/// Binned features on the device. It may span several bindings and buffers. Clones share them.
///
/// Feature `f` owns the global bins `cut_ptrs[f]..cut_ptrs[f + 1]`.
#[derive(Clone, derive_more::Debug)]
#[debug("BinMatrix of {} rows, {} features", self.rows(), self.features())]
pub struct BinMatrix {
    shared: Arc<Shared>,
    gpu: Gpu,
    cuts: Option<Cuts>,
    unbinned: Unbinned,
}

/// The features that have values for which the cuts have no bin, in ascending order. It is `None` for bins that the
/// host has never seen.
pub(super) type Unbinned = Option<Arc<[usize]>>;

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
    /// In a sparse matrix: any row pointers and then, if the bins are not checked, the first bin of each bin's feature.
    index: Option<DeviceBuffer<u32>>,
}

/// Where a page's bins are.
pub(super) struct Place {
    buffer: wgpu::Buffer,
    bytes: Range<u64>,
    /// In a column-major matrix, the distance between columns.
    column_step: usize,
    /// Whether the host has checked or made the bins.
    is_checked: bool,
    /// In a CSR matrix, where each row starts among the page's bins, and then their number.
    row_ptrs: Vec<u32>,
}

/// One page, and the bindings that a kernel reads it through.
pub(crate) type PageView<'a> = (PageParams, [(&'static str, Span<'a>); 2]);

impl Place {
    /// Rows that fill a buffer of their own.
    pub(super) fn whole<B: Bin>(bins: &DeviceBuffer<B>) -> Self {
        Self { is_checked: true, ..Self::within(bins, 0..bins.span().len) }
    }

    /// Rows in a caller's buffer.
    fn within<B: Bin>(bins: &DeviceBuffer<B>, bytes: Range<u64>) -> Self {
        Self { buffer: bins.raw().clone(), bytes, column_step: 1, is_checked: false, row_ptrs: Vec::new() }
    }
}

impl BinMatrix {
    /// Checks every value and uploads the matrix.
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
            Ok(Place { column_step: count, ..Place::whole(&page) })
        })
    }

    /// Uses bins that are already on the device, without a copy. Their values are checked only as
    /// kernels read them. A column-major matrix must fit in one binding.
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
            Ok(Place { column_step: rows, ..Place::within(bins, bytes) })
        })
    }

    /// Like [`from_buffer`](Self::from_buffer), for rows that go on from one buffer to the next, so that there may be more than
    /// a buffer holds. Each has whole rows, one after another. A few large buffers are faster than many small ones.
    pub fn from_buffers<B: Bin>(
        layout: BinLayout,
        cut_ptrs: &[u32],
        buffers: &[DeviceBuffer<B>],
    ) -> Result<Self> {
        let empty = Geometry::new::<B>(layout, 0, cut_ptrs, 0)?;
        let columns = empty.columns;
        let Some(gpu) = buffers.first().map(DeviceBuffer::gpu).filter(|_| !empty.is_column_major()) else {
            bail!("`from_buffers` needs at least one buffer, and a layout that is not column-major");
        };
        let mut starts = vec![0];
        for (index, bins) in buffers.iter().enumerate() {
            gpu.check_owns("a buffer of bins", bins.gpu())?;
            if !bins.len().is_multiple_of(columns) {
                bail!("buffer {index} has {} bins, which are not whole rows of {columns}", bins.len());
            }
            starts.push(starts[index] + bins.len() / columns.max(1));
        }
        let rows = starts[buffers.len()];
        let geometry = Geometry::new::<B>(layout, rows, cut_ptrs, rows * columns)?;
        let buffer_of = |row: usize| starts[..buffers.len()].partition_point(|&start| start <= row) - 1;
        let fitting = Self::fitting_rows(gpu, &geometry);
        let page_rows = |first: usize| fitting.min(starts[buffer_of(first) + 1] - first);
        Self::paged(gpu, geometry, page_rows, |rows| {
            let buffer = buffer_of(rows.start);
            let at = |row: usize| ((row - starts[buffer]) * columns * size_of::<B>()) as u64;
            Ok(Place::within(&buffers[buffer], at(rows.start)..at(rows.end)))
        })
    }

    /// Checks every value and uploads a CSR matrix, in which rows may have any lengths. Row `r` is
    /// `bins[row_ptrs[r]..row_ptrs[r + 1]]`: the ascending global bins of its present features.
    pub fn upload_csr<B: Bin>(gpu: &Gpu, row_ptrs: &[usize], cut_ptrs: &[u32], bins: &[B]) -> Result<Self> {
        let geometry = Geometry::csr::<B>(row_ptrs, cut_ptrs, bins.len())?;
        (row_ptrs.windows(2).enumerate())
            .try_for_each(|(row, bounds)| geometry.check_sparse_row(row, &bins[bounds[0]..bounds[1]]))?;
        Self::csr(gpu, geometry, row_ptrs, |rows| {
            Ok(Place::whole(&gpu.upload(&bins[row_ptrs[rows.start]..row_ptrs[rows.end]])?))
        })
    }

    /// Like [`upload_csr`](Self::upload_csr), for bins that are already on the device. They are not
    /// copied, and are checked only as kernels read them.
    pub fn from_csr_buffer<B: Bin>(
        row_ptrs: &[usize],
        cut_ptrs: &[u32],
        bins: &DeviceBuffer<B>,
    ) -> Result<Self> {
        Self::csr(bins.gpu(), Geometry::csr::<B>(row_ptrs, cut_ptrs, bins.len())?, row_ptrs, |rows| {
            let at = |row: usize| (row_ptrs[row] * size_of::<B>()) as u64;
            Ok(Place::within(bins, at(rows.start)..at(rows.end)))
        })
    }

    /// Says what the bins stand for. The search then treats categorical features as such, and trees get
    /// thresholds from `cuts`. Without cuts, a feature's own bin `b` stands for the value `b`.
    pub fn with_cuts(self, cuts: &Cuts) -> Result<Self> {
        check_len("the cuts' cut_ptrs", cuts.cut_ptrs().len(), self.cut_ptrs().len())?;
        match (0..self.features()).find(|&f| cuts.feature(f).len() != self.geometry().bins_of(f) as usize) {
            None => Ok(Self { cuts: Some(cuts.clone()), ..self }),
            Some(feature) => Err(Error::invalid(format!(
                "feature {feature} has {} cuts, and {} bins in the matrix",
                cuts.feature(feature).len(),
                self.geometry().bins_of(feature)
            ))),
        }
    }

    /// A matrix whose rows all have one length. `place` takes a page's first row and its number of rows.
    pub(super) fn new(
        gpu: &Gpu,
        geometry: Geometry,
        mut place: impl FnMut(usize, usize) -> Result<Place>,
    ) -> Result<Self> {
        let page_rows = Self::fitting_rows(gpu, &geometry);
        Self::paged(gpu, geometry, |_| page_rows, |rows| place(rows.start, rows.len()))
    }

    /// The most rows of one length in a page.
    fn fitting_rows(gpu: &Gpu, geometry: &Geometry) -> usize {
        (gpu.max_binding_bytes() / geometry.row_bytes().max(PAIR_BYTES)) as usize
    }

    pub(super) fn csr(
        gpu: &Gpu,
        geometry: Geometry,
        row_ptrs: &[usize],
        mut place: impl FnMut(Range<usize>) -> Result<Place>,
    ) -> Result<Self> {
        let (most_rows, most_entries) =
            (gpu.max_binding_bytes() / PAIR_BYTES, gpu.max_binding_bytes() as usize / geometry.bin_bytes);
        let page_rows = |first: usize| fitting_rows(&row_ptrs[first..], most_entries).min(most_rows as usize);
        Self::paged(gpu, geometry, page_rows, |rows| {
            Ok(Place { row_ptrs: relative_row_ptrs(&row_ptrs[rows.start..=rows.end]), ..place(rows)? })
        })
    }

    /// `page_rows` is the most rows in a page that starts at a given row.
    fn paged(
        gpu: &Gpu,
        geometry: Geometry,
        page_rows: impl Fn(usize) -> usize,
        mut place: impl FnMut(Range<usize>) -> Result<Place>,
    ) -> Result<Self> {
        gpu.check_binding("the size of one row in bytes", geometry.row_bytes().max(PAIR_BYTES))?;
        gpu.check_binding("the size of cut_ptrs in bytes", size_of_val(&geometry.cut_ptrs[..]) as u64)?;
        let (mut pages, mut first_row) = (Vec::new(), 0);
        // Even with no rows there is a page, whose dispatch reports any row id that it is given.
        while pages.is_empty() || first_row < geometry.rows {
            let rows = page_rows(first_row).min(geometry.rows - first_row);
            let mut place = place(first_row..first_row + rows)?;
            let mut index = std::mem::take(&mut place.row_ptrs);
            // Only histograms use this, and with more bins there can be none.
            if geometry.is_sparse()
                && !place.is_checked
                && 16 * u64::from(geometry.bins()) < gpu.max_binding_bytes()
            {
                index.extend(
                    geometry.cut_ptrs.windows(2).flat_map(|ends| (ends[0]..ends[1]).map(|_| ends[0])),
                );
            }
            index.resize(index.len().max(1), 0);
            let index = geometry.is_sparse().then(|| gpu.upload(&index)).transpose()?;
            pages.push(Page { first_row, rows, place, index });
            first_row += rows;
        }
        let unbinned = pages[0].place.is_checked.then(Arc::default);
        let shared = Arc::new(Shared { cut_ptrs: gpu.upload(&geometry.cut_ptrs)?, geometry, pages });
        Ok(Self { shared, gpu: gpu.clone(), cuts: None, unbinned })
    }

    /// The same matrix, whose kernels report their faults to `gpu`.
    pub(crate) fn reporting_to(&self, gpu: &Gpu) -> Self {
        Self { gpu: gpu.clone(), ..self.clone() }
    }

    pub(super) fn with_unbinned(self, features: Vec<usize>) -> Self {
        Self { unbinned: Some(features.into()), ..self }
    }

    pub(super) fn unbinned(&self) -> &Unbinned {
        &self.unbinned
    }

    pub(super) fn may_have_unbinned(&self, feature: usize) -> bool {
        self.cuts().is_some_and(|cuts| cuts.leaves_values_out(feature))
            && self.unbinned.as_ref().is_none_or(|features| features.binary_search(&feature).is_ok())
    }

    /// The cuts that it was binned with, or was given.
    pub fn cuts(&self) -> Option<&Cuts> {
        self.cuts.as_ref()
    }

    pub(crate) fn is_categorical(&self, feature: usize) -> bool {
        self.cuts().is_some_and(|cuts| cuts.is_categorical(feature))
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.shared.geometry.rows
    }

    /// The number of features.
    pub fn features(&self) -> usize {
        self.shared.geometry.features()
    }

    /// Each feature's first global bin, and then the number of bins.
    pub fn cut_ptrs(&self) -> &[u32] {
        &self.shared.geometry.cut_ptrs
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(super) fn geometry(&self) -> &Geometry {
        &self.shared.geometry
    }

    /// The turns of a loop that finds a feature in a sparse row, or 0.
    pub(crate) fn search_turns(&self) -> u32 {
        if self.geometry().is_sparse() { search_turns(self.geometry().columns) } else { 0 }
    }

    pub(crate) fn cut_ptrs_window(&self) -> Span<'_> {
        self.shared.cut_ptrs.span()
    }

    pub(crate) fn storage(&self) -> Storage {
        let geometry = self.geometry();
        let layout = match (geometry.is_sparse(), geometry.entries) {
            (false, _) => Layout::Dense,
            (true, None) => Layout::Sparse,
            (true, Some(_)) => Layout::Csr,
        };
        let bits = 8 * geometry.bin_bytes;
        let is_packed = !geometry.is_column_major() && bits < 32;
        Storage {
            layout,
            packed: is_packed.then_some(bits as u32),
            is_plain: layout == Layout::Dense
                && bits == 8
                && !geometry.is_global()
                && self.shared.pages.len() == 1,
            has_whole_words: is_packed
                && layout == Layout::Dense
                && (geometry.columns * bits).is_multiple_of(32),
        }
    }

    /// Whether it suits the lean histograms of `shaders/shared/column_quads.wgsl`.
    pub(super) fn may_be_lean(&self) -> bool {
        let Storage { layout, packed, .. } = self.storage();
        layout == Layout::Dense
            && packed.is_some()
            && !self.geometry().is_global()
            && self.shared.pages[0].place.is_checked
    }

    pub(crate) fn most_page_rows(&self) -> u64 {
        self.shared.pages.iter().map(|page| page.rows as u64).max().unwrap_or(0)
    }

    pub(crate) fn pages(&self) -> impl Iterator<Item = PageView<'_>> {
        let geometry = self.geometry();
        let &Geometry { rows, columns, bin_bytes, .. } = geometry;
        self.shared.pages.iter().map(move |page| {
            let Place { buffer, bytes, column_step, .. } = &page.place;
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
                has_missing: geometry.missing().is_some().into(),
                is_global: geometry.is_global().into(),
                word_shift: (4 / bin_bytes).ilog2(),
                bin_mask: u32::MAX >> (32 - 8 * bin_bytes),
            };
            let row_ptrs = page.index.as_ref().map_or(window.part(0, 0), DeviceBuffer::span);
            (params, [("bins", window), ("row_ptrs", row_ptrs)])
        })
    }
}
