//! Recording folds of device memory.

use wgpu::BufferUsages;

use super::{
    DeviceOp, Pass,
    kernels::{self, Access, CUSTOM_WORKGROUP_SIZE, CustomParams, FoldParams},
};
use crate::{
    ElementType, Gpu, ReduceOp, Result, View, ViewMut,
    element::{Item, lcm},
    error::check_len,
    gpu::{Commands, Kernel, Span, check_disjoint},
};

/// Up to this many bytes, one dispatch of the byte kernel beats three for edges and body.
const SHORT_FOLD_BYTES: u64 = 4096;

/// An operator, checked against the items that it will fold.
#[derive(Clone)]
pub(crate) enum DeviceFold {
    Builtin { element: ElementType, op: ReduceOp },
    Custom { kernel: Kernel<CustomParams>, size: u64 },
}

impl DeviceFold {
    /// Records `dst = op(dst, src)` on spans of any length. See [`kernels::fold`] for `exact`.
    pub(crate) fn record(
        &self,
        commands: &mut Commands<'_>,
        dst: Span<'_>,
        src: Span<'_>,
        pass: Pass,
        exact: bool,
    ) -> Result<()> {
        let gpu = commands.gpu;
        let size = match self {
            Self::Builtin { element, .. } => element.size(),
            Self::Custom { size, .. } => *size as usize,
        };
        let unit = lcm(size, gpu.limits().min_storage_buffer_offset_alignment as usize) as u64;
        let step = (gpu.max_binding_bytes() / unit).max(2) * unit - unit;
        for at in (0..dst.len).step_by(step as usize) {
            let len = step.min(dst.len - at);
            let (dst, src) = (dst.part(at, len), src.part(at, len));
            match *self {
                Self::Builtin { element, op } => {
                    let kernel = |access| kernels::fold(gpu.tuning(), element, op, exact, access);
                    record_builtin(commands, kernel, dst, src, pass)?;
                }
                Self::Custom { .. } if pass.alone => {}
                Self::Custom { ref kernel, size } => {
                    let [(dst, dst_at), (src, src_at)] = [dst, src].map(|span| gpu.window(span, size));
                    commands.dispatch(
                        kernel,
                        CustomParams { dst_at, src_at, count: (len / size) as u32 },
                        &[("ringfold_dst", dst), ("ringfold_src", src)],
                        (len / size).div_ceil(CUSTOM_WORKGROUP_SIZE),
                    )?;
                }
            }
        }
        Ok(())
    }
}

fn record_builtin(
    commands: &mut Commands<'_>,
    kernel: impl Fn(Access) -> Kernel<FoldParams>,
    dst: Span<'_>,
    src: Span<'_>,
    pass: Pass,
) -> Result<()> {
    let tuning = *commands.gpu.tuning();
    let vector: u64 = if tuning.wide_loads { 32 } else { 16 };
    let ragged = !(dst.offset | dst.len).is_multiple_of(vector);
    let (head, tail) =
        if dst.offset % vector != src.offset % vector || (ragged && dst.len <= SHORT_FOLD_BYTES) {
            (dst.len, dst.len)
        } else {
            (dst.offset.next_multiple_of(vector) - dst.offset, dst.len - dst.end() % vector)
        };
    for (start, end, access) in
        [(0, head, Access::Bytes), (head, tail, Access::Vectors), (tail, dst.len, Access::Bytes)]
    {
        if start < end {
            let spans = [dst, src].map(|span| span.part(start, end - start));
            let (unit, threads) = match access {
                Access::Bytes => (1, spans[0].words().len.div_ceil(8)),
                Access::Vectors => (vector, ((end - start) / vector).div_ceil(tuning.fold_vectors.into())),
            };
            let [(dst, dst_at), (src, src_at)] = spans.map(|span| commands.gpu.window(span, unit));
            let params = FoldParams {
                dst_at,
                src_at,
                count: ((end - start) / unit) as u32,
                raw_dst: pass.raw_dst.into(),
                raw_src: pass.raw_src.into(),
                finish: pass.finish.into(),
                alone: pass.alone.into(),
                ranks: pass.ranks,
            };
            let workgroups = threads.div_ceil(access.workgroup_size(&tuning).into());
            commands.dispatch(&kernel(access), params, &[("dst", dst), ("src", src)], workgroups)?;
        }
    }
    Ok(())
}

/// Copies bytes at any alignment, also within one buffer. What a buffer copy cannot do takes a
/// shader, and then both spans need `STORAGE`.
pub(crate) fn copy(commands: &mut Commands<'_>, dst: Span<'_>, src: Span<'_>) -> Result<()> {
    let allowed = dst.buffer.usage().contains(BufferUsages::COPY_DST)
        && src.buffer.usage().contains(BufferUsages::COPY_SRC);
    if allowed && dst.is_whole_words() && src.is_whole_words() && dst.buffer != src.buffer {
        commands.copy_words(dst, src);
        return Ok(());
    }
    DeviceFold::Builtin { element: ElementType::U8, op: ReduceOp::Local }.record(
        commands,
        dst,
        src,
        Pass::default(),
        false,
    )
}

impl Gpu {
    /// Records `dst = op(dst, src)`: what an all-reduce of two ranks that hold `dst` and `src` gives.
    /// It is fastest when both start at the same byte offset modulo 32.
    ///
    /// ```
    /// use ringfold::{Gpu, ReduceOp};
    /// let gpu = Gpu::open()?;
    /// let (mut a, b) = (gpu.upload(&[1u64, 9])?, gpu.upload(&[5u64, 2])?);
    /// gpu.submit(|encoder| gpu.record_fold(encoder, &mut a, &b, ReduceOp::Max))?;
    /// assert_eq!(a.to_vec()?, [5, 9]);
    /// # Ok::<(), ringfold::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::Error::LengthMismatch),
    /// [`UnsupportedOp`](crate::Error::UnsupportedOp),
    /// [`ForeignBuffer`](crate::Error::ForeignBuffer) or [`Overlap`](crate::Error::Overlap). Nothing
    /// is recorded then.
    pub fn record_fold<'a, T: 'static>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        dst: impl Into<ViewMut<'a, T>>,
        src: impl Into<View<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        let (dst, src) = (dst.into(), src.into());
        let item = dst.as_view().item();
        Item::check_same(src.item(), item)?;
        let fold = op.into().for_device(self, item)?;
        let same_order = src.check_same_order(dst.as_view());
        let (dst, src) = (dst.storage(self, "the destination")?, src.storage(self, "the source")?);
        same_order?;
        check_len("the source", src.len as usize / item.size(), dst.len as usize / item.size())?;
        check_disjoint(&[dst], &[src])?;
        if matches!(fold, DeviceFold::Builtin { op: ReduceOp::Local, .. }) {
            return Ok(());
        }
        let pass = Pass { raw_dst: true, raw_src: true, finish: true, alone: false, ranks: 2 };
        self.record(encoder, |commands| fold.record(commands, dst, src, pass, false))
    }
}
