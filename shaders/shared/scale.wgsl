// What the fixed-point unit follows from.

#import u64

// The row count is in two parts, so that the sums over 4,096 ranks fit in words.
const ROW_PART_BITS = 20u;
// With more rows, fewer than 22 bits would be left for one gradient.
const MAX_ROW_BITS = 40u;

struct Scale {
    // The largest magnitudes of a gradient and a hessian, as the bits of `f32`.
    bounds: vec2<u32>,
    rows_low: u32,
    rows_high: u32,
}

fn job_rows(scale: Scale) -> U64 {
    return u64_add(U64(scale.rows_low, 0u), u64_shift_left(U64(scale.rows_high, 0u), ROW_PART_BITS));
}

// The least r for which the job has at most 2^r rows.
fn row_bits(scale: Scale) -> u32 {
    let rows = job_rows(scale);
    let last_row = u64_subtract(rows, U64(1u, 0u));
    return select(64u - u64_leading_zeros(last_row | U64(1u, 0u)), 0u, (rows.y == 0u) & (rows.x <= 1u));
}
