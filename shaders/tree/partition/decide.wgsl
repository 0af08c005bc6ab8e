// Which way rows go. Both kernels use this.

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

// One bit a row: in x those that go left, in y those that go right. Rows of other pages are in
// neither. A row id outside the matrix goes right with the first page, so that it is not lost.
fn decide(node: u32, first: u32, step: u32, count: u32) -> vec2<u32> {
    let split = work[node];
    var sides = vec2(0u);
    for (var k = 0u; k < count; k++) {
        let row = source[first + k * step];
        let left = on_page(row) & goes_left(row, split);
        let here = on_page(row) | (is_bad_row(row) & (params.page.first_row == 0u));
        sides |= vec2(u32(left), u32(here & !left)) << vec2(k);
    }
    report_fault();
    return sides;
}
