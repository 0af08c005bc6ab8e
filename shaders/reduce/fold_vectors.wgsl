// dst = op(dst, src) on whole, aligned vectors.

// `src` is writable only because one dispatch cannot bind a buffer in two ways.
@group(0) @binding(1) var<storage, read_write> dst: array<Vector>;
@group(0) @binding(2) var<storage, read_write> src: array<Vector>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    // Neighbouring threads take neighbouring vectors.
    let first = workgroup_index(id, grid) * WORKGROUP_SIZE * VECTORS + local;
    let end = min(first + WORKGROUP_SIZE * VECTORS, params.count);
    let dst_offset = params.dst;
    let src_offset = params.src;
    for (var i = first; i < end; i += WORKGROUP_SIZE) {
        dst[dst_offset + i] = apply_vector(dst[dst_offset + i], src[src_offset + i]);
    }
}
