// Reading a batch of rows of `f32`. Values stay bits, since drivers flush subnormals and assume no NaN.

#import f32
#needs values

// In place of a key, for a missing value.
const NO_KEY = 0xffffffffu;

struct Floats {
    // The number that errors give to the first row.
    first_row: u32,
    rows: u32,
    features: u32,
    // The number of values.
    entries: u32,
    // Unless FROM_CSR.
    row_step: u32,
    column_step: u32,
    values_at: u32,
    columns_at: u32,
}

// A key orders as its value does. There is one zero, and infinity counts as the greatest finite value.
fn value_key(value: u32) -> u32 {
    let magnitude = value & ~F32_SIGN;
    let plain = select(value - u32(value == F32_INFINITY), 0u, magnitude == 0u);
    return select(f32_key(plain), NO_KEY, magnitude > F32_INFINITY);
}

// True unless the value is missing, or a whole number from 0 and under 2^24.
fn is_bad_category(value: u32) -> bool {
    let magnitude = value & ~F32_SIGN;
    let exponent = value >> 23u;
    let whole = (exponent - 127u < 24u) & (((value << (exponent - 119u)) << 1u) == 0u);
    return !whole & (magnitude != 0u) & (magnitude <= F32_INFINITY);
}

#if FROM_CSR
#needs columns, row_ptrs

fn value_of(floats: Floats, row: u32, feature: u32) -> u32 {
    var low = row_ptrs[row];
    var high = row_ptrs[row + 1u];
    while low < high {
        let middle = (low + high) / 2u;
        let column = columns[floats.columns_at + middle];
        if column == feature {
            return values[floats.values_at + middle];
        }
        low = select(low, middle + 1u, column < feature);
        high = select(middle, high, column < feature);
    }
    return F32_NAN;
}

fn row_of_entry(floats: Floats, entry: u32) -> u32 {
    var row = 0u;
    for (var step = 1u << firstLeadingBit(floats.rows); step > 0u; step /= 2u) {
        let next = min(row + step, floats.rows);
        row = select(row, next, row_ptrs[next] <= entry);
    }
    return row;
}
#else
fn value_of(floats: Floats, row: u32, feature: u32) -> u32 {
    return values[floats.values_at + row * floats.row_step + feature * floats.column_step];
}
#endif
