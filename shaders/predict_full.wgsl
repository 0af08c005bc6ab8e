// Adds full trees to the margins of dense rows of floats. A thread takes a row.
//
// All trees have the same depth, and node i has the children 2i and 2i + 1. So a walk loads no links, never branches, and takes its
// first three splits from loads that all threads share.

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

// A split is the key under which values go left; and twice the feature, plus 1 if missing values go left.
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
    let key = value_key(value_of(params.floats, row, split.y / 2u));
    return select(key >= split.x, split.y % 2u == 0u, key == NO_KEY);
}

fn child(row: u32, first: u32, node: u32) -> u32 {
    return 2u * node + u32(goes_right(row, split_at(first + node)));
}

fn leaf_value(row: u32, tree: u32) -> u32 {
    let first = tree << params.depth;
    let top = goes_right(row, split_at(first + 1u));
    let second = goes_right(row, select(split_at(first + 2u), split_at(first + 3u), top));
    let on_left = select(split_at(first + 4u), split_at(first + 5u), second);
    let third = goes_right(row, select(on_left, select(split_at(first + 6u), split_at(first + 7u), second), top));
    var node = 8u + 4u * u32(top) + 2u * u32(second) + u32(third);
    for (var level = 3u; level < params.depth; level++) {
        node = child(row, first, node);
    }
    return leaves[first + node - (1u << params.depth)];
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    let own = min(row, params.floats.rows - 1u);
    let start = results[params.results_at + own];
    var result = start;
    for (var tree = params.first_tree; tree < params.end_tree; tree++) {
        // In software, so that every driver gives the same bits.
        result = f32_add(result, leaf_value(own, tree));
    }
    if row == own {
        note_fault(f32_is_finite(start) & !f32_is_finite(result), FAULT_MARGIN, vec4(params.floats.first_row + row));
        results[params.results_at + row] = result;
        report_fault();
    }
}
