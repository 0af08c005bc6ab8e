// dst = op(dst, src) on whole, aligned vectors.

#import grid, operator
#needs WORKGROUP_SIZE, VECTORS

struct Params {
    // In vectors.
    dst_at: u32,
    src_at: u32,
    count: u32,
    // 1 or 0: whether each side is still to be prepared, the result is to be finished, and there is no src.
    raw_dst: u32,
    raw_src: u32,
    finish: u32,
    alone: u32,
    ranks: u32,
    op: u32,
    is_signed: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// `src` is writable only because one dispatch cannot bind a buffer in two ways.
@group(0) @binding(1) var<storage, read_write> dst: array<Vector>;
@group(0) @binding(2) var<storage, read_write> src: array<Vector>;

#if WIDE_LOADS
#import u64_native

alias Vector = vec4<u64>;

fn apply_wide(a: u64, b: u64) -> u64 {
    return u64_join(apply_pair(u64_split(a), u64_split(b)));
}

fn apply_vector(a: Vector, b: Vector) -> Vector {
    return Vector(apply_wide(a.x, b.x), apply_wide(a.y, b.y), apply_wide(a.z, b.z), apply_wide(a.w, b.w));
}
#else
alias Vector = vec4<u32>;

fn apply_vector(a: Vector, b: Vector) -> Vector {
    return Vector(apply_pair(a.xy, b.xy), apply_pair(a.zw, b.zw));
}
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    // Neighbouring threads take neighbouring vectors.
    let first = workgroup_index(id, grid) * WORKGROUP_SIZE * VECTORS + local;
    let end = min(first + WORKGROUP_SIZE * VECTORS, params.count);
    let dst_at = params.dst_at;
    let src_at = params.src_at;
    for (var i = first; i < end; i += WORKGROUP_SIZE) {
        dst[dst_at + i] = apply_vector(dst[dst_at + i], src[src_at + i]);
    }
}
