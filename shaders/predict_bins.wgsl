// Walks trees over a page of bins. A thread takes a row. A key is a bin as its own feature counts them.

#import faults, grid, page, walk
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
#if SPARSE
fn key_of(row: u32, node: Node) -> u32 {
    let page = page_of_row(params.page, row);
    let first_bin = cut_ptrs[node.feature];
    var low = 0u;
    var high = page.columns;
    while low < high {
        let middle = (low + high) / 2u;
        let stored = stored_bin(page, row, middle);
        note_fault(are_past_bins(page, vec4(stored)).x, FAULT_BIN, vec4(page.first_row + row, middle, stored, page.missing));
        if stored - first_bin < node.detail {
            return stored - first_bin;
        }
        let before = are_before(vec4(stored), first_bin).x;
        low = select(low, middle + 1u, before);
        high = select(middle, high, before);
    }
    return NO_KEY;
}
#else
fn key_of(row: u32, node: Node) -> u32 {
    let page = params.page;
    let stored = stored_bin(page, row, node.feature);
    var own_bin = stored;
    if is_global(page) {
        own_bin -= cut_ptrs[node.feature];
    }
    let present = are_present(page, vec4(stored)).x;
    let bad = note_fault(present & (own_bin >= node.detail), FAULT_BIN, vec4(page.first_row + row, node.feature, stored, node.detail));
    return select(NO_KEY, own_bin, present & !bad);
}
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if row < params.page.rows {
        walk(params.page.first_row, row);
    }
}
