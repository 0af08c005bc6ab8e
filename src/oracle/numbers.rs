//! The operators on bit patterns, in wide arithmetic, for a type known at run time.

use crate::{
    Element,
    ElementType::{self, *},
    ReduceOp, bf16, f16,
};

use super::mix;

/// Evaluates `$body` with `$T` as the Rust type of `$element`.
#[doc(hidden)]
#[macro_export]
macro_rules! oracle_with_element {
    ($element:expr, $T:ident => $body:expr) => {
        $crate::oracle_with_element!(@ $element, $T, $body, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32, U32 u32, I64 i64, U64 u64,
            F16 $crate::f16, Bf16 $crate::bf16, F32 f32, F64 f64)
    };
    (@ $element:expr, $T:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $element {
            $($crate::ElementType::$variant => { type $T = $type; $body })*
            #[allow(unreachable_patterns, reason = "outside this crate, the enum is not exhaustive")]
            other => unreachable!("the oracle lacks {other}"),
        }
    };
}
pub use oracle_with_element as with_element;

pub fn from_bits<T: Element>(bits: u64) -> T {
    bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<T>()])
}

pub fn to_bits<T: Element>(value: T) -> u64 {
    let mut bytes = [0; 8];
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
    u64::from_le_bytes(bytes)
}

fn width(element: ElementType) -> u32 {
    8 * element.size() as u32
}

fn truncate(element: ElementType, bits: u64) -> u64 {
    bits & (u64::MAX >> (64 - width(element)))
}

pub fn decode(element: ElementType, bits: u64) -> f64 {
    match element {
        F16 => f16::from_bits(bits as u16).to_f64(),
        Bf16 => bf16::from_bits(bits as u16).to_f64(),
        F32 => f32::from_bits(bits as u32).into(),
        _ => f64::from_bits(bits),
    }
}

/// Rounding twice is harmless here, since each format has over twice the bits of the next.
pub fn encode(element: ElementType, value: f64) -> u64 {
    let value = if value.is_nan() { f64::NAN } else { value };
    match element {
        F16 => f16::from_f32(value as f32).to_bits().into(),
        Bf16 => bf16::from_f32(value as f32).to_bits().into(),
        F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// Equal bits, or both NaN.
pub fn same(element: ElementType, a: u64, b: u64) -> bool {
    a == b || (element.is_float() && decode(element, a).is_nan() && decode(element, b).is_nan())
}

/// A plain loop over the ranks' values.
pub fn reduce(element: ElementType, op: ReduceOp, values: &[u64]) -> u64 {
    if element.is_float() { reduce_floats(element, op, values) } else { reduce_integers(element, op, values) }
}

fn reduce_integers(element: ElementType, op: ReduceOp, values: &[u64]) -> u64 {
    let spare = 128 - width(element);
    let signed = matches!(element, I8 | I16 | I32 | I64);
    let mut wide =
        values.iter().map(|&bits| if signed { i128::from(bits) << spare >> spare } else { bits.into() });
    let result = match op {
        ReduceOp::Sum => wide.sum(),
        ReduceOp::Prod => wide.fold(1, i128::wrapping_mul),
        ReduceOp::Min => wide.fold(i128::MAX, i128::min),
        ReduceOp::Max => wide.fold(i128::MIN, i128::max),
        ReduceOp::SquareSum => wide.map(|x| x.wrapping_mul(x)).fold(0, i128::wrapping_add),
        ReduceOp::LogicalAnd => wide.all(|x| x != 0).into(),
        ReduceOp::LogicalOr => wide.any(|x| x != 0).into(),
        ReduceOp::BitAnd => wide.fold(-1, |a, b| a & b),
        ReduceOp::BitOr => wide.fold(0, |a, b| a | b),
        ReduceOp::BitXor => wide.fold(0, |a, b| a ^ b),
        _ => unreachable!("the oracle lacks {op} of integers"),
    };
    truncate(element, result as u64)
}

fn reduce_floats(element: ElementType, op: ReduceOp, values: &[u64]) -> u64 {
    let round = |value: f64| decode(element, encode(element, value));
    let add = |a: f64, b: f64| round(a + b);
    let (wide, count) = (values.iter().map(|&bits| decode(element, bits)), values.len() as f64);
    let least = |a: f64, b: f64| if a.is_nan() || a < b || (a == b && a.is_sign_negative()) { a } else { b };
    let saturating =
        |a: f64, b: f64| if (a + b).is_finite() { add(a, b).clamp(-65504.0, 65504.0) } else { a + b };
    let result = match op {
        ReduceOp::Sum => wide.reduce(add),
        ReduceOp::Prod => wide.reduce(|a, b| round(a * b)),
        ReduceOp::Min => wide.reduce(least),
        ReduceOp::Max => wide.reduce(|a, b| -least(-a, -b)),
        ReduceOp::SquareSum => wide.map(|x| round(x * x)).reduce(add),
        ReduceOp::Mean if element == F16 => wide.map(|x| round(x / count)).reduce(saturating),
        ReduceOp::Mean => {
            let scale = values.len().next_power_of_two() as f64;
            wide.map(|x| round(x / scale)).reduce(add).map(|sum| round(sum / count) * scale)
        }
        _ => unreachable!("the oracle lacks {op} of floats"),
    };
    encode(element, result.unwrap_or(f64::NAN))
}

/// Values at which arithmetic tends to go wrong.
pub fn edges(element: ElementType) -> Vec<u64> {
    let sign = 1 << (width(element) - 1);
    let mut magnitudes =
        vec![0, 1, 2, 3, sign - 1, sign >> 1, (1 << (width(element) / 2)) - 1, 1 << (width(element) / 2)];
    if element.is_float() {
        let (infinity, one) = (encode(element, f64::INFINITY), encode(element, 1.0));
        let normal = 1 << infinity.trailing_zeros();
        let half_ulp = encode(element, 0.5 / normal as f64);
        magnitudes.extend([
            normal - 1,
            normal,
            normal + 1,
            one - normal,
            one - 1,
            one,
            one + 1,
            half_ulp,
            half_ulp + 1,
        ]);
        magnitudes.extend([infinity - 1, infinity, infinity + 1]);
    }
    magnitudes.into_iter().flat_map(|magnitude| [magnitude, magnitude | sign]).collect()
}

/// Any bit pattern. Ranks' values at one index often have close exponents, so that they interact.
pub fn wild(element: ElementType, edges: &[u64], rank: usize, index: usize) -> u64 {
    let (shared, own) = (mix(index as u64), mix(mix(index as u64) ^ rank as u64));
    let low =
        (u64::MAX >> (64 - width(element))) >> (width(element) / 8 + mix(own) as u32 % (width(element) / 2));
    match mix(shared) % 8 {
        0 => edges[own as usize % edges.len()],
        1 => truncate(element, own * (mix(own) % 2)),
        2..=4 => truncate(element, shared ^ (own & low) ^ (own >> 63 << (width(element) - 1))),
        _ => truncate(element, own),
    }
}

/// A float whose fold with the other ranks' is exact in any order, on any driver.
pub fn tame(element: ElementType, op: ReduceOp, ranks: usize, rank: usize, index: usize) -> u64 {
    let pick = mix(mix(index as u64) ^ rank as u64) as usize;
    // Only a few ranks count at each index, since `bf16` holds no odd integer above 256.
    let counts = (rank + index) % ranks < 8;
    let small = if counts { (pick % 9) as f64 - 4.0 } else { 0.0 };
    encode(
        element,
        match op {
            _ if index % 101 == 100 && rank == index % ranks => [f64::NAN, f64::INFINITY][pick % 2],
            ReduceOp::Prod => [1.0, -1.0, 2.0, -0.5][pick % if counts { 4 } else { 2 }],
            ReduceOp::Mean if element == F16 => {
                [0.0, 0.25, -0.5, 1.0][if counts && ranks <= 2048 { pick % 4 } else { 0 }] * ranks as f64
            }
            _ => small,
        },
    )
}
