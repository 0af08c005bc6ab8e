// Adds full trees to the margins of dense rows of floats. A thread takes a row.
//
// All trees have the same depth, and node i has the children 2i and 2i + 1. So a walk loads no links and never branches,
// and a thread can walk four trees at once. That hides the time that each load takes.

#import f32, faults, floats, grid
#needs WORKGROUP_SIZE

struct Params {
    floats: Floats,
    first_tree: u32,
    end_tree: u32,
    results_at: u32,
    // From 3 to 10.
    depth: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> values: array<u32>;
// Each tree has 2^depth of both. Its root is its split 1.
@group(0) @binding(3) var<storage, read> splits: array<StoredSplit>;
@group(0) @binding(4) var<storage, read> leaves: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;

// A split is the `f32_key` under which values go left; and twice the feature, plus 1 if missing values go left.
#if WIDE_LOADS
#import u64_native

alias StoredSplit = u64;

fn split_at(index: u32) -> vec2<u32> {
    return u64_split(splits[index]);
}
#else
alias StoredSplit = vec2<u32>;

fn split_at(index: u32) -> vec2<u32> {
    return splits[index];
}
#endif

fn goes_right(row: u32, split: vec2<u32>) -> bool {
    let value = value_of(params.floats, row, split.y >> 1u);
    return select(f32_key(value) >= split.x, (split.y & 1u) == 0u, (value & ~F32_SIGN) > F32_INFINITY);
}

// `firsts` are where the trees' splits start.
fn children(row: u32, firsts: vec4<u32>, nodes: vec4<u32>) -> vec4<u32> {
    let at = firsts + nodes;
    let own = array(split_at(at.x), split_at(at.y), split_at(at.z), split_at(at.w));
    return 2u * nodes + vec4<u32>(vec4(goes_right(row, own[0]), goes_right(row, own[1]), goes_right(row, own[2]), goes_right(row, own[3])));
}

// The usual depths are written out, since a turn of a loop costs lavapipe a sixth of a level.
fn leaf_values(row: u32, trees: vec4<u32>, depth: u32) -> vec4<u32> {
    let firsts = trees * (1u << depth);
    var nodes = children(row, firsts, children(row, firsts, children(row, firsts, vec4(1u))));
    if depth > 3u { nodes = children(row, firsts, nodes); }
    if depth > 4u { nodes = children(row, firsts, nodes); }
    if depth > 5u { nodes = children(row, firsts, nodes); }
    for (var level = 6u; level < depth; level++) {
        nodes = children(row, firsts, nodes);
    }
    let at = firsts + nodes - (1u << depth);
    return vec4(leaves[at.x], leaves[at.y], leaves[at.z], leaves[at.w]);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if row >= params.floats.rows {
        return;
    }
    let start = results[params.results_at + row];
    var result = start;
    for (var tree = params.first_tree; tree < params.end_tree; tree += 4u) {
        let trees = tree + vec4(0u, 1u, 2u, 3u);
        let found = leaf_values(row, min(trees, vec4(params.end_tree - 1u)), params.depth);
        // In software, so that every driver gives the same bits. Adding -0 changes nothing.
        let terms = select(vec4(F32_SIGN), found, trees < vec4(params.end_tree));
        result = f32_add(f32_add(f32_add(f32_add(result, terms.x), terms.y), terms.z), terms.w);
    }
    note_fault(f32_is_finite(start) & !f32_is_finite(result), FAULT_MARGIN, vec4(params.floats.first_row + row));
    results[params.results_at + row] = result;
    report_fault();
}
