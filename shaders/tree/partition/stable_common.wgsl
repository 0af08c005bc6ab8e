// The stable partition counts, sums and then writes, so no workgroup ever waits for another.

// One word a thread, with a bit for each of its rows that goes left.
@group(0) @binding(7) var<storage, read_write> masks: array<u32>;
// Left rows in each tile; after the sum, in all tiles before it.
@group(0) @binding(8) var<storage, read_write> lefts: array<u32>;

// A member takes consecutive rows, so that the members' order is the rows' order.
fn consecutive_rows(tile: Tile, member: u32) -> u32 {
    return min(tile.count - min(member * ROWS, tile.count), ROWS);
}
