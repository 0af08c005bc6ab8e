// Each segment's tally, for a search in which some feature is too wide for one workgroup. A thread takes a segment.

#import grid, histogram_entries, search_params, sums, tally, u64
#needs WORKGROUP_SIZE

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> histograms: array<StoredSums>;
@group(0) @binding(2) var<storage, read> segments: array<Segment>;
@group(0) @binding(3) var<storage, read_write> segment_tallies: array<Tally>;
#if COUNTS
@group(0) @binding(4) var<storage, read> counts: array<U64>;
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let index = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if open_histogram(index / params.segments) {
        let segment = segments[index % params.segments];
        segment_tallies[index] = tally_bins(segment.first_bin, segment.end_bin);
    }
}
