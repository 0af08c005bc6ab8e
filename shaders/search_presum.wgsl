// Each segment's sums, for a search in which some feature is too wide for one workgroup. A thread takes a segment.

#import grid, histogram_entries, sums
#needs WORKGROUP_SIZE

// All are as in `search`.
struct Params {
    nodes: u32,
    bins: u32,
    segments: u32,
    histograms_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> histograms: array<HistogramItem>;
@group(0) @binding(2) var<storage, read> segments: array<Segment>;
@group(0) @binding(3) var<storage, read_write> segment_sums: array<Sums>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let index = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if index < params.nodes * params.segments {
        segment_sums[index] = sum_segment(index / params.segments, segments[index % params.segments]);
    }
}
