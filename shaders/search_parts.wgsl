// Writes each node's split: the best of the candidates that `search` and `search_categories` found. A workgroup
// takes a node.

#import election, faults, fixed_point, grid, histogram_entries, scale, score, search_params, sums, write_split

const WORKGROUP_SIZE = 64u;

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read_write> histograms: array<StoredSums>;
@group(0) @binding(3) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(4) var<storage, read_write> splits: array<vec4<u32>>;
@group(0) @binding(5) var<storage, read_write> weights: array<u32>;
@group(0) @binding(6) var<storage, read_write> child_sums: array<Sums>;
#if FULL
@group(0) @binding(7) var<storage, read_write> node_bounds: array<Bounds>;
@group(0) @binding(8) var<storage, read_write> child_bounds: array<Bounds>;
#endif
@group(0) @binding(15) var<uniform> scale: Scale;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let node = workgroup_index(id, grid);
    if !open_histogram(node) {
        return;
    }
    var best = Candidate();
    for (var part = local; part < params.parts + params.categorical_features; part += WORKGROUP_SIZE) {
        let candidate = candidates[candidate_index(params, node, part)];
        if better(candidate, best) {
            best = candidate;
        }
    }
    if is_elected(local, best) {
        write_split(node, bin_sums(params.bins), best, unit_powers(scale));
    }
    report_fault();
}
