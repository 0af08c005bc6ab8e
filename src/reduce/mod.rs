//! Applying an operator, in WGSL and on the host.
//!
//! An operator has three parts. It *prepares* each rank's raw input once (squaring it, say),
//! *combines* prepared values, and *finishes* the result once (dividing it, say).

mod custom;
mod custom_limits;
mod device;
mod host;
pub(crate) mod kernels;
mod operator;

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
