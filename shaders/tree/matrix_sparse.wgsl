// The global bin of a feature that owns `first..end`, or MISSING.
fn find_bin(row: u32, feature: u32, first: u32, end: u32) -> u32 {
    var found = MISSING;
    var low = 0u;
    var high = params.page.columns;
    while low < high {
        let middle = (low + high) / 2u;
        let bin = stored_bin(row, middle);
        note_fault(on_page(row) & (bin > params.page.missing), FAULT_BIN, vec4(row, middle, bin, params.page.missing));
        found = select(found, bin, (bin >= first) & (bin < end));
        low = select(low, middle + 1u, bin < first);
        high = select(middle, high, bin < first);
    }
    return found;
}
