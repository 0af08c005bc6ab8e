// IEEE 754 binary32 on the bits, rounding to nearest even and keeping subnormals, so that every
// driver gives the host's result. Every NaN comes out as F32_NAN.

#import u64

const F32_SIGN = 0x80000000u;
const F32_INFINITY = 0x7f800000u;
const F32_NAN = 0x7fc00000u;

fn f32_is_finite(a: u32) -> bool {
    return (a & ~F32_SIGN) < F32_INFINITY;
}

// Shifts right, and sets the lowest bit if any set bit was lost.
fn shift_sticky(value: u32, count: u32) -> u32 {
    let n = min(count, 31u);
    return (value >> n) | u32((value & ((1u << n) - 1u)) != 0u);
}

// Rounds `significand * 2^(exponent - bias - 31)` to a format with `fraction` stored bits.
fn round_to_format(exponent: i32, significand: u32, fraction: u32, infinite_exponent: i32) -> u32 {
    let zeros = countLeadingZeros(significand | 1u);
    let normal_exponent = exponent - i32(zeros);
    let stored_exponent = clamp(normal_exponent, 1, infinite_exponent);
    let aligned = shift_sticky(significand << zeros, u32(max(1 - normal_exponent, 0)));
    let kept = aligned >> (31u - fraction);
    let half = 1u << (30u - fraction);
    let up = u32((aligned & (2u * half - 1u)) + (kept & 1u) > half);
    // The leading bit of `kept` adds the last 1 to the exponent.
    let bits = (u32(stored_exponent - 1) << fraction) + kept + up;
    return select(min(bits, u32(infinite_exponent) << fraction), 0u, significand == 0u);
}

fn f32_round(exponent: i32, significand: u32) -> u32 {
    return round_to_format(exponent, significand, 23u, 255);
}

fn f32_exponent(magnitude: u32) -> i32 {
    return max(i32(magnitude >> 23u), 1);
}

fn f32_significand(magnitude: u32) -> u32 {
    return (magnitude & 0x7fffffu) | select(0x800000u, 0u, magnitude < 0x800000u);
}

fn f32_add(a: u32, b: u32) -> u32 {
    let large = max(a & ~F32_SIGN, b & ~F32_SIGN);
    let small = min(a & ~F32_SIGN, b & ~F32_SIGN);
    let opposite = (a ^ b) >= F32_SIGN;
    let top = f32_significand(large) << 7u;
    let bottom = shift_sticky(f32_significand(small) << 7u, u32(f32_exponent(large) - f32_exponent(small)));
    let sum = select(top + bottom, top - bottom, opposite);
    let sign = select(select(b, a, (a & ~F32_SIGN) == large), a & b, sum == 0u) & F32_SIGN;
    let magnitude = select(f32_round(f32_exponent(large) + 1, sum), F32_INFINITY, large == F32_INFINITY);
    return select(sign | magnitude, F32_NAN, (large > F32_INFINITY) | (opposite & (small == F32_INFINITY)));
}

// A magnitude with the leading bit of its significand moved to bit 31.
struct F32Parts {
    exponent: i32,
    significand: u32,
}

fn f32_parts(magnitude: u32) -> F32Parts {
    let significand = f32_significand(magnitude);
    let zeros = countLeadingZeros(significand | 1u);
    return F32Parts(f32_exponent(magnitude) + 8 - i32(zeros), significand << zeros);
}

fn f32_multiply(a: u32, b: u32) -> u32 {
    let large = max(a & ~F32_SIGN, b & ~F32_SIGN);
    let small = min(a & ~F32_SIGN, b & ~F32_SIGN);
    let x = f32_parts(large);
    let y = f32_parts(small);
    let product = multiply_wide(x.significand, y.significand);
    let finite = f32_round(x.exponent + y.exponent - 126, product.y | u32(product.x != 0u));
    let magnitude = select(finite, F32_INFINITY, large == F32_INFINITY);
    let invalid = (large > F32_INFINITY) | ((large == F32_INFINITY) & (small == 0u));
    return select(((a ^ b) & F32_SIGN) | magnitude, F32_NAN, invalid);
}

// Appends `bits` bits to a quotient (x), given the remainder so far (y).
fn next_digit(division: vec2<u32>, divisor: u32, bits: u32) -> vec2<u32> {
    let dividend = division.y << bits;
    let digit = dividend / divisor;
    return vec2((division.x << bits) + digit, dividend - digit * divisor);
}

// `b` is positive and finite.
fn f32_divide(a: u32, b: u32) -> u32 {
    let magnitude = a & ~F32_SIGN;
    let x = f32_parts(magnitude);
    let y = f32_parts(b);
    let divisor = y.significand >> 8u;
    var division = next_digit(vec2(0u, x.significand >> 8u), divisor, 8u);
    division = next_digit(next_digit(next_digit(division, divisor, 8u), divisor, 8u), divisor, 6u);
    let finite = f32_round(x.exponent - y.exponent + 128, division.x | u32(division.y != 0u));
    return select((a & F32_SIGN) | finite, select(F32_NAN, a, magnitude == F32_INFINITY), magnitude >= F32_INFINITY);
}

// The nearest `f32` to a signed number of units of 2^unit.
fn f32_of_whole(sum: U64, unit: i32) -> u32 {
    let magnitude = u64_abs(sum);
    let zeros = u64_leading_zeros(magnitude | U64(1u, 0u));
    let aligned = u64_shift_left(magnitude, zeros);
    let exponent = unit + 190 - i32(zeros);
    return (sum.y & F32_SIGN) | f32_round(exponent, aligned.y | u32(aligned.x != 0u));
}

// Keys compare, as unsigned integers, the way that the floats do, with -0 below +0.
fn f32_key(a: u32) -> u32 {
    return select(a | F32_SIGN, ~a, a >= F32_SIGN);
}
