// Stage 1, once a page: decides, and counts each tile's left rows.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let tile = own_tile(at);
    let member = team_member(at);
    let count = consecutive_rows(tile, member);
    var mask = decide(tile.node, tile.begin + member * ROWS, 1u, count).x;
    if count != 0u {
        if params.page.first_row != 0u {
            mask |= masks[mask_index(tile, member)];
        }
        masks[mask_index(tile, member)] = mask;
    }
    let total = team_count(member, countOneBits(mask)).y;
    if tile.index < params.tiles && member == 0u {
        lefts[tile.index] = total;
    }
}
