// Which way rows go. Both partitions use this.

#import faults, page, records, row_quads, tiles
#needs categories, params

// The global bins of the split's feature in four rows of the page, or NO_BIN. Rows that are not `wanted` are 0.
fn find_bins(rows: vec4<u32>, wanted: vec4<bool>, split: Work) -> vec4<u32> {
    let page = params.page;
#if SPARSE
    var found = vec4(NO_BIN);
    let own = array(page_of_row(page, rows.x), page_of_row(page, rows.y), page_of_row(page, rows.z), page_of_row(page, rows.w));
    var low = vec4(0u);
    var high = vec4(own[0].columns, own[1].columns, own[2].columns, own[3].columns);
    while any(low < high) {
        let open = low < high;
        let middle = select(vec4(0u), (low + high) / 2u, open);
        let stored = vec4(
            stored_bin(own[0], rows.x, middle.x), stored_bin(own[1], rows.y, middle.y),
            stored_bin(own[2], rows.z, middle.z), stored_bin(own[3], rows.w, middle.w),
        );
        let bad = wanted & open & are_past_bins(page, stored);
        if any(bad) {
            let details = vec3(page.first_row + culprit(rows, bad), culprit(middle, bad), culprit(stored, bad));
            note_fault(true, FAULT_BIN, vec4(details, page.missing));
        }
        let before = are_before(stored, split.first_bin);
        found = select(found, stored, open & !before & (stored < vec4(split.end_bin)));
        low = select(low, middle + 1u, open & before);
        high = select(high, middle, open & !before);
    }
    return found;
#else
    let width = split.end_bin - split.first_bin;
    let stored = stored_bins(page, rows, vec4(split.feature));
    let present = wanted & are_present(page, stored);
    let own_bins = stored - stored_first(page, vec4(split.first_bin));
    let bad = present & (own_bins >= vec4(width));
    if any(bad) {
        note_fault(true, FAULT_BIN, vec4(page.first_row + culprit(rows, bad), split.feature, culprit(stored, bad), width));
    }
    return select(vec4(NO_BIN), split.first_bin + own_bins, present & !bad);
#endif
}

fn go_left(found: vec4<u32>, split: Work) -> vec4<bool> {
    let missing = found == vec4(NO_BIN);
    var left = vec4<i32>(found) <= vec4(split.split_cond);
#if HAS_CATEGORIES
    if (split.flags & SPLIT_CATEGORICAL) != 0u {
        let category = select(found - split.first_bin, vec4(0u), missing);
        let at = params.categories_at + split.categories + category / 32u;
        let words = vec4(categories[at.x], categories[at.y], categories[at.z], categories[at.w]);
        left = ((words >> (category % 32u)) & vec4(1u)) == vec4(0u);
    }
#endif
    return select(left, vec4((split.flags & SPLIT_DEFAULT_LEFT) != 0u), missing);
}

// A bit for each row: in x if it goes left, and in y if it goes right. A row of another page goes neither way.
// A row id outside the matrix goes right with the first page, so that it is not lost.
fn decide_quad(ids: vec4<u32>, wanted: vec4<bool>, split: Work) -> vec2<u32> {
    let page = params.page;
    let outside = wanted & (ids >= vec4(page.matrix_rows));
    if any(outside) {
        note_fault(true, FAULT_ROW, vec4(culprit(ids, outside), page.matrix_rows, 0u, 0u));
    }
#if PLAIN
    let on_page = wanted & !outside;
    let own = wanted;
#else
    let on_page = wanted & (ids - page.first_row < vec4(page.rows));
    let own = on_page | (outside & vec4(page.first_row == 0u));
    if !any(own) {
        return vec2(0u);
    }
#endif
    let found = find_bins(select(vec4(0u), ids - page.first_row, on_page), on_page, split);
    let left = quad_bits(on_page & go_left(found, split));
    return vec2(left, quad_bits(own) & ~left);
}

// Both sides of up to 8 of this member's quads, with four bits for each.
fn decide(tile: Tile, member: u32, first_turn: u32, turns: u32, split: Work) -> vec2<u32> {
    var sides = vec2(0u);
    if is_full(params.plan, tile) {
        for (var turn = 0u; turn < turns; turn++) {
            let ids = quad_ids(own_quad(tile, member, first_turn + turn));
            sides |= decide_quad(ids, vec4(true), split) << vec2(4u * turn);
        }
    } else {
        for (var turn = 0u; turn < turns && first_turn + turn < own_quad_count(tile, member); turn++) {
            let quad = own_quad(tile, member, first_turn + turn);
            sides |= decide_quad(quad_ids(quad), in_tile(tile, quad), split) << vec2(4u * turn);
        }
    }
    return sides;
}
