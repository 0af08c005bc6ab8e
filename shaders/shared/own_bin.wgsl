// One value of a page, as its feature counts its `width` bins. It is NO_BIN if it is missing or bad.

#import faults, page
#needs cut_ptrs, params

#if SPARSE
fn own_bin_of(row: u32, feature: u32, width: u32) -> u32 {
    let page = page_of_row(params.page, row);
    let first_bin = cut_ptrs[feature];
    var low = 0u;
    var high = page.columns;
    while low < high {
        let middle = (low + high) / 2u;
        let stored = stored_bin(page, row, middle);
        note_fault(are_past_bins(page, vec4(stored)).x, FAULT_BIN, vec4(page.first_row + row, middle, stored, page.missing));
        if stored - first_bin < width {
            return stored - first_bin;
        }
        let before = are_before(vec4(stored), first_bin).x;
        low = select(low, middle + 1u, before);
        high = select(middle, high, before);
    }
    return NO_BIN;
}
#else
fn own_bin_of(row: u32, feature: u32, width: u32) -> u32 {
    let page = params.page;
    let stored = stored_bin(page, row, feature);
    var own_bin = stored;
    if is_global(page) {
        own_bin -= cut_ptrs[feature];
    }
    let present = are_present(page, vec4(stored)).x;
    let bad = note_fault(present & (own_bin >= width), FAULT_BIN, vec4(page.first_row + row, feature, stored, width));
    return select(NO_BIN, own_bin, present & !bad);
}
#endif
