// Gradients as 64-bit fixed point. The unit is a power of two, so conversions need only shifts and give
// the same bits on every driver. With the largest magnitude below 2^k and at most 2^row_bits rows in
// the job, the unit is 2^(k + row_bits - 62), and no sum reaches 2^63.

@group(0) @binding(6) var<storage, read> scale: Scale;

// A gradient sum in xy and a hessian sum in zw.
alias Sums = vec4<u32>;

fn sums_add(a: Sums, b: Sums) -> Sums {
    return Sums(u64_add(a.xy, b.xy), u64_add(a.zw, b.zw));
}

fn sums_subtract(a: Sums, b: Sums) -> Sums {
    return Sums(u64_subtract(a.xy, b.xy), u64_subtract(a.zw, b.zw));
}

// The biased exponents of the units of gradients and hessians, plus 61.
var<private> unit_exponents: vec2<i32>;

// A kernel calls this first.
fn load_scale() {
    unit_exponents = vec2(f32_exponent(scale.bounds.x), f32_exponent(scale.bounds.y)) + i32(row_bits(scale));
}

// A positive hessian is at least one unit, so that a row that has weight never looks as if it had none.
fn quantise_pair(pair: vec2<u32>) -> Sums {
    let hessian = quantise(pair.y, unit_exponents.y);
    let vanishes = (bitcast<i32>(pair.y) > 0) & all(hessian == U64());
    return Sums(quantise(pair.x, unit_exponents.x), hessian | U64(u32(vanishes), 0u));
}

// Rounds halves away from zero.
fn quantise(value: u32, unit_exponent: i32) -> U64 {
    let magnitude = value & ~F32_SIGN;
    let shift = f32_exponent(magnitude) - unit_exponent + 38;
    let dropped = u32(clamp(-shift, 0, 31));
    let kept = (f32_significand(magnitude) + ((1u << dropped) >> 1u)) >> dropped;
    let fixed = u64_shift_left(U64(kept, 0u), u32(clamp(shift, 0, 38)));
    return select(fixed, u64_subtract(U64(), fixed), value >= F32_SIGN);
}

// The nearest `f32`, as bits.
fn dequantise(sum: U64, unit_exponent: i32) -> u32 {
    let magnitude = select(sum, u64_subtract(U64(), sum), sum.y >= F32_SIGN);
    let zeros = u64_leading_zeros(magnitude | U64(1u, 0u));
    let aligned = u64_shift_left(magnitude, zeros);
    let exponent = unit_exponent + 2 - i32(zeros);
    return (sum.y & F32_SIGN) | f32_round(exponent, aligned.y | u32(aligned.x != 0u));
}
