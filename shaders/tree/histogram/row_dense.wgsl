fn add_row(node: u32, row: u32, sums: Sums) {
    var first = cut_ptrs[params.first_column];
    for (var feature = params.first_column; feature < params.end_column; feature++) {
        let end = cut_ptrs[feature + 1u];
        let bin = find_bin(row, feature, first, end);
        if bin != MISSING {
            add_to_histogram(node, bin, sums);
        }
        first = end;
    }
}
