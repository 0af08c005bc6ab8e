// Each thread claims places for its own rows, with no barrier.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let tile = own_tile(at);
    let sides = decide(tile, team_member(at));
    scatter(tile, team_member(at), sides, claim(tile.node, countOneBits(sides)));
}
