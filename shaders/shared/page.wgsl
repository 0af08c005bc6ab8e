// Reading a page: the rows of a bin matrix that fit in one binding. Rows are counted from the page's first.

#needs bins

// In place of a bin, for a value that is missing or bad.
const NO_BIN = 0xffffffffu;

struct Page {
    first_row: u32,
    rows: u32,
    matrix_rows: u32,
    // Bins before the page's first, in the binding.
    skip: u32,
    row_step: u32,
    column_step: u32,
    columns: u32,
    // Dense: the value set aside, if any. Sparse: the padding, which is the number of bins.
    missing: u32,
    has_missing: u32,
    // Whether a dense matrix holds global bins.
    is_global: u32,
    // A word holds 2 to this power of values, each with the bits of `bin_mask`.
    word_shift: u32,
    bin_mask: u32,
}

#if CSR
#needs row_ptrs

// With a feature's first bin, this marks an entry as a missing value of that feature.
const ABSENT = 0x80000000u;

// The page as one row sees it: every row starts where that one does, and has its length.
fn page_of_row(page: Page, row: u32) -> Page {
    var own = page;
    own.skip += row_ptrs[row];
    own.columns = row_ptrs[row + 1u] - row_ptrs[row];
    own.row_step = 0u;
    return own;
}
#else
const ABSENT = 0u;

fn page_of_row(page: Page, row: u32) -> Page {
    return page;
}
#endif

// With PLAIN, the matrix is of the usual kind: dense, in one page, with a byte for each feature's own bin. On
// lavapipe, knowing that makes walks and partitions up to a tenth faster.
fn is_global(page: Page) -> bool {
#if PLAIN
    return false;
#else
    return page.is_global != 0u;
#endif
}

// What a dense matrix stores for the first bin of a feature.
fn stored_first(page: Page, first_bins: vec4<u32>) -> vec4<u32> {
    return select(vec4(0u), first_bins, is_global(page));
}

// Which values of a sparse row come before a feature's.
fn are_before(stored: vec4<u32>, first_bin: u32) -> vec4<bool> {
    return (stored & vec4(~ABSENT)) < first_bin + min(stored & vec4(ABSENT), vec4(1u));
}

// Which values of a sparse row are past its padding.
fn are_past_bins(page: Page, stored: vec4<u32>) -> vec4<bool> {
    return (stored & vec4(~ABSENT)) > vec4(page.missing);
}

fn bin_index(page: Page, row: u32, column: u32) -> u32 {
    return page.skip + row * page.row_step + column * page.column_step;
}

fn stored_bin(page: Page, row: u32, column: u32) -> u32 {
    let index = bin_index(page, row, column);
#if PLAIN
    return (bins[index / 4u] >> (index % 4u * 8u)) & 0xffu;
#else
    return (bins[index >> page.word_shift] >> ((index << (5u - page.word_shift)) % 32u)) & page.bin_mask;
#endif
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
    return (stored != vec4(page.missing)) | vec4(page.has_missing == 0u);
}
