// Every row goes straight to the histograms in memory.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, @builtin(local_invocation_index) local: u32) {
    start_histogram();
    add_tile_directly(own_tile(grid, local), team_member(local));
    report_fault();
}
