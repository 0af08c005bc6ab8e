// Each thread claims places for its own rows, with no barrier.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = own_tile(id, grid, local);
    let sides = decide(tile, team_member(local));
    scatter(tile, team_member(local), sides, claim(tile.node, countOneBits(sides)));
}
