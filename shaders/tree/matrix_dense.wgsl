// The global bin of a feature that owns `first..end`, or MISSING.
fn find_bin(row: u32, feature: u32, first: u32, end: u32) -> u32 {
    let bin = stored_bin(row, feature);
    let present = on_page(row) & ((HAS_MISSING == 0u) | (bin != params.page.missing));
    let bad = note_fault(present & (bin >= end - first), FAULT_BIN, vec4(row, feature, bin, end - first));
    return select(MISSING, first + bin, present & !bad);
}
