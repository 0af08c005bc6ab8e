//! Applying an operator, in WGSL and on the host.
//!
//! An operator has three parts. It *prepares* each rank's raw input once (squaring it, say),
//! *combines* prepared values, and *finishes* the result once (dividing it, say).

mod custom;
mod custom_limits;
mod device;
mod host;
mod operator;
pub(crate) mod variant;

#[cfg(test)]
pub(crate) use custom::sample_custom_variant;
pub(crate) use device::{DeviceFold, copy};
pub(crate) use host::HostFold;
pub use operator::{DeviceOp, HostOp};
pub(crate) use operator::{MAX_RECORD_BYTES, OpName};

/// Which parts of an operator one `dst = op(dst, src)` applies.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Pass {
    pub raw_dst: bool,
    pub raw_src: bool,
    pub finish: bool,
    /// There is no `src`: one rank is the whole group.
    pub alone: bool,
    pub ranks: u32,
}

impl Pass {
    /// The bits of `params.pass_bits` in `shaders/reduce/around/passes.wgsl`.
    fn bits(self) -> u32 {
        u32::from(self.raw_dst)
            | u32::from(self.raw_src) << 1
            | u32::from(self.finish) << 2
            | u32::from(self.alone) << 3
    }
}
