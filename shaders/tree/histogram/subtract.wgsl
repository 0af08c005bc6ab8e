// Both children's histograms, from the parent's and the lighter child's.

struct Params {
    nodes: u32,
    // In 64-bit values, like the offsets.
    node_len: u32,
    parents_at: u32,
    lighter_at: u32,
    lefts_at: u32,
    rights_at: u32,
    splits_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// All are writable only so that a caller may keep them in one buffer.
@group(0) @binding(1) var<storage, read_write> parents: array<U64>;
@group(0) @binding(2) var<storage, read_write> lighter: array<U64>;
// Each starts at the first child of its side. The children of the two sides alternate.
@group(0) @binding(3) var<storage, read_write> lefts: array<U64>;
@group(0) @binding(4) var<storage, read_write> rights: array<U64>;
@group(0) @binding(5) var<storage, read> splits: array<Split>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let i = thread_index(id, grid, local);
    let node = i / params.node_len;
    if node >= params.nodes {
        return;
    }
    let left_is_built = lighter_child(splits[params.splits_at + node]) == 0u;
    let built = lighter[params.lighter_at + i];
    let rest = u64_subtract(parents[params.parents_at + i], built);
    let place = i + node * params.node_len;
    lefts[params.lefts_at + place] = select(rest, built, left_is_built);
    rights[params.rights_at + place] = select(built, rest, left_is_built);
}
