// The stable partition decides, sums and then writes, so no thread ever waits for another.
// Stage 1, once a page: a word for each of a tile's 8 threads, with a bit for each row that goes left.

@group(0) @binding(6) var<storage, read_write> masks: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = own_tile(id, grid, local);
    if tile.index < params.tiles {
        var mask = decide(tile, team_member(local)).x;
        if params.page.first_row != 0u {
            mask |= masks[thread_index(id, grid, local)];
        }
        masks[thread_index(id, grid, local)] = mask;
    }
}
