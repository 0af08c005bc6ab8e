// The gradient pairs that a histogram sums, checked and in fixed point.

#import faults, fixed_point, page, scale, sums, terms

// What every row is checked against and quantised by.
struct Quantiser {
    units: vec2<i32>,
    greatest_exponents: vec2<u32>,
    // The grower has done both already.
    are_coded: bool,
}

fn new_quantiser(scale: Scale, are_coded: bool) -> Quantiser {
    note_fault(row_bits(scale) > MAX_ROW_BITS, FAULT_JOB_ROWS, vec4(job_rows(scale), 0u, 0u));
    return Quantiser(unit_powers(scale), max(scale.bounds >> vec2(23u), vec2(1u)), are_coded);
}

#if LEAN
fn is_on_page(page: Page, row_id: u32) -> bool {
    return true;
}
#else
// This is all the work that a page does on another page's row.
fn is_on_page(page: Page, row_id: u32) -> bool {
    note_fault(row_id >= page.matrix_rows, FAULT_ROW, vec4(row_id, page.matrix_rows, 0u, 0u));
    return row_id - page.first_row < page.rows;
}
#endif

// Zero for a bad pair.
fn term_of(quantiser: Quantiser, row_id: u32, pair: vec2<u32>) -> Term {
#if NARROW
    return bitcast<Term>(vec2(bitcast<i32>(pair.x) >> SHIFT_BITS, bitcast<i32>(pair.y) >> SHIFT_BITS));
#elif LEAN
    return decode_pair(pair);
#else
    if quantiser.are_coded {
        return decode_pair(pair);
    }
    let exponents = (pair >> vec2(23u)) & vec2(0xffu);
    let kind = select(FAULT_OVER_SCALE, FAULT_NOT_FINITE, any(exponents == vec2(0xffu)));
    let bad = note_fault(any(exponents > quantiser.greatest_exponents), kind, vec4(row_id, pair, 0u));
    return select(decode_pair(encode_pair(pair, quantiser.units)), Sums(), bad);
#endif
}
