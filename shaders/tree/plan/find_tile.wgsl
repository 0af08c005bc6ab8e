// A team is the threads that share a tile: one thread, a few, or a workgroup.

@group(0) @binding(2) var<storage, read> work: array<Work>;

struct Tile {
    index: u32,
    node: u32,
    // Positions in the row set. Spare tiles have a count of 0.
    begin: u32,
    count: u32,
}

fn team_member(local: u32) -> u32 {
    return local % TEAM_SIZE;
}

fn find_tile(index: u32) -> Tile {
    // The last node whose first tile is at most `index`.
    var node = 0u;
    for (var step = (1u << firstLeadingBit(2u * params.nodes - 1u)) / 2u; step > 0u; step /= 2u) {
        let next = min(node + step, params.nodes - 1u);
        node = select(node, next, work[next].first_tile <= index);
    }
    let range = NodeRange(work[node].begin, work[node].end);
    let start = range.begin - range.begin % ALIGN + min(index - work[node].first_tile, count_tiles(range)) * TILE_ROWS;
    let begin = clamp(start, range.begin, range.end);
    return Tile(index, node, begin, min(start + TILE_ROWS, range.end) - begin);
}
