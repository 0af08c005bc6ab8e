// Which way rows go. Both kernels use this.

// On no page.
const NO_ROW = 0xffffffffu;

@group(0) @binding(5) var<storage, read> categories: array<u32>;

fn goes_left(row: u32, split: Work) -> bool {
    let bin = find_bin(row, split.feature, split.first_bin, split.end_bin);
    var left = i32(bin) <= split.split_cond;
    if HAS_CATEGORIES != 0u && (split.flags & SPLIT_CATEGORICAL) != 0u && bin != MISSING {
        let category = bin - split.first_bin;
        left = ((categories[params.categories_at + split.categories + category / 32u] >> (category % 32u)) & 1u) == 0u;
    }
    return select(left, (split.flags & SPLIT_DEFAULT_LEFT) != 0u, bin == MISSING);
}

// 1 in x if the row goes left, or in y if it goes right. A row of another page goes neither way. A row
// id outside the matrix goes right with the first page, so that it is not lost.
fn side_of(id: u32, wanted: bool, split: Work) -> vec2<u32> {
    let bad = note_fault(wanted & (id >= params.page.matrix_rows), FAULT_ROW, vec4(id, params.page.matrix_rows, 0u, 0u));
    let row = select(NO_ROW, id, wanted);
    let left = on_page(row) & goes_left(row, split);
    return vec2(u32(left), u32((on_page(row) & !left) | (bad & (params.page.first_row == 0u))));
}

// Both sides of this member's rows, with four bits a quad.
fn decide(tile: Tile, member: u32) -> vec2<u32> {
    let split = work[tile.node];
    var sides = vec2(0u);
    for (var k = 0u; k < own_quads(tile, member); k++) {
        let ids = source[own_quad(tile, member, k)];
        let wanted = in_tile(tile, own_quad(tile, member, k));
        let quad = side_of(ids.x, wanted.x, split) + 2u * side_of(ids.y, wanted.y, split)
            + 4u * side_of(ids.z, wanted.z, split) + 8u * side_of(ids.w, wanted.w, split);
        sides |= quad << vec2(4u * k);
    }
    report_fault();
    return sides;
}
