// The stable partition counts, sums and then writes, so no workgroup ever waits for another.

// One word for each thread's run of rows, with a bit for each row that goes left.
@group(0) @binding(7) var<storage, read_write> masks: array<u32>;
// Left rows in each tile; after the sum, in all tiles before it.
@group(0) @binding(8) var<storage, read_write> lefts: array<u32>;

// A member takes consecutive rows, so that the members' order is the rows' order.
fn consecutive_rows(tile: Tile, member: u32) -> u32 {
    return min(tile.count - min(member * ROWS, tile.count), ROWS);
}

// Full runs cannot share a word. A node has at most one short run, and a word of its own for it.
fn mask_index(tile: Tile, member: u32) -> u32 {
    return select(tile.node, params.nodes + tile.begin / ROWS + member, consecutive_rows(tile, member) == ROWS);
}
