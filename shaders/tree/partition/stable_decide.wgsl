// The stable partition decides, sums and then writes, so no thread ever waits for another.
// Stage 1, once a page: a word for each of a tile's 8 threads, with a bit for each row that goes left.

@group(0) @binding(6) var<storage, read_write> masks: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let tile = own_tile(at);
    if tile.index < params.tiles {
        var mask = decide(tile, team_member(at)).x;
        if params.page.first_row != 0u {
            mask |= masks[thread_index(at)];
        }
        masks[thread_index(at)] = mask;
    }
}
