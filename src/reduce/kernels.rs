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
    }

    struct CustomParams { dst_at: u32, src_at: u32, count: u32 }
}

/// As in `shaders/fold_custom.wgsl`.
pub(super) const CUSTOM_WORKGROUP_SIZE: u32 = 64;

/// How a fold reaches memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Vectors,
    Bytes,
}

impl Access {
    pub(super) fn workgroup_size(self, tuning: &Tuning) -> u32 {
        match self {
            Self::Vectors => tuning.stream_workgroup_size,
            Self::Bytes => tuning.workgroup_size,
        }
    }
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
    let compares = matches!(op, ReduceOp::Min | ReduceOp::Max);
    let element = match op {
        ReduceOp::BitAnd | ReduceOp::BitOr | ReduceOp::BitXor | ReduceOp::Local => U32,
        _ => element,
    };
    let native = match element {
        I64 | U64 => tuning.offers.native_i64,
        F64 => tuning.offers.native_f64 && !exact && !compares,
        _ => element.is_float() && !exact && !compares,
    };
    let kernel = match access {
        Access::Bytes => Kernel::new("fold_bytes"),
        Access::Vectors => Kernel::new("fold_vectors")
            .flag("WIDE_LOADS", tuning.wide_loads)
            .constant("VECTORS", tuning.fold_vectors),
    };
    kernel
        .flag(operator_flag(op), true)
        .flag("FLOAT", element.is_float())
        .flag("F16", element == F16)
        .flag("BF16", element == Bf16)
        .flag("NATIVE", native)
        .constant("BITS", 8 * element.size() as u32)
        .constant("SIGNED", compares && matches!(element, I8 | I16 | I32 | I64))
        .constant("WORKGROUP_SIZE", access.workgroup_size(tuning))
}

fn operator_flag(op: ReduceOp) -> &'static str {
    match op {
        ReduceOp::Sum => "SUM",
        ReduceOp::Prod => "PROD",
        ReduceOp::Min => "MIN",
        ReduceOp::Max => "MAX",
        ReduceOp::Mean => "MEAN",
        ReduceOp::SquareSum => "SQUARE_SUM",
        ReduceOp::LogicalAnd => "LOGICAL_AND",
        ReduceOp::LogicalOr => "LOGICAL_OR",
        ReduceOp::BitAnd => "BIT_AND",
        ReduceOp::BitOr => "BIT_OR",
        ReduceOp::BitXor => "BIT_XOR",
        ReduceOp::Local => "COPY",
    }
}

/// `source` defines `combine`, for values of the type `item`.
pub(crate) fn custom(source: &str, item: &str) -> Kernel<CustomParams> {
    let mut kernel = Kernel::new("fold_custom");
    kernel.variant.custom = Some(format!("{source}\nalias RingfoldItem = {item};").into());
    kernel
}
