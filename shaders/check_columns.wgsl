// Reports CSR columns that are out of range or out of order. A thread takes an entry.

#import faults, floats, grid
#needs WORKGROUP_SIZE

struct Params {
    floats: Floats,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> values: array<u32>;
@group(0) @binding(3) var<storage, read> columns: array<u32>;
@group(0) @binding(4) var<storage, read> row_ptrs: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let floats = params.floats;
    let entry = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if entry >= floats.entries {
        return;
    }
    let column = columns[floats.columns_at + entry];
    let previous = columns[floats.columns_at + max(entry, 1u) - 1u];
    if (column <= previous) | (column >= floats.features) {
        let row = row_of_entry(floats, entry);
        note_fault((column <= previous) & (row_ptrs[row] != entry), FAULT_UNSORTED_COLUMNS, vec4(row, previous, column, 0u));
        note_fault(column >= floats.features, FAULT_COLUMN, vec4(row, column, floats.features, 0u));
    }
    report_fault();
}
