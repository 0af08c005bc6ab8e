// Stage 3: writes each tile's rows after those of the tiles before it.

@group(0) @binding(9) var<storage, read_write> children: array<NodeRange>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let tile = own_tile(at);
    let member = team_member(at);
    let first_tile = work[tile.node].first_tile;
    let end_tile = work[tile.node + 1u].first_tile;
    // Only overlapping ranges, which have been reported, make more tiles than there is room for.
    if tile.count == 0u || end_tile > params.tiles || first_tile > end_tile {
        return;
    }
    let begin = work[tile.node].begin;
    let middle = begin + lefts[end_tile] - lefts[first_tile];
    let earlier = lefts[tile.index] - lefts[first_tile];
    if member == 0u && tile.index == first_tile {
        children[params.children_at + 2u * tile.node].end = middle;
        children[params.children_at + 2u * tile.node + 1u].begin = middle;
    }

    let count = consecutive_rows(tile, member);
    let mask = masks[mask_index(tile, member)];
    let sides = vec2(mask, ~mask) & vec2(select((1u << count) - 1u, 0xffffffffu, count == 32u));
    let counted = team_count(member, pack_counts(sides));
    let runs = Runs(vec2(begin + earlier, middle + tile.begin - begin - earlier), unpack_counts(counted.y));
    scatter(member, tile.begin + member * ROWS, 1u, sides, unpack_counts(counted.x), runs);
}
