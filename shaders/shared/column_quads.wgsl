// A row's global bins, a quad of four neighbouring columns at a time.
//
// With LEAN, the matrix is dense and packed, and its bins count within their features. The host has checked those, and the
// grower the rows and their pairs, so nothing is checked again.

#import faults, page
#needs bins
#if SPARSE
#needs row_ptrs
#else
#needs cut_ptrs, params
#endif

struct ColumnQuad {
    columns: vec4<u32>,
    // For a dense matrix. A column is not wanted if it is past the last, or the tree has not sampled it.
    first_bins: vec4<u32>,
    widths: vec4<u32>,
    wanted: vec4<bool>,
}

fn column_quad(page: Page, index: u32) -> ColumnQuad {
    let columns = 4u * index + vec4(0u, 1u, 2u, 3u);
#if SPARSE
    return ColumnQuad(columns, vec4(0u), vec4(0u), vec4(true));
#else
    let at = min(columns, vec4(page.columns));
    let first_bins = vec4(cut_ptrs[at.x], cut_ptrs[at.y], cut_ptrs[at.z], cut_ptrs[at.w]);
    let ends = vec4(first_bins.yzw, cut_ptrs[min(at.w + 1u, page.columns)]);
    var wanted = columns < vec4(page.columns);
    if params.mask_at != 0u && wanted.x {
        wanted &= ((vec4(cut_ptrs[params.mask_at + index / 8u]) >> (columns % 32u)) & vec4(1u)) != vec4(0u);
    }
    return ColumnQuad(columns, first_bins, ends - first_bins, wanted);
#endif
}

#if PACKED
// A row's values are neighbours, of PACKED bits each. With WHOLE_WORDS, each row starts a word.
#needs PACKED

const BINS_PER_WORD = 32u / PACKED;

// The word's worth of values that starts at `index`. Whatever lies past the row's end goes unused.
fn stored_word(index: u32) -> u32 {
    let word = index / BINS_PER_WORD;
#if WHOLE_WORDS
    return bins[word];
#else
    let shift = (index % BINS_PER_WORD) * PACKED;
    return (bins[word] >> shift) | ((bins[word + 1u] << 1u) << (31u - shift));
#endif
}
#endif

fn stored_quad(page: Page, row: u32, columns: vec4<u32>) -> vec4<u32> {
#if PACKED == 8
    let word = stored_word(bin_index(page, row, columns.x));
    return (vec4(word) >> vec4(0u, 8u, 16u, 24u)) & vec4(0xffu);
#elif PACKED
    let index = bin_index(page, row, columns.x);
    let words = vec2(stored_word(index), stored_word(index + 2u));
    return (words.xxyy >> vec4(0u, 16u, 0u, 16u)) & vec4(0xffffu);
#else
    return stored_bins(page, vec4(row), min(columns, vec4(page.columns - 1u)));
#endif
}

#if SPARSE
// If the host has not checked the bins, any row pointers are followed by the first bin of each bin's feature.
fn share_features(page: Page, previous: vec4<u32>, stored: vec4<u32>) -> vec4<bool> {
    let start = select(0u, page.rows + 1u, ABSENT != 0u);
    var firsts = stored;
    if arrayLength(&row_ptrs) >= start + page.missing {
        let at = start + min(stored, vec4(page.missing - 1u));
        firsts = vec4(row_ptrs[at.x], row_ptrs[at.y], row_ptrs[at.z], row_ptrs[at.w]);
    }
    return (firsts <= previous) & (previous <= stored);
}
#endif

// Each is NO_BIN where there is no value. `row` counts from the page's first.
fn global_bins(page: Page, row: u32, quad: ColumnQuad) -> vec4<u32> {
    let stored = stored_quad(page, row, quad.columns);
#if SPARSE
    let in_row = quad.columns < vec4(page.columns);
    let present = in_row & (stored < vec4(page.missing));
    let previous = vec4(stored_bin(page, row, max(quad.columns.x, 1u) - 1u), stored.xyz);
    let unsorted = present & (quad.columns > vec4(0u)) & (share_features(page, previous, stored) | (stored < (previous & vec4(~ABSENT))));
    let bad = in_row & are_past_bins(page, stored);
    if any(unsorted | bad) {
        let id = page.first_row + row;
        note_fault(any(unsorted), FAULT_UNSORTED_ROW, vec4(id, culprit(previous, unsorted), culprit(stored, unsorted), 0u));
        note_fault(any(bad), FAULT_BIN, vec4(id, culprit(quad.columns, bad), culprit(stored, bad), page.missing));
    }
    return select(vec4(NO_BIN), stored, present);
#elif LEAN
    return select(vec4(NO_BIN), quad.first_bins + stored, quad.wanted & (stored != vec4(select(NO_BIN, page.missing, page.has_missing != 0u))));
#else
    let present = quad.wanted & are_present(page, stored);
    let own_bins = stored - stored_first(page, quad.first_bins);
    let bad = present & (own_bins >= quad.widths);
    if any(bad) {
        let details = vec3(culprit(quad.columns, bad), culprit(stored, bad), culprit(quad.widths, bad));
        note_fault(true, FAULT_BIN, vec4(page.first_row + row, details));
    }
    return select(vec4(NO_BIN), quad.first_bins + own_bins, present & !bad);
#endif
}
