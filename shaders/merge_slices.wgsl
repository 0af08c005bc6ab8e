// Adds the slices that `histogram_slices` filled to their nodes' histograms, and empties them. A thread takes one
// entry of all.

#import grid, sums
#needs WORKGROUP_SIZE

struct Params {
    nodes: u32,
    entries: u32,
    spans: u32,
    // Where the histograms start.
    first_entry: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// Both are as in `histogram_slices`.
@group(0) @binding(1) var<storage, read_write> histograms: array<StoredSums>;
@group(0) @binding(2) var<storage, read> owners: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let entry = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if entry >= params.entries {
        return;
    }
    var sums = StoredSums();
    for (var span = 1u; span < params.spans; span++) {
        let owner = owners[span];
        if owner != 0u {
            let own = (params.nodes + span - 1u) * params.entries + params.first_entry + entry;
            sums = stored_add(sums, histograms[own]);
            histograms[own] = StoredSums();
            // A node's slices are neighbours.
            if span + 1u == params.spans || owners[span + 1u] != owner {
                let place = (owner - 1u) * params.entries + params.first_entry + entry;
                histograms[place] = stored_add(histograms[place], sums);
                sums = StoredSums();
            }
        }
    }
}
