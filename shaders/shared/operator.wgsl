// A built-in operator. It prepares each rank's input once, combines prepared values, and finishes the
// result once. A lane is one element, however many of them share a word.
//
// SUM, MEAN, COMPARE and COPY have variants of their own. The general variant does any operator but the mean.

#if !FLOAT
#import integer_lanes
#elif BITS == 64
#import f64_lanes
#else
#import float_lanes
#endif
#needs params

// Places in `ReduceOp::ALL`.
const OP_PROD = 1u;
const OP_MIN = 2u;
const OP_MAX = 3u;
const OP_SQUARE_SUM = 5u;
const OP_LOGICAL_AND = 6u;
const OP_LOGICAL_OR = 7u;
const OP_BIT_AND = 8u;
const OP_BIT_OR = 9u;
const OP_BIT_XOR = 10u;

fn compare(a: Lane, b: Lane) -> Lane {
    return or_nan(select(a, b, less(b, a) != (params.op == OP_MAX)), a, b);
}

#if MEAN & F16
fn prepare(a: Lane) -> Lane { return divide(a, params.ranks); }
fn finish(a: Lane) -> Lane { return a; }

// Rounding must not carry a mean of finite values past the largest one.
fn combine(a: Lane, b: Lane) -> Lane {
    let sum = add(a, b);
    let finite = max(a & 0x7fffu, b & 0x7fffu) < 0x7c00u;
    return sum - u32(finite & ((sum & 0x7fffu) == 0x7c00u));
}
#elif MEAN
fn rank_bits() -> i32 { return 32 - i32(countLeadingZeros(params.ranks - 1u)); }

// A power of two changes no digit, and keeps the sum of finite values finite.
fn prepare(a: Lane) -> Lane { return multiply(a, power_of_two(-rank_bits())); }
fn combine(a: Lane, b: Lane) -> Lane { return add(a, b); }
fn finish(a: Lane) -> Lane { return multiply(divide(a, params.ranks), power_of_two(rank_bits())); }
#elif GENERAL
fn prepare(a: Lane) -> Lane {
    var prepared = select(a, multiply(a, a), params.op == OP_SQUARE_SUM);
#if !FLOAT
    prepared = select(prepared, truth(a), (params.op == OP_LOGICAL_AND) | (params.op == OP_LOGICAL_OR));
#endif
    return prepared;
}

fn combine(a: Lane, b: Lane) -> Lane {
    var result = select(add(a, b), multiply(a, b), params.op == OP_PROD);
#if !FLOAT
    result = select(result, a & b, (params.op == OP_LOGICAL_AND) | (params.op == OP_BIT_AND));
    result = select(result, a | b, (params.op == OP_LOGICAL_OR) | (params.op == OP_BIT_OR));
    result = select(result, a ^ b, params.op == OP_BIT_XOR);
#endif
    return select(result, compare(a, b), (params.op == OP_MIN) | (params.op == OP_MAX));
}

fn finish(a: Lane) -> Lane { return a; }
#endif

fn apply(a: Lane, b: Lane) -> Lane {
#if SUM
    return add(a, b);
#elif COMPARE
    return compare(a, b);
#elif COPY
    return b;
#else
    let left = select(a, prepare(a), params.raw_dst != 0u);
    let right = select(b, prepare(b), params.raw_src != 0u);
    let result = select(combine(left, right), left, params.alone != 0u);
    return select(result, finish(result), params.finish != 0u);
#endif
}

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
