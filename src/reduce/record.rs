//! A fold in the caller's own encoder.

use super::{DeviceFold, DeviceOp, Pass};
use crate::{
    Gpu, ReduceOp, Result, View, ViewMut,
    error::{check_len, check_same_item},
    gpu::check_disjoint,
};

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
    pub fn record_fold<'a, T: 'static>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        dst: impl Into<ViewMut<'a, T>>,
        src: impl Into<View<'a, T>>,
        op: impl Into<DeviceOp<T>>,
    ) -> Result<()> {
        let (dst, src) = (dst.into(), src.into());
        let item = dst.as_view().item();
        check_same_item(src.item(), item)?;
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
