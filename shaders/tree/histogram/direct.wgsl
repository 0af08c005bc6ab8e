// Every row goes straight to the histograms in memory.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    start_histogram();
    add_tile_directly(own_tile(id, grid, local), team_member(local));
    report_fault();
}
