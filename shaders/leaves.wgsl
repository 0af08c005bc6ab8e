// Gives each row its node's value or, with ADD, adds a multiple of that value to the row's. A workgroup takes
// a tile.

#import f32, faults, grid, tiles
#needs WORKGROUP_SIZE

struct Params {
    plan: Plan,
    // This dispatch covers some rows of all that there are.
    first_row: u32,
    rows: u32,
    all_rows: u32,
    values_at: u32,
    per_row_at: u32,
    // The bits of an `f32`.
    factor: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> work: array<Work>;
@group(0) @binding(3) var<storage, read> rows: array<u32>;
// Writable only so that a caller may keep both in one buffer.
@group(0) @binding(4) var<storage, read_write> values: array<u32>;
@group(0) @binding(5) var<storage, read_write> per_row: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = find_tile(params.plan, workgroup_index(id, grid));
    let value = values[params.values_at + tile.node];
#if ADD
    // In software, so that ranks on different drivers keep the same predictions.
    let step = f32_multiply(value, params.factor);
#endif
    for (var at = local; at < tile.count; at += WORKGROUP_SIZE) {
        let row = rows[tile.begin + at];
        note_fault(row >= params.all_rows, FAULT_ROW, vec4(row, params.all_rows, 0u, 0u));
        if row - params.first_row < params.rows {
            let place = params.per_row_at + row - params.first_row;
#if ADD
            let margin = per_row[place];
            let sum = f32_add(margin, step);
            note_fault(f32_is_finite(margin) & !f32_is_finite(sum), FAULT_MARGIN, vec4(row));
            per_row[place] = sum;
#else
            per_row[place] = value;
#endif
        }
    }
    report_fault();
}
