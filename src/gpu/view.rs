//! Ranges of elements of device buffers.

use std::{
    marker::PhantomData,
    ops::{Bound, RangeBounds},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::{ArrayView, Dynamic, Gpu, Span};
use crate::{
    Error, Result,
    element::Item,
    error::{check_len, reserve},
};

/// Elements of a device buffer to be read, from any element offset.
///
/// Calls take `impl Into<View>`, so `&buffer` stands for a view of all of it.
#[derive(derive_more::Debug)]
#[debug("View<{}> of bytes {}..{}", std::any::type_name::<T>(), span.offset, span.end())]
pub struct View<'a, T> {
    pub(super) gpu: &'a Gpu,
    pub(super) span: Span<'a>,
    /// For an array, `span` is the whole buffer until the array has been checked.
    pub(super) array: Option<&'a ArrayView>,
    /// That of its [`DeviceBuffer`](super::DeviceBuffer).
    pub(super) has_local_units: Option<&'a AtomicBool>,
    pub(super) item: PhantomData<fn() -> T>,
}

/// Elements of a device buffer to be written. Bytes outside it never change.
///
/// Calls take `impl Into<ViewMut>`, so `&mut buffer` stands for a view of all of it.
#[derive(derive_more::Debug)]
#[debug("Mutable {:?}", self.0)]
pub struct ViewMut<'a, T>(pub(super) View<'a, T>);

impl<'a, T: Pod> View<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.span.len as usize / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.span.len == 0
    }

    /// A view of some of these elements.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<Self> {
        let len = self.len() as u64;
        let start = match range.start_bound() {
            Bound::Included(&start) => start as u64,
            Bound::Excluded(&start) => (start as u64).saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => (end as u64).saturating_add(1),
            Bound::Excluded(&end) => end as u64,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(Error::ViewOutOfRange { start, end, len, unit: "elements" });
        }
        let size = size_of::<T>() as u64;
        Ok(Self { span: self.span.part(start * size, (end - start) * size), ..*self })
    }

    /// Waits for submitted work and reads the elements back.
    ///
    /// # Errors
    /// [`Error::MissingUsage`] without `COPY_SRC`, and whatever [`Gpu::synchronize`] reports.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let mut values = Vec::new();
        reserve(&mut values, self.len())?;
        values.resize(self.len(), T::zeroed());
        let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut values);
        self.gpu.read(self.span, true, &mut |bytes| {
            rest.split_off_mut(..bytes.len()).expect("the span has this many bytes").copy_from_slice(bytes);
        })?;
        Ok(values)
    }
}

impl<'a, T: 'static> View<'a, T> {
    pub(crate) fn gpu(&self) -> &'a Gpu {
        self.gpu
    }

    pub(crate) fn item(&self) -> Item {
        self.array.map_or(Item::of::<T>(), |array| Item::Element(array.element()))
    }

    pub(crate) fn array_item(self) -> Option<Item> {
        self.array.map(|array| Item::Element(array.element()))
    }

    /// The size, also of an array that will be refused.
    pub(crate) fn byte_len(self) -> usize {
        self.array.map_or(self.span.len as usize, |array| array.byte_len().unwrap_or(usize::MAX))
    }

    /// The same bytes, for code that takes the element type apart.
    pub(crate) fn untyped(self) -> View<'a, Dynamic> {
        View {
            gpu: self.gpu,
            span: self.span,
            array: self.array,
            has_local_units: self.has_local_units,
            item: PhantomData,
        }
    }

    pub(crate) fn is_column_major(&self) -> bool {
        self.array.is_some_and(ArrayView::is_column_major)
    }

    /// Whether this is an array that row-major and column-major order lay out differently.
    pub(crate) fn has_order(&self) -> bool {
        self.array.is_some_and(ArrayView::has_order)
    }

    /// Elements pair up by memory order, which is right only if both arrays have the same one.
    pub(crate) fn check_same_order(&self, other: View<'_, T>) -> Result<()> {
        if self.is_column_major() != other.is_column_major() {
            bail!("one of the source and the destination is row-major, and the other column-major");
        }
        Ok(())
    }

    /// The bytes, once a shader of `gpu` can bind them. `what` names the argument in errors.
    pub(crate) fn storage(&self, gpu: &Gpu, what: &'static str) -> Result<Span<'a>> {
        self.resolve(gpu, what, BufferUsages::STORAGE)
    }

    /// The bytes, once they are known to be usable on `gpu` in the ways that `usage` names.
    pub(crate) fn resolve(&self, gpu: &Gpu, what: &'static str, usage: BufferUsages) -> Result<Span<'a>> {
        gpu.check_owns(what, self.gpu)?;
        self.array.map_or(Ok(self.span), ArrayView::span)?.require(what, usage)
    }
}

impl<'a, T: Pod> ViewMut<'a, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The elements before `mid`, and the rest: two arguments from one buffer.
    pub fn split_at(self, mid: usize) -> Result<(Self, Self)> {
        Ok((Self(self.0.view(..mid)?), Self(self.0.view(mid..)?)))
    }

    /// Queues a write of `values`. Like `wgpu::Queue::write_buffer`, it runs before whatever is
    /// submitted next, even if that was recorded earlier.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        check_len("the slice to write", values.len(), self.len())?;
        self.set_local_units(false);
        self.0.gpu.write(self.0.span, bytemuck::cast_slice(values))
    }
}

impl<T> View<'_, T> {
    /// Whether the buffer was last given sums in fixed-point units that other ranks do not share.
    pub(crate) fn has_local_units(&self) -> bool {
        self.has_local_units.is_some_and(|flag| flag.load(Relaxed))
    }
}

impl<'a, T: 'static> ViewMut<'a, T> {
    pub(crate) fn set_local_units(&self, are_local: bool) {
        self.0.has_local_units.iter().for_each(|flag| flag.store(are_local, Relaxed));
    }

    pub(crate) fn as_view(&self) -> View<'a, T> {
        self.0
    }

    pub(crate) fn untyped(self) -> ViewMut<'a, Dynamic> {
        ViewMut(self.0.untyped())
    }

    pub(crate) fn storage(&self, gpu: &Gpu, what: &'static str) -> Result<Span<'a>> {
        self.resolve(gpu, what, BufferUsages::STORAGE)
    }

    pub(crate) fn resolve(&self, gpu: &Gpu, what: &'static str, usage: BufferUsages) -> Result<Span<'a>> {
        if self.0.array.is_some_and(ArrayView::is_read_only) {
            return Err(Error::ReadOnly);
        }
        self.0.resolve(gpu, what, usage)
    }
}

impl<'a> From<&'a ArrayView> for View<'a, Dynamic> {
    fn from(array: &'a ArrayView) -> Self {
        Self {
            gpu: &array.gpu,
            span: Span::whole(&array.buffer),
            array: Some(array),
            has_local_units: None,
            item: PhantomData,
        }
    }
}

impl<'a> From<&'a mut ArrayView> for ViewMut<'a, Dynamic> {
    fn from(array: &'a mut ArrayView) -> Self {
        Self(View::from(&*array))
    }
}

impl<'a, T> From<&'a ViewMut<'_, T>> for View<'a, T> {
    fn from(view: &'a ViewMut<'_, T>) -> Self {
        view.0
    }
}

impl<'a, T> From<&'a mut ViewMut<'_, T>> for ViewMut<'a, T> {
    fn from(view: &'a mut ViewMut<'_, T>) -> Self {
        Self(view.0)
    }
}

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for View<'_, T> {}
