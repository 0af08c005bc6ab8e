// dst = combine(dst, src) with a caller's `combine`. Every name is prefixed, to stay clear of theirs.

#needs combine, RingfoldItem

struct RingfoldParams {
    dst_at: u32,
    src_at: u32,
    count: u32,
}

@group(0) @binding(0) var<uniform> ringfold_params: RingfoldParams;
@group(0) @binding(1) var<storage, read_write> ringfold_dst: array<RingfoldItem>;
@group(0) @binding(2) var<storage, read_write> ringfold_src: array<RingfoldItem>;
// As in `grid`.
@group(0) @binding(14) var<uniform> ringfold_first_workgroup: u32;

@compute @workgroup_size(64)
fn ringfold_main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let i = (ringfold_first_workgroup + id.y * grid.x) * 64u + id.x;
    if i < ringfold_params.count {
        let at = ringfold_params.dst_at + i;
        ringfold_dst[at] = combine(ringfold_dst[at], ringfold_src[ringfold_params.src_at + i]);
    }
}
