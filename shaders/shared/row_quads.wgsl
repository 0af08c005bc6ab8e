// A team is the threads that share a tile. Its members load row ids a quad of four at a time. Neighbouring
// members take neighbouring quads, as suits a GPU. With MEMBER_RUNS, each takes a run of them, as suits a CPU.

#import tiles
#needs source, TEAM_SIZE

// Only the first and the last tile of a node can be short, so most tiles skip all checks of their bounds.
fn is_full(plan: Plan, tile: Tile) -> bool {
    return tile.count == plan.tile_rows;
}

fn count_quads(tile: Tile) -> u32 {
    return (tile.begin % 4u + tile.count + 3u) / 4u;
}

#if MEMBER_RUNS
fn run_quads(tile: Tile) -> u32 {
    return (count_quads(tile) + TEAM_SIZE - 1u) / TEAM_SIZE;
}

fn own_quad(tile: Tile, member: u32, turn: u32) -> u32 {
    return tile.begin / 4u + member * run_quads(tile) + turn;
}

fn own_quad_count(tile: Tile, member: u32) -> u32 {
    return min(run_quads(tile), count_quads(tile) - min(member * run_quads(tile), count_quads(tile)));
}
#else
fn own_quad(tile: Tile, member: u32, turn: u32) -> u32 {
    return tile.begin / 4u + member + turn * TEAM_SIZE;
}

fn own_quad_count(tile: Tile, member: u32) -> u32 {
    return (count_quads(tile) + TEAM_SIZE - 1u - member) / TEAM_SIZE;
}
#endif

// The first and the last quad of a node may reach into its neighbours.
fn in_tile(tile: Tile, quad: u32) -> vec4<bool> {
    return 4u * quad + vec4(0u, 1u, 2u, 3u) - tile.begin < vec4(tile.count);
}

fn quad_bits(flags: vec4<bool>) -> u32 {
    let bits = select(vec4(0u), vec4(1u, 2u, 4u, 8u), flags);
    return bits.x | bits.y | bits.z | bits.w;
}

#if WIDE_LOADS
#import u64_native

alias StoredIds = vec2<u64>;

fn quad_ids(quad: u32) -> vec4<u32> {
    let ids = source[quad];
    return vec4(u64_split(ids.x), u64_split(ids.y));
}
#else
alias StoredIds = vec4<u32>;

fn quad_ids(quad: u32) -> vec4<u32> {
    return source[quad];
}
#endif
