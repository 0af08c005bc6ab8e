// Each thread claims places for its own rows, with no barrier.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, @builtin(local_invocation_index) local: u32) {
    let tile = own_tile(grid, local);
    let sides = decide(tile, team_member(local));
    scatter(tile, team_member(local), sides, claim(tile.node, countOneBits(sides)));
}
