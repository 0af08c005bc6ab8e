// Both children's histograms, from the parent's and the lighter child's. A workgroup takes a block of one
// node's entries.

#import grid, lighter, records, sums
#needs WORKGROUP_SIZE, ITEMS

struct Params {
    nodes: u32,
    node_blocks: u32,
    splits_at: u32,
    // In entries.
    node_len: u32,
    parents_at: u32,
    lighter_at: u32,
    lefts_at: u32,
    rights_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// All are writable only so that a caller may keep them in one buffer.
@group(0) @binding(1) var<storage, read_write> parents: array<StoredSums>;
@group(0) @binding(2) var<storage, read_write> lighter: array<StoredSums>;
// Each starts at the first child of its side. The children of the two sides alternate.
@group(0) @binding(3) var<storage, read_write> lefts: array<StoredSums>;
@group(0) @binding(4) var<storage, read_write> rights: array<StoredSums>;
@group(0) @binding(5) var<storage, read> splits: array<Split>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let node = workgroup_index(id, grid) / params.node_blocks;
    if node >= params.nodes {
        return;
    }
    let left_is_built = lighter_child(splits[params.splits_at + node]) == 0u;
    let start = node * params.node_len;
    let first = workgroup_index(id, grid) % params.node_blocks * WORKGROUP_SIZE * ITEMS + local;
    let end = min(first + WORKGROUP_SIZE * ITEMS, params.node_len);
    for (var i = first; i < end; i += WORKGROUP_SIZE) {
        let built = lighter[params.lighter_at + start + i];
        let rest = stored_subtract(parents[params.parents_at + start + i], built);
        lefts[params.lefts_at + 2u * start + i] = select(rest, built, left_is_built);
        rights[params.rights_at + 2u * start + i] = select(built, rest, left_is_built);
    }
}
