// dst = op(dst, src) at any alignment, two words of dst a thread. Bytes outside the range are kept.

#import grid, operator

const WORKGROUP_SIZE = 64u;

struct Params {
    // In bytes.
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
@group(0) @binding(1) var<storage, read_write> dst: array<u32>;
@group(0) @binding(2) var<storage, read_write> src: array<u32>;

// Words outside the source only feed bytes that are masked off, so clamping is enough.
fn src_word(index: i32) -> u32 {
    return src[u32(clamp(index, 0, i32((params.src_at + params.count - 1u) / 4u)))];
}

// The bits of dst's word `index` that are inside the range.
fn inside(index: u32) -> u32 {
    let before = u32(clamp(i32(params.dst_at) - i32(4u * index), 0, 3));
    let after = u32(clamp(i32(4u * index + 4u - params.dst_at - params.count), 0, 3));
    return (0xffffffffu << (8u * before)) & (0xffffffffu >> (8u * after));
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let word = params.dst_at / 4u + 2u * (workgroup_index(id, grid) * WORKGROUP_SIZE + local);
    let last = (params.dst_at + params.count - 1u) / 4u;
    if word > last {
        return;
    }
    let byte = i32(params.src_at + 4u * word - params.dst_at);
    let shift = 8u * u32(byte & 3);
    let words = vec3(src_word(byte >> 2u), src_word((byte >> 2u) + 1), src_word((byte >> 2u) + 2));
    let b = (words.xy >> vec2(shift)) | ((words.yz << vec2(1u)) << vec2(31u - shift));
    let a = vec2(dst[word], dst[min(word + 1u, last)]);
    let mask = vec2(inside(word), inside(word + 1u));
    let result = (apply_pair(a, b) & mask) | (a & ~mask);
    dst[word] = result.x;
    if word < last {
        dst[word + 1u] = result.y;
    }
}
