// Reading one page of a bin matrix.

const MISSING = 0xffffffffu;

@group(0) @binding(3) var<storage, read> bins: array<u32>;

fn on_page(row: u32) -> bool {
    return row - params.page.first_row < params.page.rows;
}

// A row of another page reads as the first row of this one, so that callers need no branch.
fn stored_bin(row: u32, column: u32) -> u32 {
    let local_row = select(0u, row - params.page.first_row, on_page(row));
    let index = params.page.skip + local_row * params.page.row_step + column * params.page.column_step;
    let per_word = 32u / BIN_BITS;
    return (bins[index / per_word] >> ((index % per_word) * BIN_BITS)) & (0xffffffffu >> (32u - BIN_BITS));
}
