// Adds the narrow histograms and slices that `histogram_slices` filled to the nodes' wide ones, and empties them. A thread
// takes one entry of all.

#import grid, sums, terms, tiles
#needs WORKGROUP_SIZE

struct Params {
    nodes: u32,
    entries: u32,
    spans: u32,
    // Only `merge_slices` uses it.
    first_entry: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// These three are as in `histogram_slices`.
@group(0) @binding(1) var<storage, read> work: array<Work>;
@group(0) @binding(2) var<storage, read_write> histograms: array<Cell>;
@group(0) @binding(3) var<storage, read> owners: array<u32>;
@group(0) @binding(4) var<storage, read_write> output: array<StoredSums>;

fn take_sums(histogram: u32, entry: u32) -> StoredSums {
    let cell = histograms[histogram * params.entries + entry];
    histograms[histogram * params.entries + entry] = Cell(0);
    return to_stored(widen(from_cell(cell)));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let entry = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if entry >= params.entries {
        return;
    }
    var span = 1u;
    for (var node = 0u; node < params.nodes; node++) {
        if work[node].begin != work[node].end {
            var sums = stored_add(output[node * params.entries + entry], take_sums(node, entry));
            // Slices come in the order of their owners.
            for (; span < params.spans && owners[span] <= node + 1u; span++) {
                if owners[span] != 0u {
                    sums = stored_add(sums, take_sums(params.nodes + span - 1u, entry));
                }
            }
            output[node * params.entries + entry] = sums;
        }
    }
}
