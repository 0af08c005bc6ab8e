// A team is the threads that share a tile: one thread, or a workgroup.

@group(0) @binding(2) var<storage, read> work: array<Work>;

struct Tile {
    index: u32,
    node: u32,
    // Positions in the row set. Spare tiles have a count of 0.
    begin: u32,
    count: u32,
}

fn team_member(at: Invocation) -> u32 {
    return at.local % TEAM_SIZE;
}

fn find_tile(index: u32) -> Tile {
    // The last node whose first tile is at most `index`.
    var node = 0u;
    for (var step = (1u << firstLeadingBit(2u * params.nodes - 1u)) / 2u; step > 0u; step /= 2u) {
        let next = min(node + step, params.nodes - 1u);
        node = select(node, next, work[next].first_tile <= index);
    }
    let begin = work[node].begin;
    let rows = work[node].end - begin;
    let done = min(min(index - work[node].first_tile, divide_up(rows, TILE_ROWS)) * TILE_ROWS, rows);
    return Tile(index, node, begin + done, min(rows - done, TILE_ROWS));
}

// How many rows a member takes when neighbouring members take neighbouring rows.
fn strided_rows(tile: Tile, member: u32) -> u32 {
    return (tile.count + TEAM_SIZE - 1u - member) / TEAM_SIZE;
}
