//! N-dimensional views whose element type is known only at run time.

use super::{Gpu, Span};
use crate::{
    ElementType, Error, Result,
    error::{check_len, check_multiple},
};

/// Stands for the element type of a view made from an [`ArrayView`].
#[derive(Clone, Copy, Debug)]
pub enum Dynamic {}

/// An array in a wgpu buffer, described as a tensor library would: type, shape, strides, offset.
///
/// Pass `&array` as a source and `&mut array` as a destination. Collectives treat it as its elements
/// in memory order, so it must be contiguous, in row-major or column-major order, and the same order
/// on every rank. They check it, so that a bad array fails the call on all ranks.
///
/// ```
/// use ringfold::{ArrayView, ElementType, Gpu, ReduceOp};
/// let sums = ringfold::run_threads(2, |comm| {
///     let gpu = Gpu::open()?;
///     let storage = gpu.upload(&[9.0f32, 1.0, 2.0, 3.0, 4.0])?;
///     let mut matrix = ArrayView::new(&gpu, storage.raw(), ElementType::F32, &[2, 2])?.byte_offset(4);
///     comm.device(&gpu).all_reduce(&mut matrix, ReduceOp::Sum)?;
///     storage.to_vec()
/// })?;
/// assert_eq!(sums[0], [9.0, 2.0, 4.0, 6.0, 8.0]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ArrayView {
    pub(super) buffer: wgpu::Buffer,
    element: ElementType,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    offset: u64,
    read_only: bool,
    pub(super) gpu: Gpu,
}

impl Gpu {
    pub(super) fn check_adoptable(&self, buffer: &wgpu::Buffer) -> Result<()> {
        check_multiple("an adopted buffer's size in bytes", buffer.size(), 4)?;
        self.probe("the adopted buffer", buffer)
    }
}

impl ArrayView {
    /// A writable row-major array at the start of `buffer`.
    pub fn new(gpu: &Gpu, buffer: &wgpu::Buffer, element: ElementType, shape: &[usize]) -> Result<Self> {
        gpu.check_adoptable(buffer)?;
        Ok(Self {
            gpu: gpu.clone(),
            buffer: buffer.clone(),
            element,
            shape: shape.to_vec(),
            strides: None,
            offset: 0,
            read_only: false,
        })
    }

    /// Sets the distance in bytes between neighbours along each axis.
    pub fn byte_strides(mut self, strides: &[isize]) -> Self {
        self.strides = Some(strides.to_vec());
        self
    }

    /// Sets where in the buffer the first element is.
    pub fn byte_offset(mut self, offset: u64) -> Self {
        self.offset = offset;
        self
    }

    /// Sets whether using the array as a destination is an error.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    pub(super) fn element(&self) -> ElementType {
        self.element
    }

    pub(super) fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub(super) fn has_order(&self) -> bool {
        !self.shape.contains(&0) && self.shape.iter().filter(|&&len| len > 1).count() > 1
    }

    /// Whether the strides rule out row-major order.
    pub(crate) fn is_column_major(&self) -> bool {
        !self.is_packed((0..self.shape.len()).rev())
    }

    fn is_packed(&self, mut axes: impl Iterator<Item = usize>) -> bool {
        let Some(strides) = self.strides.as_ref().filter(|_| !self.shape.contains(&0)) else { return true };
        let mut expected = self.element.size();
        axes.all(|axis| {
            let fits = self.shape[axis] == 1
                || strides.get(axis).is_some_and(|&stride| usize::try_from(stride) == Ok(expected));
            expected = expected.saturating_mul(self.shape[axis]);
            fits
        })
    }

    /// `None` if it overflows.
    pub(super) fn byte_len(&self) -> Option<usize> {
        if self.shape.contains(&0) {
            return Some(0);
        }
        self.shape.iter().try_fold(self.element.size(), |bytes, &len| bytes.checked_mul(len))
    }

    pub(super) fn span(&self) -> Result<Span<'_>> {
        let size = self.element.size();
        let bytes = self.byte_len().ok_or_else(|| Error::ShapeOverflow { shape: self.shape.clone() })? as u64;
        check_multiple("an array's byte offset", self.offset, size as u64)?;
        if let Some(strides) = &self.strides {
            check_len("the list of strides", strides.len(), self.shape.len())?;
            if self.is_column_major() && !self.is_packed(0..self.shape.len()) {
                return Err(Error::NonContiguous { shape: self.shape.clone(), strides: strides.clone() });
            }
        }
        let (end, len) = (self.offset.saturating_add(bytes), self.buffer.size());
        if end > len {
            return Err(Error::ViewOutOfRange { start: self.offset, end, len, unit: "bytes" });
        }
        Ok(Span::whole(&self.buffer).part(self.offset, bytes))
    }
}
