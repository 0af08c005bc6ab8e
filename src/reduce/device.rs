//! Recording folds of device memory.

use wgpu::BufferUsages;

use super::{
    Pass,
    kernels::{self, Access, CustomParams, FoldParams, WORKGROUP_SIZE},
};
use crate::{
    ElementType::{self, I8, I16, I32, I64},
    ReduceOp, Result,
    element::lcm,
    gpu::{Commands, Grid, Kernel, Span},
};

/// Up to this many bytes, one dispatch of the byte kernel beats three for edges and body.
const SHORT_FOLD_BYTES: u64 = 4096;

/// An operator, checked against the items that it will fold.
#[derive(Clone)]
pub(crate) enum DeviceFold {
    Builtin { element: ElementType, op: ReduceOp },
    Custom { kernel: Kernel<CustomParams>, size: u64, cost: u64 },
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
                    record_builtin(commands, element, op, exact, dst, src, pass)?
                }
                Self::Custom { .. } if pass.alone => {}
                Self::Custom { ref kernel, size, cost } => {
                    let [(dst, dst_at), (src, src_at)] = [dst, src].map(|span| gpu.window(span, size));
                    commands.dispatch(
                        kernel,
                        CustomParams { dst_at, src_at, count: (len / size) as u32 },
                        &[("ringfold_dst", dst), ("ringfold_src", src)],
                        Grid::covering(len / size, WORKGROUP_SIZE, cost),
                    )?;
                }
            }
        }
        Ok(())
    }
}

fn record_builtin(
    commands: &mut Commands<'_>,
    element: ElementType,
    op: ReduceOp,
    exact: bool,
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
            let (unit, workgroup_size, thread_bytes) = match access {
                Access::Bytes => (1, WORKGROUP_SIZE, 8),
                Access::Vectors => (
                    vector,
                    tuning.stream_workgroup_size,
                    vector * u64::from(kernels::thread_vectors(&tuning)),
                ),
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
                op: op as u32,
                is_signed: matches!(element, I8 | I16 | I32 | I64).into(),
            };
            let grid =
                Grid::covering(spans[0].words().len.div_ceil(thread_bytes), workgroup_size, thread_bytes / 4);
            commands.dispatch(
                &kernels::fold(&tuning, element, op, exact, access),
                params,
                &[("dst", dst), ("src", src)],
                grid,
            )?;
        }
    }
    Ok(())
}

/// Copies each pair's second span to its first, at any alignment, also within one buffer. No destination may overlap
/// another span. What a buffer copy cannot do takes a shader, and then both spans need `STORAGE`.
pub(crate) fn copy<'a>(
    commands: &mut Commands<'_>,
    pairs: impl IntoIterator<Item = (Span<'a>, Span<'a>)>,
) -> Result<()> {
    // The shaders come last, so that they share a pass.
    let mut ragged = Vec::new();
    for (dst, src) in pairs {
        let allowed = dst.buffer.usage().contains(BufferUsages::COPY_DST)
            && src.buffer.usage().contains(BufferUsages::COPY_SRC);
        if allowed && dst.is_whole_words() && src.is_whole_words() && dst.buffer != src.buffer {
            commands.copy_words(dst, src);
        } else {
            ragged.push((dst, src));
        }
    }
    let bytes = DeviceFold::Builtin { element: ElementType::U8, op: ReduceOp::Local };
    ragged.into_iter().try_for_each(|(dst, src)| bytes.record(commands, dst, src, Pass::default(), false))
}
