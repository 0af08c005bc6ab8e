// A team of one writes as it goes.

fn put_row(runs: Runs, slot: u32, row: u32) {
    rows[place_of(runs, slot)] = row;
}

fn flush_rows(member: u32, runs: Runs) {}

// The first member's value.
fn team_share(member: u32, value: vec2<u32>) -> vec2<u32> {
    return value;
}
