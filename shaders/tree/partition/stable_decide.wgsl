// The stable partition decides, sums and then writes, so no thread ever waits for another.
// Stage 1, once a page: a word for each of a tile's 8 threads, with a bit for each row that goes left.

@group(0) @binding(6) var<storage, read_write> masks: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, @builtin(local_invocation_index) local: u32) {
    let tile = own_tile(grid, local);
    if tile.index < params.tiles {
        var mask = decide(tile, team_member(local)).x;
        if params.page.first_row != 0u {
            mask |= masks[thread_index(grid, local)];
        }
        masks[thread_index(grid, local)] = mask;
    }
}
