//! Typed device buffers.

use std::{marker::PhantomData, ops::RangeBounds, sync::atomic::AtomicBool};

use bytemuck::Pod;
use wgpu::BufferUsages;

use super::{Gpu, Span, View, ViewMut};
use crate::{Result, error::check_limit};

/// One `wgpu::Buffer` that holds elements of `T`. It may be longer than one binding.
///
/// ```
/// let gpu = ringfold::Gpu::open()?;
/// let mut numbers = gpu.zeros::<u16>(4)?;
/// numbers.view_mut(1..3)?.write(&[7, 8])?;
/// assert_eq!(numbers.to_vec()?, [0, 7, 8, 0]);
///
/// // Out to wgpu and back, with no copy.
/// let again = gpu.adopt_buffer::<u16>(numbers.into_raw())?;
/// assert_eq!(again.to_vec()?, [0, 7, 8, 0]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("DeviceBuffer<{}>[{len}]", std::any::type_name::<T>())]
pub struct DeviceBuffer<T> {
    raw: wgpu::Buffer,
    len: usize,
    adopted: bool,
    has_local_units: AtomicBool,
    item: PhantomData<T>,
    gpu: Gpu,
}

impl Gpu {
    /// A new buffer of `len` zeros, with the usages `STORAGE`, `COPY_SRC` and `COPY_DST`.
    pub fn zeros<T: Pod>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        self.zeros_with(len, BufferUsages::empty())
    }

    pub(crate) fn zeros_with<T: Pod>(&self, len: usize, extra: BufferUsages) -> Result<DeviceBuffer<T>> {
        const { assert!(size_of::<T>() > 0, "elements need a size") };
        let bytes = (len as u64).saturating_mul(size_of::<T>() as u64);
        check_limit("a buffer's size in bytes", bytes, self.limits().max_buffer_size)?;
        let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST | extra;
        usage.set(BufferUsages::MAP_READ | BufferUsages::MAP_WRITE, self.tuning().maps_buffers());
        // wgpu cannot bind an empty buffer, so an empty one has room for one element.
        let raw = self.create_buffer(
            "ringfold buffer",
            bytes.max(size_of::<T>() as u64).next_multiple_of(4),
            usage,
        )?;
        Ok(DeviceBuffer::new(self, raw, len, false))
    }

    /// A new buffer that holds `values`.
    pub fn upload<T: Pod>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        let buffer = self.zeros(values.len())?;
        let (words, rest) = bytemuck::cast_slice::<T, u8>(values).as_chunks::<4>();
        self.write_words(&buffer.raw, 0, words.as_flattened())?;
        if !rest.is_empty() {
            let mut last = [0; 4];
            last[..rest.len()].copy_from_slice(rest);
            self.write_words(&buffer.raw, 4 * words.len() as u64, &last)?;
        }
        Ok(buffer)
    }

    /// Treats the caller's buffer as elements of `T`, without a copy. `wgpu::Buffer` is a handle, so
    /// you can pass a clone and go on using your own. The length is as many whole elements as fit;
    /// [`truncate`](DeviceBuffer::truncate) leaves padding out.
    ///
    /// The buffer needs `STORAGE`. To be read back or sent it also needs `COPY_SRC`, and to be
    /// written from the host or by a collective, `COPY_DST`.
    ///
    /// # Errors
    /// [`Error::ForeignBuffer`](crate::Error::ForeignBuffer); [`Error::MissingUsage`](crate::Error::MissingUsage); [`Error::Misaligned`](crate::Error::Misaligned) unless its size is
    /// a multiple of 4; [`Error::Device`](crate::Error::Device) if it is destroyed.
    pub fn adopt_buffer<T: Pod>(&self, buffer: wgpu::Buffer) -> Result<DeviceBuffer<T>> {
        const { assert!(size_of::<T>() > 0, "elements need a size") };
        self.check_adoptable(&buffer)?;
        let len = (buffer.size() / size_of::<T>() as u64) as usize;
        Ok(DeviceBuffer::new(self, buffer, len, true))
    }
}

impl<T: Pod> DeviceBuffer<T> {
    fn new(gpu: &Gpu, raw: wgpu::Buffer, len: usize, adopted: bool) -> Self {
        Self { gpu: gpu.clone(), raw, len, adopted, has_local_units: false.into(), item: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Keeps only the first `len` elements, as for an adopted buffer that has padding. The wgpu buffer
    /// is unchanged.
    pub fn truncate(&mut self, len: usize) -> Result<()> {
        self.len = self.view(..len)?.len();
        Ok(())
    }

    /// The wgpu buffer, to bind in your own shaders. It may be longer than the elements.
    pub fn raw(&self) -> &wgpu::Buffer {
        &self.raw
    }

    /// Hands the wgpu buffer back.
    pub fn into_raw(self) -> wgpu::Buffer {
        self.raw
    }

    /// A view of some elements.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        View::from(self).view(range)
    }

    /// A view of some elements, to be written.
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.view(range).map(ViewMut)
    }

    /// Queues a write of all the elements: see [`ViewMut::write`].
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        ViewMut::from(self).write(values)
    }

    /// Waits for submitted work and reads the elements back.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        View::from(self).to_vec()
    }

    pub(crate) fn gpu(&self) -> &Gpu {
        &self.gpu
    }

    pub(crate) fn span(&self) -> Span<'_> {
        Span::whole(&self.raw).part(0, (self.len * size_of::<T>()) as u64)
    }

    /// The most bytes that [`resize`](Self::resize) can make room for.
    pub(crate) fn max_bytes(&self) -> u64 {
        if self.adopted { self.raw.size() } else { self.gpu.limits().max_buffer_size }
    }

    /// Sets the length. Growing past the wgpu buffer replaces it, and loses the contents.
    pub(crate) fn resize(&mut self, len: usize) -> Result<()> {
        if (len as u64).saturating_mul(size_of::<T>() as u64) > self.raw.size() {
            *self = self.gpu.zeros(len)?;
        }
        self.len = len;
        Ok(())
    }

    /// Makes `values` the whole contents.
    pub(crate) fn refill(&mut self, values: &[T]) -> Result<()> {
        self.resize(values.len())?;
        self.write(values)
    }
}

impl<'a, T: Pod> From<&'a DeviceBuffer<T>> for View<'a, T> {
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        Self {
            gpu: buffer.gpu(),
            span: buffer.span(),
            array: None,
            has_local_units: Some(&buffer.has_local_units),
            item: PhantomData,
        }
    }
}

impl<'a, T: Pod> From<&'a mut DeviceBuffer<T>> for ViewMut<'a, T> {
    fn from(buffer: &'a mut DeviceBuffer<T>) -> Self {
        Self(View::from(&*buffer))
    }
}

impl<'a, T: Pod> From<&'a DeviceBuffer<T>> for Option<View<'a, T>> {
    fn from(buffer: &'a DeviceBuffer<T>) -> Self {
        Some(buffer.into())
    }
}
