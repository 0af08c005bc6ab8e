// Stage 3: the lowest segment that reaches its node's best gain.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let slot = thread_index(id, grid, local);
    let node = slot / params.segments;
    if node < params.nodes && slots[slot].gain != 0u && slots[slot].gain == atomicLoad(&best[node].gain) {
        atomicMax(&best[node].segment_complement, ~(slot % params.segments));
    }
}
