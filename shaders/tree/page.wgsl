// A page is the rows of a bin matrix that fit in one binding.
struct Page {
    first_row: u32,
    rows: u32,
    matrix_rows: u32,
    // Bins before the page's first, in the binding.
    skip: u32,
    row_step: u32,
    column_step: u32,
    columns: u32,
    // Dense: the value set aside, if HAS_MISSING. Sparse: the padding.
    missing: u32,
}
