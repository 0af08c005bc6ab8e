// The stable partition decides, counts, sums and then writes, so no workgroup ever waits for another.
// A tile is 256 rows, and a block is 256 tiles.

const TEAM_SIZE = 8u;
const MEMBER_QUADS = 8u;
const BLOCK_TILES = 256u;

// A word for each member of a tile's team, with a bit for each of its rows that goes left.
struct Masks {
    low: vec4<u32>,
    high: vec4<u32>,
}

fn count_bits(low: vec4<u32>, high: vec4<u32>) -> u32 {
    return dot(countOneBits(low) + countOneBits(high), vec4(1u));
}

// A workgroup may hold several teams. With only one, the compiler can see that its tile is uniform.
fn team_index(workgroup: u32, workgroup_size: u32, local: u32) -> u32 {
    return workgroup * (workgroup_size / TEAM_SIZE) + select(0u, local / TEAM_SIZE, workgroup_size > TEAM_SIZE);
}
