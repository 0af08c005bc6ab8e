//! The fold kernels' parameters, and their variant for each element type and operator.

use crate::{
    ElementType::{self, *},
    ReduceOp,
    gpu::{Kernel, Tuning, params},
};

params! {
    /// For `fold_vectors` and `fold_bytes`.
    struct FoldParams {
        dst_at: u32, src_at: u32, count: u32, raw_dst: u32, raw_src: u32, finish: u32, alone: u32, ranks: u32,
        op: u32, is_signed: u32,
    }

    struct CustomParams { dst_at: u32, src_at: u32, count: u32 }
}

/// As in `shaders/fold_bytes.wgsl` and `fold_custom.wgsl`.
pub(super) const WORKGROUP_SIZE: u32 = 64;

/// How a fold reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Vectors,
    Bytes,
}

/// With `exact`, floats are computed in software, and equal the host's on every driver.
/// [`ReduceOp::Local`] gives a copy.
pub(crate) fn fold(
    tuning: &Tuning,
    element: ElementType,
    op: ReduceOp,
    exact: bool,
    access: Access,
) -> Kernel<FoldParams> {
    // Variants that would compute the same bits get the same key, and compile once.
    let element = match op {
        ReduceOp::BitAnd | ReduceOp::BitOr | ReduceOp::BitXor | ReduceOp::Local => U32,
        _ => element,
    };
    let family = match (op, access) {
        (ReduceOp::Local, _) => "COPY",
        (ReduceOp::Mean, _) => "MEAN",
        (ReduceOp::Sum, Access::Vectors) => "SUM",
        (ReduceOp::Min | ReduceOp::Max, Access::Vectors) => "COMPARE",
        _ => "GENERAL",
    };
    let is_native = match element {
        I64 | U64 => tuning.offers.native_i64,
        F64 => tuning.offers.native_f64 && !exact,
        _ => element.is_float() && !exact,
    };
    let kernel = match access {
        Access::Bytes => Kernel::new("fold_bytes"),
        Access::Vectors => Kernel::new("fold_vectors")
            .flag("WIDE_LOADS", tuning.wide_loads)
            .constant("WORKGROUP_SIZE", tuning.stream_workgroup_size)
            .constant("VECTORS", thread_vectors(tuning)),
    };
    kernel
        .flag(family, true)
        .flag("FLOAT", element.is_float())
        .flag("F16", element == F16)
        .flag("BF16", element == Bf16)
        .flag("NATIVE", is_native && family != "COMPARE")
        .constant("BITS", 8 * element.size() as u32)
}

/// A thread reads two arrays, so it takes half as many items of each.
pub(super) fn thread_vectors(tuning: &Tuning) -> u32 {
    tuning.stream_items.div_ceil(2)
}

/// `source` defines `combine`, for values of the type `item`.
pub(crate) fn custom(source: &str, item: &str) -> Kernel<CustomParams> {
    let mut kernel = Kernel::new("fold_custom");
    kernel.variant.custom = Some(format!("{source}\nalias RingfoldItem = {item};").into());
    kernel
}
