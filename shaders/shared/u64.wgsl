// 64-bit integers as pairs of words, low word first.

alias U64 = vec2<u32>;

fn u64_add(a: U64, b: U64) -> U64 {
    let low = a.x + b.x;
    return U64(low, a.y + b.y + u32(low < a.x));
}

fn u64_subtract(a: U64, b: U64) -> U64 {
    return U64(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

// The magnitude of a signed value.
fn u64_abs(a: U64) -> U64 {
    return select(a, u64_subtract(U64(), a), bitcast<i32>(a.y) < 0);
}

fn u64_less(a: U64, b: U64) -> bool {
    return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x));
}

fn u64_is_zero(a: U64) -> bool {
    return (a.x | a.y) == 0u;
}

fn u64_leading_zeros(a: U64) -> u32 {
    return select(countLeadingZeros(a.y), 32u + countLeadingZeros(a.x), a.y == 0u);
}

// `count` is below 64. WGSL shifts by the count modulo 32, hence the carry in two steps.
fn u64_shift_left(a: U64, count: u32) -> U64 {
    let n = count & 31u;
    let shifted = U64(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n)));
    return select(shifted, U64(0u, shifted.x), count >= 32u);
}

// `count` is below 64.
fn u64_shift_right(a: U64, count: u32) -> U64 {
    let n = count & 31u;
    let shifted = U64((a.x >> n) | ((a.y << 1u) << (31u - n)), a.y >> n);
    return select(shifted, U64(shifted.y, 0u), count >= 32u);
}

fn multiply_wide(a: u32, b: u32) -> U64 {
    let low = (a & 0xffffu) * (b & 0xffffu);
    let first = (a >> 16u) * (b & 0xffffu) + (low >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return U64(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}
