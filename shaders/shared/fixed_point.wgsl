// Gradients as 64-bit fixed point. The unit is a power of two, so conversions need only shifts and give
// the same bits on every driver. With the largest magnitude below 2^k and at most 2^row_bits rows in
// the job, the unit is 2^(k + row_bits - 62), and no sum reaches 2^63.

#import f32, scale, sums, u64

// The base-2 logarithms of the units of gradients and hessians.
fn unit_powers(scale: Scale) -> vec2<i32> {
    return vec2(f32_exponent(scale.bounds.x), f32_exponent(scale.bounds.y)) + i32(row_bits(scale)) - 188;
}

// A positive hessian is at least one unit, so that a row that has weight never looks as if it had none.
fn quantise_pair(pair: vec2<u32>, units: vec2<i32>) -> Sums {
    let hessian = quantise(pair.y, units.y);
    let vanishes = (bitcast<i32>(pair.y) > 0) & all(hessian == U64());
    return Sums(quantise(pair.x, units.x), hessian | U64(u32(vanishes), 0u));
}

// Rounds halves away from zero.
fn quantise(value: u32, unit: i32) -> U64 {
    let magnitude = value & ~F32_SIGN;
    let shift = f32_exponent(magnitude) - unit - 150;
    let dropped = u32(clamp(-shift, 0, 31));
    let kept = (f32_significand(magnitude) + ((1u << dropped) >> 1u)) >> dropped;
    let fixed = u64_shift_left(U64(kept, 0u), u32(clamp(shift, 0, 38)));
    return select(fixed, u64_subtract(U64(), fixed), value >= F32_SIGN);
}

// The nearest `f32`, as bits.
fn dequantise(sum: U64, unit: i32) -> u32 {
    let magnitude = u64_abs(sum);
    let zeros = u64_leading_zeros(magnitude | U64(1u, 0u));
    let aligned = u64_shift_left(magnitude, zeros);
    let exponent = unit + 190 - i32(zeros);
    return (sum.y & F32_SIGN) | f32_round(exponent, aligned.y | u32(aligned.x != 0u));
}
