// Stage 4 of the stable partition: a quad's places follow from how many of the node's rows before it go left.

#import grid, records, row_quads, scatter, stable, tiles
#needs WORKGROUP_SIZE

struct Params {
    plan: Plan,
    children_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> work: array<Work>;
@group(0) @binding(2) var<storage, read> source: array<StoredIds>;
@group(0) @binding(3) var<storage, read> masks: array<Masks>;
@group(0) @binding(4) var<storage, read> tile_lefts: array<u32>;
@group(0) @binding(5) var<storage, read> block_lefts: array<u32>;
@group(0) @binding(6) var<storage, read_write> rows: array<u32>;
@group(0) @binding(7) var<storage, read_write> children: array<NodeRange>;

fn put_row(place: u32, row: u32) {
    rows[place] = row;
}

fn lefts_before(tile: u32) -> u32 {
    return block_lefts[tile / BLOCK_TILES] + tile_lefts[tile];
}

fn own_mask(team: Masks, member: u32) -> u32 {
    let half = select(team.low, team.high, member >= 4u);
    let pair = select(half.xy, half.zw, (member & 2u) != 0u);
    return select(pair.x, pair.y, (member & 1u) != 0u);
}

// The tile's rows that go left before this member's quad of `turn`.
fn lefts_in_tile(team: Masks, member: u32, turn: u32) -> u32 {
    let passed = (1u << (4u * turn)) - 1u;
    let lows = vec4(0u, 1u, 2u, 3u);
#if MEMBER_RUNS
    let low = select(vec4(0u), team.low, lows < vec4(member));
    let high = select(vec4(0u), team.high, lows + 4u < vec4(member));
    return count_bits(low, high) + countOneBits(own_mask(team, member) & passed);
#else
    // Members before this one are a quad further on.
    let ahead = vec4((passed << 4u) | 15u);
    let low = select(vec4(passed), ahead, lows < vec4(member));
    let high = select(vec4(passed), ahead, lows + 4u < vec4(member));
    return count_bits(team.low & low, team.high & high);
#endif
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = find_tile(params.plan, team_index(workgroup_index(id, grid), WORKGROUP_SIZE, local));
    if tile.count == 0u {
        return;
    }
    let member = local % TEAM_SIZE;
    let first_tile = work[tile.node].first_tile;
    let begin = work[tile.node].begin;
    let in_earlier_nodes = lefts_before(first_tile);
    let middle = begin + lefts_before(work[tile.node + 1u].first_tile) - in_earlier_nodes;
    if member == 0u && tile.index == first_tile {
        children[params.children_at + 2u * tile.node].end = middle;
        children[params.children_at + 2u * tile.node + 1u].begin = middle;
    }

    let team = masks[tile.index];
    let mask = own_mask(team, member);
    let in_earlier_tiles = lefts_before(tile.index) - in_earlier_nodes;
    if is_full(params.plan, tile) {
        for (var turn = 0u; turn < MEMBER_QUADS; turn++) {
            let quad = own_quad(tile, member, turn);
            let earlier = in_earlier_tiles + lefts_in_tile(team, member, turn);
            let left = mask >> (4u * turn);
            scatter_quad(vec2(begin + earlier, middle + 4u * quad - begin - earlier), quad, vec2(left, ~left), true);
        }
    } else {
        for (var turn = 0u; turn < own_quad_count(tile, member); turn++) {
            let quad = own_quad(tile, member, turn);
            let earlier = in_earlier_tiles + lefts_in_tile(team, member, turn);
            let left = mask >> (4u * turn);
            let sides = vec2(left, ~left) & vec2(quad_bits(in_tile(tile, quad)));
            scatter_quad(vec2(begin + earlier, middle + max(4u * quad, begin) - begin - earlier), quad, sides, false);
        }
    }
}
