//! Which WGSL files make up the fold for an element type and an operator.

use crate::{
    ElementType::{self, *},
    ReduceOp,
    gpu::{
        Tuning,
        shader::{Variant, part},
    },
};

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
) -> Variant {
    // Variants that would compute the same bits get the same key, and compile once.
    let compares = matches!(op, ReduceOp::Min | ReduceOp::Max);
    let element = match op {
        ReduceOp::BitAnd | ReduceOp::BitOr | ReduceOp::BitXor | ReduceOp::Local => U32,
        _ => element,
    };
    let signed = compares && matches!(element, I8 | I16 | I32 | I64);
    let exact = exact || compares;
    let native_64 = match element {
        I64 | U64 => tuning.native_i64,
        F64 => tuning.native_f64 && !exact,
        _ => false,
    };
    let wide = access == Access::Vectors && tuning.wide_loads;

    let mut variant = with_operator(with_element(element, native_64, exact), element, op)
        .with(match element.size() {
            1 => part!("reduce/lanes/8"),
            2 => part!("reduce/lanes/16"),
            4 => part!("reduce/lanes/32"),
            _ => part!("reduce/lanes/64"),
        })
        .with(part!("shared/u64"))
        .with(part!("shared/grid"))
        .with(part!("reduce/params"))
        .constant("BITS", 8 * element.size() as u32)
        .constant("SIGNED", signed)
        .constant("WORKGROUP_SIZE", tuning.workgroup_size);
    if native_64 || wide {
        variant = variant.with(part!("shared/u64_native"));
    }
    match access {
        Access::Bytes => variant.with(part!("reduce/fold_bytes")),
        Access::Vectors => variant
            .with(if wide { part!("reduce/access/wide") } else { part!("reduce/access/narrow") })
            .with(part!("reduce/fold_vectors"))
            .constant("VECTORS", tuning.fold_vectors),
    }
}

fn with_element(element: ElementType, native_64: bool, exact: bool) -> Variant {
    let variant = Variant::default();
    let float = |format| {
        let arithmetic =
            if exact { part!("reduce/element/float_exact") } else { part!("reduce/element/float_native") };
        Variant::default()
            .with(format)
            .with(arithmetic)
            .with(part!("reduce/element/float"))
            .with(part!("shared/f32"))
    };
    match element {
        I8 | U8 | I16 | U16 | I32 | U32 => variant.with(part!("reduce/element/integer")),
        I64 | U64 => variant
            .with(if native_64 {
                part!("reduce/element/integer64_native")
            } else {
                part!("reduce/element/integer64_paired")
            })
            .with(part!("reduce/element/integer64")),
        F16 => float(part!("reduce/element/format_f16")),
        Bf16 => float(part!("reduce/element/format_bf16")),
        F32 => float(part!("reduce/element/format_f32")),
        F64 => variant
            .with(if native_64 {
                part!("reduce/element/float64_native")
            } else {
                part!("reduce/element/float64_exact")
            })
            .with(part!("reduce/element/float64"))
            .with(part!("shared/f64")),
    }
}

fn with_operator(variant: Variant, element: ElementType, op: ReduceOp) -> Variant {
    let (sum, and, or) = (part!("reduce/op/sum"), part!("reduce/op/and"), part!("reduce/op/or"));
    let truth = part!("reduce/around/truth");
    let (combine, around) = match op {
        ReduceOp::Sum => (sum, None),
        ReduceOp::Prod => (part!("reduce/op/prod"), None),
        ReduceOp::Min => (part!("reduce/op/min"), None),
        ReduceOp::Max => (part!("reduce/op/max"), None),
        ReduceOp::Mean if element == F16 => {
            (part!("reduce/op/sum_saturating"), Some(part!("reduce/around/divide_first")))
        }
        ReduceOp::Mean => (sum, Some(part!("reduce/around/divide_last"))),
        ReduceOp::SquareSum => (sum, Some(part!("reduce/around/square"))),
        ReduceOp::LogicalAnd => (and, Some(truth)),
        ReduceOp::LogicalOr => (or, Some(truth)),
        ReduceOp::BitAnd => (and, None),
        ReduceOp::BitOr => (or, None),
        ReduceOp::BitXor => (part!("reduce/op/xor"), None),
        ReduceOp::Local => (part!("reduce/op/copy"), None),
    };
    match around {
        Some(around) => variant.with(combine).with(around).with(part!("reduce/around/passes")),
        None => variant.with(combine).with(part!("reduce/around/nothing")),
    }
}
