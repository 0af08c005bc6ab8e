// Fills a row set with 0, 1, 2 and so on.

#import grid
#needs WORKGROUP_SIZE, ROWS

struct Params {
    rows: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> rows: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let first = workgroup_index(id, grid) * WORKGROUP_SIZE * ROWS + local;
    let end = min(first + WORKGROUP_SIZE * ROWS, params.rows);
    for (var row = first; row < end; row += WORKGROUP_SIZE) {
        rows[row] = row;
    }
}
