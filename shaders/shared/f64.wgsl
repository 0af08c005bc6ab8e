// IEEE 754 binary64 on pairs of words, as `f32.wgsl` does it for binary32.

#import u64

const F64_SIGN = U64(0u, 0x80000000u);
const F64_INFINITY = U64(0u, 0x7ff00000u);
const F64_NAN = U64(0u, 0x7ff80000u);

fn f64_is_nan(a: U64) -> bool {
    return u64_less(F64_INFINITY, a & ~F64_SIGN);
}

fn u64_shift_sticky(value: U64, count: u32) -> U64 {
    let n = min(count, 63u);
    let shifted = u64_shift_right(value, n);
    return shifted | U64(u32(any(u64_shift_left(shifted, n) != value)), 0u);
}

// Rounds `significand * 2^(exponent - 1023 - 63)`.
fn f64_round(exponent: i32, significand: U64) -> U64 {
    let zeros = u64_leading_zeros(significand | U64(1u, 0u));
    let normal_exponent = exponent - i32(zeros);
    let aligned = u64_shift_sticky(u64_shift_left(significand, zeros), u32(max(1 - normal_exponent, 0)));
    let kept = u64_shift_right(aligned, 11u);
    let up = u32((aligned.x & 0x7ffu) + (kept.x & 1u) > 0x400u);
    let bits = u64_add(kept, U64(up, u32(max(normal_exponent, 1) - 1) << 20u));
    return select(select(bits, F64_INFINITY, normal_exponent >= 2047), U64(), u64_is_zero(significand));
}

fn f64_exponent(magnitude: U64) -> i32 {
    return max(i32(magnitude.y >> 20u), 1);
}

fn f64_significand(magnitude: U64) -> U64 {
    return U64(magnitude.x, (magnitude.y & 0xfffffu) | select(0x100000u, 0u, magnitude.y < 0x100000u));
}

fn f64_add(a: U64, b: U64) -> U64 {
    let swap = u64_less(a & ~F64_SIGN, b & ~F64_SIGN);
    let large = select(a, b, swap) & ~F64_SIGN;
    let small = select(b, a, swap) & ~F64_SIGN;
    let opposite = (a.y ^ b.y) >= F64_SIGN.y;
    let top = u64_shift_left(f64_significand(large), 10u);
    let gap = u32(f64_exponent(large) - f64_exponent(small));
    let bottom = u64_shift_sticky(u64_shift_left(f64_significand(small), 10u), gap);
    let sum = select(u64_add(top, bottom), u64_subtract(top, bottom), opposite);
    let sign = select(select(a, b, swap), a & b, u64_is_zero(sum)) & F64_SIGN;
    let magnitude = select(f64_round(f64_exponent(large) + 1, sum), F64_INFINITY, all(large == F64_INFINITY));
    return select(sign | magnitude, F64_NAN, f64_is_nan(large) | (opposite & all(small == F64_INFINITY)));
}

// A magnitude with the leading bit of its significand moved to bit 63.
struct F64Parts {
    exponent: i32,
    significand: U64,
}

fn f64_parts(magnitude: U64) -> F64Parts {
    let significand = f64_significand(magnitude);
    let zeros = u64_leading_zeros(significand | U64(1u, 0u));
    return F64Parts(f64_exponent(magnitude) + 11 - i32(zeros), u64_shift_left(significand, zeros));
}

// The high half of a 128-bit product, with the low half as a sticky bit.
fn u64_multiply_sticky(a: U64, b: U64) -> U64 {
    let low = multiply_wide(a.x, b.x);
    let first = u64_add(multiply_wide(a.y, b.x), U64(low.y, 0u));
    let second = u64_add(multiply_wide(a.x, b.y), U64(first.x, 0u));
    let high = u64_add(u64_add(multiply_wide(a.y, b.y), U64(first.y, 0u)), U64(second.y, 0u));
    return high | U64(u32((low.x | second.x) != 0u), 0u);
}

fn f64_multiply(a: U64, b: U64) -> U64 {
    let x = f64_parts(a & ~F64_SIGN);
    let y = f64_parts(b & ~F64_SIGN);
    let infinite = all((a & ~F64_SIGN) == F64_INFINITY) | all((b & ~F64_SIGN) == F64_INFINITY);
    let product = u64_multiply_sticky(x.significand, y.significand);
    let magnitude = select(f64_round(x.exponent + y.exponent - 1022, product), F64_INFINITY, infinite);
    let invalid = f64_is_nan(a) | f64_is_nan(b) | (infinite & u64_is_zero(product));
    return select(((a ^ b) & F64_SIGN) | magnitude, F64_NAN, invalid);
}

// Long division in 16-bit digits, so `count` is from 1 to 65,535.
fn f64_divide_by_count(a: U64, count: u32) -> U64 {
    let magnitude = a & ~F64_SIGN;
    let x = f64_parts(magnitude);
    let high = x.significand.y / count;
    let upper = ((x.significand.y - high * count) << 16u) | (x.significand.x >> 16u);
    let lower = ((upper % count) << 16u) | (x.significand.x & 0xffffu);
    // The quotient has room for this many more bits, and needs them to keep 53.
    let extra = 31u - countLeadingZeros(count);
    let last = (lower % count) << extra;
    let whole = u64_shift_left(U64(((upper / count) << 16u) | (lower / count), high), extra);
    let finite = f64_round(x.exponent - i32(extra), whole | U64((last / count) | u32(last % count != 0u), 0u));
    return select((a & F64_SIGN) | finite, select(a, F64_NAN, f64_is_nan(a)), magnitude.y >= F64_INFINITY.y);
}
