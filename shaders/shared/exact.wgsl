// Arithmetic on `f32` that gives the same bits on every driver, since it is done in integers. Subnormal values count as 0,
// and there is one zero. `exact_exp` and `exact_log` are within 0.5001 of a unit in the last place; the others round as IEEE 754 does.

#import f32, u64

fn normal_bits(bits: u32) -> u32 {
    return select(bits, 0u, (bits & F32_INFINITY) == 0u);
}

fn bits_of(value: f32) -> u32 {
    return normal_bits(bitcast<u32>(value));
}

fn float_of(bits: u32) -> f32 {
    return bitcast<f32>(normal_bits(bits));
}

fn exact_add(a: f32, b: f32) -> f32 {
    return float_of(f32_add(bits_of(a), bits_of(b)));
}

fn exact_subtract(a: f32, b: f32) -> f32 {
    return float_of(f32_add(bits_of(a), bits_of(b) ^ F32_SIGN));
}

fn exact_multiply(a: f32, b: f32) -> f32 {
    return float_of(f32_multiply(bits_of(a), bits_of(b)));
}

fn exact_divide(a: f32, b: f32) -> f32 {
    let dividend = bits_of(a) ^ (bits_of(b) & F32_SIGN);
    let divisor = bits_of(b) & ~F32_SIGN;
    if divisor - 1u < F32_INFINITY - 1u {
        return float_of(f32_divide(dividend, divisor));
    }
    // 0 and infinity are each other's reciprocals, and NaN is its own.
    return float_of(f32_multiply(dividend, select(F32_INFINITY - divisor, F32_NAN, divisor > F32_INFINITY)));
}

fn exact_sqrt(a: f32) -> f32 {
    let bits = bits_of(a);
    let exponent = bits >> 23u;
    var rest = f32_significand(bits & ~F32_SIGN) << (8u - exponent % 2u);
    var root = 0u;
    var remainder = 0u;
    for (var digit = 0u; digit < 26u; digit++) {
        remainder = (remainder << 2u) | (rest >> 30u);
        rest <<= 2u;
        let fits = remainder > 4u * root;
        remainder -= select(0u, 4u * root + 1u, fits);
        root = 2u * root + u32(fits);
    }
    let finite = f32_round(i32((exponent + 127u) / 2u) + 5, 2u * root + u32(remainder != 0u));
    return float_of(select(select(finite, bits, (bits == 0u) | (bits == F32_INFINITY)), F32_NAN, bits > F32_INFINITY));
}

// The upper half of the product, less up to 2.
fn multiply_high(a: U64, b: U64) -> U64 {
    let middle = u64_add(U64(multiply_wide(a.y, b.x).y, 0u), U64(multiply_wide(a.x, b.y).y, 0u));
    return u64_add(multiply_wide(a.y, b.y), middle);
}

fn negated_if(value: U64, is_negative: bool) -> U64 {
    return select(value, u64_subtract(U64(), value), is_negative);
}

// A magnitude under 256, in units of 2^-55.
fn in_fixed_point(magnitude: u32) -> U64 {
    return u64_shift_right(U64(0u, f32_significand(magnitude) << 7u), u32(clamp(134 - f32_exponent(magnitude), 0, 63)));
}

fn exact_exp(a: f32) -> f32 {
    let bits = bits_of(a);
    // Past 128, the result is 0 or infinity. This is the power of 2, in units of 2^-54.
    let power = negated_if(multiply_high(in_fixed_point(min(bits & ~F32_SIGN, 0x43000000u)), U64(0x5c17f0bcu, 0xb8aa3b29u)), bits >= F32_SIGN);
    let fraction = u64_shift_left(power, 10u);
    // The Taylor series of 2^fraction, in units of 2^-62.
    var sum = U64(0x00605865u, 0x00000000u);
    sum = u64_add(U64(0x070ef594u, 0x00000000u), multiply_high(sum, fraction));
    sum = u64_add(U64(0x7a32b1cdu, 0x00000000u), multiply_high(sum, fraction));
    sum = u64_add(U64(0x933d4563u, 0x00000007u), multiply_high(sum, fraction));
    sum = u64_add(U64(0x494f4e58u, 0x0000006du), multiply_high(sum, fraction));
    sum = u64_add(U64(0x0088e972u, 0x0000058bu), multiply_high(sum, fraction));
    sum = u64_add(U64(0x7f8b1162u, 0x00003ff9u), multiply_high(sum, fraction));
    sum = u64_add(U64(0x25f0d8f1u, 0x00028612u), multiply_high(sum, fraction));
    sum = u64_add(U64(0xe78a6731u, 0x0015d87fu), multiply_high(sum, fraction));
    sum = u64_add(U64(0x7dd273b9u, 0x009d955bu), multiply_high(sum, fraction));
    sum = u64_add(U64(0xe09417f1u, 0x038d611au), multiply_high(sum, fraction));
    sum = u64_add(U64(0xc162c754u, 0x0f5fdeffu), multiply_high(sum, fraction));
    sum = u64_add(U64(0xf473de6bu, 0x2c5c85fdu), multiply_high(sum, fraction));
    sum = u64_add(U64(0x00000000u, 0x40000000u), multiply_high(sum, fraction));
    return float_of(select(f32_of_whole(sum, (bitcast<i32>(power.y) >> 22u) - 62), F32_NAN, (bits & ~F32_SIGN) > F32_INFINITY));
}

fn exact_log(a: f32) -> f32 {
    let bits = bits_of(a);
    // The value is m * 2^power, with m near 1. Then log m is twice atanh s, where s is (m - 1) / (m + 1).
    let significand = f32_significand(bits & ~F32_SIGN);
    let is_high = significand > 0xb504f3u;
    let one = select(0x800000u, 0x1000000u, is_high);
    let power = i32(bits >> 23u) - select(127, 126, is_high);
    var remainder = max(significand, one) - min(significand, one);
    var s = U64();
    for (var digit = 0u; digit < 10u; digit++) {
        let division = next_digit(vec2(0u, remainder), significand + one, 6u);
        s = u64_shift_left(s, 6u) | U64(division.x << 4u, 0u);
        remainder = division.y;
    }
    let square = multiply_high(s, s);
    // The series of atanh s over s, in units of 2^-62.
    var sum = U64(0xc3c3c3c4u, 0x03c3c3c3u);
    sum = u64_add(U64(0x44444444u, 0x04444444u), multiply_high(sum, square));
    sum = u64_add(U64(0xec4ec4ecu, 0x04ec4ec4u), multiply_high(sum, square));
    sum = u64_add(U64(0x1745d174u, 0x05d1745du), multiply_high(sum, square));
    sum = u64_add(U64(0x1c71c71cu, 0x071c71c7u), multiply_high(sum, square));
    sum = u64_add(U64(0x24924925u, 0x09249249u), multiply_high(sum, square));
    sum = u64_add(U64(0xcccccccdu, 0x0cccccccu), multiply_high(sum, square));
    sum = u64_add(U64(0x55555555u, 0x15555555u), multiply_high(sum, square));
    sum = u64_add(U64(0x00000000u, 0x40000000u), multiply_high(sum, square));
    // In units of 2^-55.
    let whole = multiply_high(U64(0u, u32(abs(power)) << 23u), U64(0xd1cf79acu, 0xb17217f7u));
    let total = u64_add(negated_if(whole, power < 0), negated_if(u64_shift_right(multiply_high(sum, s), 6u), is_high));
    let special = select(select(F32_NAN, F32_INFINITY, bits == F32_INFINITY), F32_SIGN | F32_INFINITY, bits == 0u);
    return float_of(select(special, f32_of_whole(total, -55), bits - 1u < F32_INFINITY - 1u));
}
