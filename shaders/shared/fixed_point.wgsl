// Gradients as 64-bit fixed point. The unit is a power of two, so conversions need only shifts and give
// the same bits on every driver. With the largest magnitude below 2^k and at most 2^row_bits rows in
// the job, the unit is 2^(k + row_bits - 62), and no sum reaches 2^63.

#import f32, scale, sums, u64

// The base-2 logarithms of the units of gradients and hessians.
fn unit_powers(scale: Scale) -> vec2<i32> {
    return vec2(f32_exponent(scale.bounds.x), f32_exponent(scale.bounds.y)) + i32(row_bits(scale)) - 188;
}

// A *code* is a whole number of units in one word: a signed number of 26 bits, and under it how far to shift that left.
const SHIFT_BITS = 6u;

fn code_of(whole: u32, shift: u32, is_negative: bool) -> u32 {
    return (select(whole, 0u - whole, is_negative) << SHIFT_BITS) | shift;
}

// Rounds halves away from zero.
fn encode(value: u32, unit: i32) -> u32 {
    let magnitude = value & ~F32_SIGN;
    let shift = f32_exponent(magnitude) - unit - 150;
    let dropped = u32(clamp(-shift, 0, 31));
    let kept = (f32_significand(magnitude) + ((1u << dropped) >> 1u)) >> dropped;
    return code_of(kept, u32(clamp(shift, 0, 38)), value >= F32_SIGN);
}

// A positive hessian is at least one unit, so that a row that has weight never looks as if it had none.
fn encode_pair(pair: vec2<u32>, units: vec2<i32>) -> vec2<u32> {
    let hessian = encode(pair.y, units.y);
    let vanishes = (bitcast<i32>(pair.y) > 0) & (hessian == 0u);
    return vec2(encode(pair.x, units.x), hessian | (u32(vanishes) << SHIFT_BITS));
}

fn decode(code: u32) -> U64 {
    let signed = bitcast<i32>(code);
    return u64_shift_left(bitcast<U64>(vec2(signed >> SHIFT_BITS, signed >> 31u)), code % (1u << SHIFT_BITS));
}

fn decode_pair(codes: vec2<u32>) -> Sums {
    return Sums(decode(codes.x), decode(codes.y));
}
