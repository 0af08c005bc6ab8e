// Reading a page: the rows of a bin matrix that fit in one binding. Rows are counted from the page's first.

#needs bins, BIN_BITS

// In place of a bin, for a value that is missing or bad.
const NO_BIN = 0xffffffffu;

const BINS_PER_WORD = 32u / BIN_BITS;
const BIN_MASK = 0xffffffffu >> (32u - BIN_BITS);

struct Page {
    first_row: u32,
    rows: u32,
    matrix_rows: u32,
    // Bins before the page's first, in the binding.
    skip: u32,
    row_step: u32,
    column_step: u32,
    columns: u32,
    // Dense: the value set aside, with HAS_MISSING. Sparse: the padding, which is the number of bins.
    missing: u32,
}

fn bin_index(page: Page, row: u32, column: u32) -> u32 {
    return page.skip + row * page.row_step + column * page.column_step;
}

fn stored_bin(page: Page, row: u32, column: u32) -> u32 {
    let index = bin_index(page, row, column);
    return (bins[index / BINS_PER_WORD] >> ((index % BINS_PER_WORD) * BIN_BITS)) & BIN_MASK;
}

// Four values, wherever they are.
fn stored_bins(page: Page, rows: vec4<u32>, columns: vec4<u32>) -> vec4<u32> {
    return vec4(
        stored_bin(page, rows.x, columns.x),
        stored_bin(page, rows.y, columns.y),
        stored_bin(page, rows.z, columns.z),
        stored_bin(page, rows.w, columns.w),
    );
}

// Which values of a dense matrix stand for a bin.
fn are_present(page: Page, stored: vec4<u32>) -> vec4<bool> {
#if HAS_MISSING
    return stored != vec4(page.missing);
#else
    return vec4(true);
#endif
}
