// Walks trees over a page of bins. A thread takes a row. A key is a bin as its own feature counts them.

#import faults, grid, own_bin, page, walk
#needs WORKGROUP_SIZE

const NO_KEY = NO_BIN;

struct Params {
    page: Page,
    first_tree: u32,
    end_tree: u32,
    results_at: u32,
    wants_leaves: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> bins: array<u32>;
@group(0) @binding(3) var<storage, read> cut_ptrs: array<u32>;
#if CSR
@group(0) @binding(4) var<storage, read> row_ptrs: array<u32>;
#endif
@group(0) @binding(5) var<storage, read> nodes: array<StoredNode>;
@group(0) @binding(6) var<storage, read> sets: array<u32>;
@group(0) @binding(7) var<storage, read_write> results: array<u32>;

// A node's `detail` is its feature's number of bins.
fn key_of(row: u32, node: Node) -> u32 {
    return own_bin_of(row, node.feature, node.detail);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if row < params.page.rows {
        walk(params.page.first_row, row);
    }
}
