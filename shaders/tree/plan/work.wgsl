// A batch of nodes is cut into tiles of rows, so that one dispatch serves any number of nodes.

// One a node, and a last one whose `first_tile` is the total. A node to skip has an empty range.
struct Work {
    first_tile: u32,
    begin: u32,
    end: u32,
    feature: u32,
    split_cond: i32,
    flags: u32,
    categories: u32,
    first_bin: u32,
    end_bin: u32,
    // Only planning uses the rest. The last two describe the node that has this place in sorted order.
    overlaps: u32,
    sorted_node: u32,
    sorted_begin: u32,
}

const TILE_ROWS = TEAM_SIZE * ROWS;

// Tiles start on multiples of ALIGN, so a node's first tile may be short, like its last.
fn count_tiles(range: NodeRange) -> u32 {
    return select(0u, divide_up(range.end - range.begin + range.begin % ALIGN, TILE_ROWS), range.begin < range.end);
}
