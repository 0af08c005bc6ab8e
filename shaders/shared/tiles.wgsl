// A plan cuts a batch of nodes into tiles of rows, so that one dispatch serves any number of nodes.

#needs work

struct Plan {
    nodes: u32,
    tile_rows: u32,
    // Tiles start on multiples of this power of two, so a node's first tile may be short, like its last.
    tile_alignment: u32,
    // The most tiles that there can be. Those that a batch does not need are spare.
    most_tiles: u32,
}

// One per node, and a last one whose `first_tile` is the total. A node to skip has an empty range.
struct Work {
    begin: u32,
    end: u32,
    first_tile: u32,
    // The next node that has tiles, if this one has any.
    next: u32,
    // Only partitioning uses these.
    feature: u32,
    split_cond: i32,
    flags: u32,
    categories: u32,
    first_bin: u32,
    end_bin: u32,
    // Where the ranges of the left child and the right one are.
    children: vec2<u32>,
}

struct Tile {
    index: u32,
    node: u32,
    // Positions in the row set. Spare tiles have a count of 0.
    begin: u32,
    count: u32,
}

// The last node whose first tile is at most `tile`.
fn find_node(plan: Plan, tile: u32) -> u32 {
    var node = 0u;
    for (var step = (1u << firstLeadingBit(2u * plan.nodes - 1u)) / 2u; step > 0u; step /= 2u) {
        let next = min(node + step, plan.nodes - 1u);
        node = select(node, next, work[next].first_tile <= tile);
    }
    return node;
}

// It has one `return`, since FXC takes the result of a function with two as varying.
fn find_tile(plan: Plan, index: u32) -> Tile {
    var tile = Tile(index, 0u, 0u, 0u);
    if index < work[plan.nodes].first_tile {
        let node = find_node(plan, index);
        let first = work[node].begin;
        let start = (first & ~(plan.tile_alignment - 1u)) + (index - work[node].first_tile) * plan.tile_rows;
        let begin = max(start, first);
        // The grower gives a child its tiles before it knows how many rows it has.
        tile = Tile(index, node, begin, clamp(work[node].end, begin, start + plan.tile_rows) - begin);
    }
    return tile;
}
