fn add_row(node: u32, row: u32, sums: Sums) {
    var previous = stored_bin(row, max(params.first_column, 1u) - 1u);
    for (var column = params.first_column; column < params.end_column; column++) {
        let bin = stored_bin(row, column);
        note_fault((column > 0u) & (bin <= previous) & (bin < params.bins), FAULT_UNSORTED_ROW, vec4(row, previous, bin, 0u));
        note_fault(bin > params.bins, FAULT_BIN, vec4(row, column, bin, params.bins));
        if bin < params.bins {
            add_to_histogram(node, bin, sums);
        }
        previous = bin;
    }
}
