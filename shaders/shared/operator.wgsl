// A built-in operator. It prepares each rank's input once, combines prepared values, and finishes the
// result once. A lane is one element, however many of them share a word.

#if !FLOAT
#import integer_lanes
#elif BITS == 64
#import f64_lanes
#else
#import float_lanes
#endif
#needs params

fn combine(a: Lane, b: Lane) -> Lane {
#if MEAN & F16
    // Rounding must not carry a mean of finite values past the largest one.
    let sum = add(a, b);
    let finite = max(a & 0x7fffu, b & 0x7fffu) < 0x7c00u;
    return sum - u32(finite & ((sum & 0x7fffu) == 0x7c00u));
#elif SUM | MEAN | SQUARE_SUM
    return add(a, b);
#elif PROD
    return multiply(a, b);
#elif MIN
    return or_nan(select(a, b, less(b, a)), a, b);
#elif MAX
    return or_nan(select(a, b, less(a, b)), a, b);
#elif BIT_AND | LOGICAL_AND
    return a & b;
#elif BIT_OR | LOGICAL_OR
    return a | b;
#elif BIT_XOR
    return a ^ b;
#elif COPY
    return b;
#endif
}

#if MEAN & !F16
fn rank_bits() -> i32 {
    return 32 - i32(countLeadingZeros(params.ranks - 1u));
}
#endif

#if MEAN | SQUARE_SUM | LOGICAL_AND | LOGICAL_OR
fn prepare(a: Lane) -> Lane {
#if MEAN & F16
    return divide(a, params.ranks);
#elif MEAN
    // A power of two changes no digit, and keeps the sum of finite values finite.
    return multiply(a, power_of_two(-rank_bits()));
#elif SQUARE_SUM
    return multiply(a, a);
#else
    return truth(a);
#endif
}

fn finish(a: Lane) -> Lane {
#if MEAN & !F16
    return multiply(divide(a, params.ranks), power_of_two(rank_bits()));
#else
    return a;
#endif
}

fn apply(a: Lane, b: Lane) -> Lane {
    let left = select(a, prepare(a), params.raw_dst != 0u);
    let right = select(b, prepare(b), params.raw_src != 0u);
    let result = select(combine(left, right), left, params.alone != 0u);
    return select(result, finish(result), params.finish != 0u);
}
#else
fn apply(a: Lane, b: Lane) -> Lane { return combine(a, b); }
#endif

#if BITS == 8
fn apply_byte(a: u32, b: u32, shift: u32) -> u32 {
    return (apply((a >> shift) & 0xffu, (b >> shift) & 0xffu) & 0xffu) << shift;
}

fn apply_word(a: u32, b: u32) -> u32 {
    return apply_byte(a, b, 0u) | apply_byte(a, b, 8u) | apply_byte(a, b, 16u) | apply_byte(a, b, 24u);
}
#elif BITS == 16
fn apply_word(a: u32, b: u32) -> u32 {
    return (apply(a & 0xffffu, b & 0xffffu) & 0xffffu) | (apply(a >> 16u, b >> 16u) << 16u);
}
#elif BITS == 32
fn apply_word(a: u32, b: u32) -> u32 { return apply(a, b); }
#endif

// Applies the operator to all the lanes of two words.
fn apply_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
#if BITS == 64
    return apply(a, b);
#else
    return vec2(apply_word(a.x, b.x), apply_word(a.y, b.y));
#endif
}
