// Row ids are loaded four at a time, and neighbouring members of a team take neighbouring quads.

struct Params {
    page: Page,
    nodes: u32,
    categories_at: u32,
    children_at: u32,
    tiles: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// A copy of the row set, so that rows can go straight to their places, and the gaps need no work.
@group(0) @binding(4) var<storage, read> source: array<vec4<u32>>;

fn own_quad(tile: Tile, member: u32, k: u32) -> u32 {
    return tile.begin / 4u + member + k * TEAM_SIZE;
}

fn own_quads(tile: Tile, member: u32) -> u32 {
    let quads = select(0u, (tile.begin % 4u + tile.count + 3u) / 4u, tile.count != 0u);
    return (quads + TEAM_SIZE - 1u - member) / TEAM_SIZE;
}

// The first and the last quad of a node may reach into its neighbours.
fn in_tile(tile: Tile, quad: u32) -> vec4<bool> {
    return 4u * quad + vec4(0u, 1u, 2u, 3u) - tile.begin < vec4(tile.count);
}
