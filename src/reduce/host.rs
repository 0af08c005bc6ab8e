//! Folds of host memory. They give the same bits as the exact shaders, and the same NaN on every CPU.

use std::sync::Arc;

use bytemuck::Pod;
use half::{bf16, f16};

use super::Pass;
use crate::{ElementType, ReduceOp};

pub(super) type ByteFold = dyn Fn(&mut [u8], &[u8]) + Send + Sync;

#[derive(Clone)]
pub(crate) enum HostFold {
    Builtin { element: ElementType, op: ReduceOp },
    Custom(Arc<ByteFold>),
}

impl HostFold {
    /// `dst = op(dst, src)`, on bytes of any alignment.
    pub(crate) fn apply(&self, dst: &mut [u8], src: &[u8], pass: Pass) {
        match *self {
            Self::Custom(_) if pass.alone => {}
            Self::Custom(ref combine) => combine(dst, src),
            Self::Builtin { element, op } => {
                let fold = match element {
                    ElementType::I8 => i8::fold,
                    ElementType::U8 => u8::fold,
                    ElementType::I16 => i16::fold,
                    ElementType::U16 => u16::fold,
                    ElementType::I32 => i32::fold,
                    ElementType::U32 => u32::fold,
                    ElementType::I64 => i64::fold,
                    ElementType::U64 => u64::fold,
                    ElementType::F16 => f16::fold,
                    ElementType::Bf16 => bf16::fold,
                    ElementType::F32 => f32::fold,
                    ElementType::F64 => f64::fold,
                };
                fold(op, dst, src, pass);
            }
        }
    }
}

pub(super) fn zip<T: Pod>(dst: &mut [u8], src: &[u8], combine: impl Fn(T, T) -> T) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T: Pod>(dst: &mut [u8], src: &[u8], combine: impl Fn(T, T) -> T) {
            zip_loop(dst, src, combine);
        }
        // SAFETY: this CPU has AVX2.
        return unsafe { wide(dst, src, combine) };
    }
    zip_loop(dst, src, combine);
}

/// Inlined, so that it is compiled with its caller's instructions.
#[inline(always)]
fn zip_loop<T: Pod>(dst: &mut [u8], src: &[u8], combine: impl Fn(T, T) -> T) {
    for (a, b) in dst.chunks_exact_mut(size_of::<T>()).zip(src.chunks_exact(size_of::<T>())) {
        let result = combine(bytemuck::pod_read_unaligned(a), bytemuck::pod_read_unaligned(b));
        a.copy_from_slice(bytemuck::bytes_of(&result));
    }
}

fn map<T: Pod>(dst: &mut [u8], change: impl Fn(T) -> T) {
    for a in dst.chunks_exact_mut(size_of::<T>()) {
        let result = change(bytemuck::pod_read_unaligned(a));
        a.copy_from_slice(bytemuck::bytes_of(&result));
    }
}

fn zip_prepared<T: Pod>(
    dst: &mut [u8],
    src: &[u8],
    pass: Pass,
    prepare: impl Fn(T) -> T,
    combine: impl Fn(T, T) -> T,
) {
    if pass.raw_dst {
        map(dst, &prepare);
    }
    if pass.raw_src {
        zip(dst, src, |a, b| combine(a, prepare(b)));
    } else {
        zip(dst, src, combine);
    }
}

trait Fold {
    /// `src` is empty when the pass is `alone`.
    fn fold(op: ReduceOp, dst: &mut [u8], src: &[u8], pass: Pass);
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Fold for $type {
            fn fold(op: ReduceOp, dst: &mut [u8], src: &[u8], pass: Pass) {
                let truth = |a: Self| Self::from(a != 0);
                match op {
                    ReduceOp::Sum => zip(dst, src, Self::wrapping_add),
                    ReduceOp::Prod => zip(dst, src, Self::wrapping_mul),
                    ReduceOp::Min => zip(dst, src, Self::min),
                    ReduceOp::Max => zip(dst, src, Self::max),
                    ReduceOp::SquareSum => zip_prepared(dst, src, pass, |a: Self| a.wrapping_mul(a), Self::wrapping_add),
                    ReduceOp::LogicalAnd => zip_prepared(dst, src, pass, truth, |a, b| a & b),
                    ReduceOp::LogicalOr => zip_prepared(dst, src, pass, truth, |a, b| a | b),
                    ReduceOp::BitAnd => zip(dst, src, |a: Self, b| a & b),
                    ReduceOp::BitOr => zip(dst, src, |a: Self, b| a | b),
                    ReduceOp::BitXor => zip(dst, src, |a: Self, b| a ^ b),
                    ReduceOp::Mean | ReduceOp::Local => unreachable!("{op} never folds integers"),
                }
            }
        }
    )*};
}

integers!(i8 u8 i16 u16 i32 u32 i64 u64);

macro_rules! floats {
    ($($type:ty: $wide:ty, $narrow:expr, $nan:literal, $divides_first:literal;)*) => {$(
        impl Fold for $type {
            fn fold(op: ReduceOp, dst: &mut [u8], src: &[u8], pass: Pass) {
                let nan = Self::from_bits($nan);
                let wide = <$wide>::from;
                let round = |a: $wide| if a.is_nan() { nan } else { $narrow(a) };
                let add = |a: Self, b: Self| round(wide(a) + wide(b));
                let multiply = |a: Self, b: Self| round(wide(a) * wide(b));
                let divide = |a: Self| round(wide(a) / pass.ranks as $wide);
                let pick = |a: Self, b: Self, take_b: bool| if a.is_nan() | b.is_nan() { nan } else if take_b { b } else { a };
                match op {
                    ReduceOp::Sum => zip(dst, src, add),
                    ReduceOp::Prod => zip(dst, src, multiply),
                    ReduceOp::Min => zip(dst, src, |a, b| pick(a, b, b.total_cmp(&a).is_lt())),
                    ReduceOp::Max => zip(dst, src, |a, b| pick(a, b, b.total_cmp(&a).is_gt())),
                    ReduceOp::SquareSum => zip_prepared(dst, src, pass, |a| multiply(a, a), add),
                    // Rounding must not carry a mean of finite values past the largest one.
                    ReduceOp::Mean if $divides_first => zip_prepared(dst, src, pass, divide, |a, b| {
                        if a.is_finite() && b.is_finite() { add(a, b).clamp(Self::MIN, Self::MAX) } else { add(a, b) }
                    }),
                    ReduceOp::Mean => {
                        // A power of two changes no digit, and keeps the sum of finite values finite.
                        let scale = pass.ranks.next_power_of_two() as $wide;
                        let shrink = scale.recip();
                        zip_prepared(dst, src, pass, |a| round(wide(a) * shrink), add);
                        if pass.finish {
                            map(dst, |a| round(wide(divide(a)) * scale));
                        }
                    }
                    _ => unreachable!("{op} never folds floats"),
                }
            }
        }
    )*};
}

floats! {
    f16: f32, f16::from_f32, 0x7e00, true;
    bf16: f32, bf16::from_f32, 0x7fc0, false;
    f32: f32, std::convert::identity, 0x7fc0_0000, false;
    f64: f64, std::convert::identity, 0x7ff8_0000_0000_0000, false;
}
