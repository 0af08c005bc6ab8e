//! Objectives and metrics on the device.

pub(crate) mod kernels;
mod kinds;
mod labels;

pub use kinds::{Metric, Objective};
pub use labels::Labels;

/// WGSL functions on `f32` that give the same bits on every driver, to put in front of your own shaders: `exact_add`,
/// `exact_subtract`, `exact_multiply`, `exact_divide`, `exact_sqrt`, `exact_exp` and `exact_log`.
///
/// The last two are within 0.5001 of a unit in the last place, and the others round as IEEE 754 does. Subnormal values
/// count as 0. WGSL's own `-x`, `abs`, `min`, `max`, `select` and comparisons are exact too. Its `+` and `*` are not, since
/// drivers fuse and reorder them.
pub fn exact_wgsl() -> String {
    crate::gpu::resolver::module_text("exact").expect("the module is built in")
}
