// Stage 1: each segment's sums.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let slot = thread_index(id, grid, local);
    if slot < params.nodes * params.segments {
        let segment = segments[slot % params.segments];
        slots[slot].sums = sum_bins(slot / params.segments, segment.first_bin, segment.end_bin);
    }
}
