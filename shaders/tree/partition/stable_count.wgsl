// Stage 1, once a page: decides, and counts each tile's left rows.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let tile = own_tile(at);
    let member = team_member(at);
    let in_use = tile.index < params.tiles;
    var mask = decide(tile.node, tile.begin + member * ROWS, 1u, consecutive_rows(tile, member)).x;
    if in_use {
        if params.page.first_row != 0u {
            mask |= masks[thread_index(at)];
        }
        masks[thread_index(at)] = mask;
    }
    let total = team_count(member, countOneBits(mask)).y;
    if in_use && member == 0u {
        lefts[tile.index] = total;
    }
}
