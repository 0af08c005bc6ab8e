// Stage 3: a quad's places follow from how many of the node's rows before it go left.

@group(0) @binding(8) var<storage, read> lefts: array<u32>;
@group(0) @binding(9) var<storage, read_write> children: array<NodeRange>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = own_tile(id, grid, local);
    let member = team_member(local);
    let first_tile = work[tile.node].first_tile;
    let end_tile = work[tile.node + 1u].first_tile;
    if tile.count == 0u {
        return;
    }
    let begin = work[tile.node].begin;
    let middle = begin + lefts[end_tile] - lefts[first_tile];
    if member == 0u && tile.index == first_tile {
        children[params.children_at + 2u * tile.node].end = middle;
        children[params.children_at + 2u * tile.node + 1u].begin = middle;
    }

    let team = masks[tile.index];
    let mask = select(team.low, team.high, member >= 4u)[member % 4u];
    // Members before this one are a quad further on.
    let ahead_low = select(vec4(0u), vec4(15u), vec4(0u, 1u, 2u, 3u) < vec4(member));
    let ahead_high = select(vec4(0u), vec4(15u), vec4(4u, 5u, 6u, 7u) < vec4(member));
    let in_earlier_tiles = lefts[tile.index] - lefts[first_tile];
    for (var k = 0u; k < own_quads(tile, member); k++) {
        let quad = own_quad(tile, member, k);
        let passed = vec4((1u << (4u * k)) - 1u);
        let shift = vec4(4u * k);
        let earlier = in_earlier_tiles + count_bits(team.low & (passed | (ahead_low << shift)), team.high & (passed | (ahead_high << shift)));
        let left = mask >> (4u * k);
        let wanted = dot(vec4<u32>(in_tile(tile, quad)), vec4(1u, 2u, 4u, 8u));
        scatter_quad(vec2(begin + earlier, middle + max(4u * quad, begin) - begin - earlier), quad, vec2(left, ~left) & vec2(wanted));
    }
}
