// A workgroup claims places once, and sorts its tile in workgroup memory so that its writes coalesce.

var<workgroup> staged: array<u32, TILE_ROWS>;
var<workgroup> starts: vec2<u32>;

fn put_row(slot: u32, row: u32) {
    staged[slot] = row;
}

// Left and right counts travel through `team_count` as the halves of one word.
fn halves(word: u32) -> vec2<u32> {
    return vec2(word & 0xffffu, word >> 16u);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = own_tile(id, grid, local);
    let sides = decide(tile, local);
    let counted = team_count(local, countOneBits(sides.x) | (countOneBits(sides.y) << 16u));
    let counts = halves(counted.y);
    if local == 0u {
        starts = claim(tile.node, counts);
    }
    scatter(tile, local, sides, halves(counted.x) + vec2(0u, counts.x));
    workgroupBarrier();
    for (var slot = local; slot < counts.x + counts.y; slot += TEAM_SIZE) {
        rows[select(starts.y - counts.x, starts.x, slot < counts.x) + slot] = staged[slot];
    }
}
