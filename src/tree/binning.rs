//! From rows on the host to a matrix on the device.

use std::{collections::BTreeSet, ops::Range};

use super::{
    Batches, Bin, BinLayout, BinMatrix, Binner, Cuts, Floats,
    batches::Surveyed,
    binner::greatest,
    bins::Geometry,
    floats::{Order, check_features},
    matrix::Place,
};
use crate::{DeviceBuffer, Gpu, Result, last_error};

impl BinMatrix {
    /// Bins `floats` on the device, 8 MiB of them at a time, and waits. The matrix keeps the cuts.
    ///
    /// CSR floats give a CSR matrix of `u32`. Others give a dense one, of the narrowest type that holds the
    /// widest feature's bins and, if any value may be missing, one more.
    pub fn from_floats(gpu: &Gpu, cuts: &Cuts, floats: Floats<'_>) -> Result<Self> {
        Self::from_batches(gpu, cuts, &floats)
    }

    /// Like [`from_floats`](Self::from_floats), for rows that come in batches. It reads them twice.
    pub fn from_batches(gpu: &Gpu, cuts: &Cuts, batches: &dyn Batches) -> Result<Self> {
        bin(gpu, cuts, batches).inspect_err(last_error::note)
    }
}

fn bin(gpu: &Gpu, cuts: &Cuts, batches: &dyn Batches) -> Result<BinMatrix> {
    check_features(batches.features(), cuts.features(), "the cuts have")?;
    let mut has_missing = (0..cuts.features()).any(|feature| cuts.leaves_values_out(feature));
    let (mut row_ptrs, mut unbinned) = (vec![0], Unbinned::new(cuts));
    let source = Surveyed::new(batches, |floats| {
        unbinned.look(floats);
        match floats.shape.order {
            Order::Csr { row_ptrs: own } => {
                let before = row_ptrs[floats.first_row];
                row_ptrs.extend(own[1..].iter().map(|end| before + end - own[0]));
            }
            _ => {
                has_missing =
                    has_missing || floats.values.iter().fold(false, |any, value| any | value.is_nan())
            }
        }
    })?;
    let own = gpu.with_own_faults()?;
    let binning = Binning { gpu: &own, cuts, binner: Binner::new(&own, cuts)?, source };
    let matrix = match cuts.widest() + usize::from(has_missing) {
        _ if binning.source.is_csr => binning.csr(&row_ptrs)?,
        ..=0x100 => binning.dense::<u8>(has_missing)?,
        0x101..=0x1_0000 => binning.dense::<u16>(has_missing)?,
        _ => binning.dense::<u32>(has_missing)?,
    };
    own.synchronize()?;
    Ok(matrix.reporting_to(gpu).with_cuts(cuts)?.with_unbinned(Vec::from_iter(unbinned.found)))
}

struct Binning<'a> {
    gpu: &'a Gpu,
    cuts: &'a Cuts,
    binner: Binner,
    source: Surveyed<'a>,
}

/// Each page's rows, and its bins.
type Pages<B> = Vec<(Range<usize>, DeviceBuffer<B>)>;

impl Binning<'_> {
    fn dense<B: Bin>(&self, has_missing: bool) -> Result<BinMatrix> {
        let (rows, features) = (self.source.rows, self.cuts.features());
        let layout = BinLayout::Dense { missing: has_missing.then_some(greatest::<B>()) };
        let geometry = Geometry::new::<B>(layout, rows, self.cuts.cut_ptrs(), rows * features)?;
        let mut pages = Pages::<B>::new();
        let matrix = BinMatrix::new(self.gpu, geometry, |first, count| {
            self.add_page(&mut pages, first..first + count, count * features)
        })?;
        self.fill(pages, |row| row * features).map(|()| matrix)
    }

    fn csr(&self, row_ptrs: &[usize]) -> Result<BinMatrix> {
        let geometry = Geometry::csr::<u32>(row_ptrs, self.cuts.cut_ptrs(), row_ptrs[self.source.rows])?;
        let mut pages = Pages::<u32>::new();
        let matrix = BinMatrix::csr(self.gpu, geometry, row_ptrs, |rows| {
            self.add_page(&mut pages, rows.clone(), row_ptrs[rows.end] - row_ptrs[rows.start])
        })?;
        self.fill(pages, |row| row_ptrs[row]).map(|()| matrix)
    }

    fn add_page<B: Bin>(&self, pages: &mut Pages<B>, rows: Range<usize>, len: usize) -> Result<Place> {
        let bins = self.gpu.zeros(len)?;
        let place = Place::whole(&bins);
        pages.push((rows, bins));
        Ok(place)
    }

    /// `start` is where a row's bins begin, among the whole matrix's.
    fn fill<B: Bin>(&self, mut pages: Pages<B>, start: impl Fn(usize) -> usize) -> Result<()> {
        self.source.for_each(|floats| {
            let first = floats.first_row;
            let end = first + floats.rows();
            for (page, bins) in pages.iter_mut().filter(|(page, _)| page.start < end && first < page.end) {
                let own = page.start.max(first) - first..page.end.min(end) - first;
                let at = |row: usize| start(first + row) - start(page.start);
                floats.for_each_batch(self.gpu, own, usize::MAX, |rows, batch| {
                    let bins = bins.view_mut(at(rows.start)..at(rows.end))?;
                    self.gpu.run(|encoder| self.binner.record_any(encoder, batch, bins, self.source.is_csr))
                })?;
            }
            Ok(())
        })
    }
}

/// Finds the features that have a value for which there is no bin.
struct Unbinned<'a> {
    cuts: &'a Cuts,
    /// Those that could have one, and have shown none.
    open: Vec<bool>,
    span: Range<usize>,
    found: BTreeSet<usize>,
}

impl<'a> Unbinned<'a> {
    fn new(cuts: &'a Cuts) -> Self {
        let open: Vec<_> = (0..cuts.features()).map(|feature| cuts.leaves_values_out(feature)).collect();
        let first = open.iter().position(|&open| open).unwrap_or(0);
        let end = open.iter().rposition(|&open| open).map_or(0, |last| last + 1);
        Self { cuts, open, span: first..end, found: BTreeSet::new() }
    }

    fn look(&mut self, floats: Floats<'_>) {
        if self.span.is_empty() {
            return;
        }
        floats.for_each_value(self.span.clone(), |_, feature, value| {
            // Categories are usually 0, 1, 2 and so on.
            let has_bin = |own: &[f32]| {
                own.get(value as usize) == Some(&value)
                    || own.binary_search_by(|cut| cut.total_cmp(&(value + 0.0))).is_ok()
            };
            if self.open[feature] && !has_bin(self.cuts.feature(feature)) {
                self.open[feature] = false;
                self.found.insert(feature);
            }
        });
    }
}
