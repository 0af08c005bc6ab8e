// Walks trees over rows of floats. A thread takes a row.

#import faults, floats, grid, walk
#needs WORKGROUP_SIZE

struct Params {
    floats: Floats,
    first_tree: u32,
    end_tree: u32,
    results_at: u32,
    wants_leaves: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> values: array<u32>;
#if FROM_CSR
@group(0) @binding(3) var<storage, read> columns: array<u32>;
@group(0) @binding(4) var<storage, read> row_ptrs: array<u32>;
#endif
@group(0) @binding(5) var<storage, read> nodes: array<StoredNode>;
@group(0) @binding(6) var<storage, read> sets: array<u32>;
@group(0) @binding(7) var<storage, read_write> results: array<u32>;

fn key_of(row: u32, node: Node) -> u32 {
    let value = value_of(params.floats, row, node.feature);
#if HAS_CATEGORIES
    let bad = ((node.link & WALK_CATEGORICAL) != 0u) & is_bad_category(value);
    note_fault(bad, FAULT_CATEGORY, vec4(params.floats.first_row + row, node.feature, value, 0u));
#endif
    return value_key(value);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if row < params.floats.rows {
        walk(params.floats.first_row, row);
    }
}
