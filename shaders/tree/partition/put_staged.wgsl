// A workgroup sorts its tile in workgroup memory first, so that its writes coalesce.

var<workgroup> staged: array<u32, TILE_ROWS>;
var<workgroup> team_value: vec2<u32>;

fn put_row(runs: Runs, slot: u32, row: u32) {
    staged[slot] = row;
}

fn flush_rows(member: u32, runs: Runs) {
    workgroupBarrier();
    for (var slot = member; slot < runs.counts.x + runs.counts.y; slot += TEAM_SIZE) {
        rows[place_of(runs, slot)] = staged[slot];
    }
}

// The first member's value.
fn team_share(member: u32, value: vec2<u32>) -> vec2<u32> {
    if member == 0u {
        team_value = value;
    }
    workgroupBarrier();
    return team_value;
}
