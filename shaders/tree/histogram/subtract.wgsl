// Both children's histograms, from the parent's and the lighter child's.

struct Params {
    nodes: u32,
    // In 64-bit values, like the offsets.
    node_len: u32,
    parents_at: u32,
    lighter_at: u32,
    children_at: u32,
    splits_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// All are writable only so that a caller may keep them in one buffer.
@group(0) @binding(1) var<storage, read_write> parents: array<U64>;
@group(0) @binding(2) var<storage, read_write> lighter: array<U64>;
@group(0) @binding(3) var<storage, read_write> children: array<U64>;
@group(0) @binding(4) var<storage, read> splits: array<Split>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let i = thread_index(at);
    let node = i / params.node_len;
    if node >= params.nodes {
        return;
    }
    let side = lighter_child(splits[params.splits_at + node]);
    let built = lighter[params.lighter_at + i];
    let left = params.children_at + i + node * params.node_len;
    children[left + side * params.node_len] = built;
    children[left + (1u - side) * params.node_len] = u64_subtract(parents[params.parents_at + i], built);
}
