// Moves each histogram that was just summed to its slot, and subtracts it from its parent's, which leaves the sibling's.
// What it has read is zero afterwards. A workgroup takes a block of one histogram's entries.

#import grid, sums
#needs WORKGROUP_SIZE, ITEMS

const NONE = 0xffffffffu;

struct Params {
    builds: u32,
    blocks: u32,
    entries: u32,
    built_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// As in `Orders`.
@group(0) @binding(1) var<storage, read> builds: array<vec2<u32>>;
@group(0) @binding(2) var<storage, read_write> built: array<StoredSums>;
@group(0) @binding(3) var<storage, read_write> pool: array<StoredSums>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let build = workgroup_index(id, grid) / params.blocks;
    if build >= params.builds || builds[build].x == NONE {
        return;
    }
    let slots = builds[build];
    let starts = vec3(slots, build) * params.entries + vec3(0u, 0u, params.built_at);
    let first = workgroup_index(id, grid) % params.blocks * WORKGROUP_SIZE * ITEMS + local;
    for (var entry = first; entry < min(first + WORKGROUP_SIZE * ITEMS, params.entries); entry += WORKGROUP_SIZE) {
        let sums = built[starts.z + entry];
        pool[starts.x + entry] = sums;
        if any(sums != StoredSums()) {
            built[starts.z + entry] = StoredSums();
            if slots.y != NONE {
                pool[starts.y + entry] = stored_subtract(pool[starts.y + entry], sums);
            }
        }
    }
}
