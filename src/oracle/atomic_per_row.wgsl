// The benchmarks' baseline: partitions one node of a dense `u8` matrix with one atomic a row.

@group(0) @binding(0) var<storage, read> bins: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> rows: array<u32>;
@group(0) @binding(3) var<storage, read_write> counts: array<atomic<u32>, 2>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let at = id.y * grid.x * 256u + id.x;
    if at >= ROWS {
        return;
    }
    let row = source[at];
    let byte = row * FEATURES;
    let right = ((bins[byte / 4u] >> (8u * (byte % 4u))) & 0xffu) > SPLIT_COND;
    let place = atomicAdd(&counts[u32(right)], 1u);
    rows[select(place, ROWS - 1u - place, right)] = row;
}
