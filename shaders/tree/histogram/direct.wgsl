// Every row goes straight to the histograms in memory.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    add_tile_directly(own_tile(at), team_member(at));
    report_fault();
}
