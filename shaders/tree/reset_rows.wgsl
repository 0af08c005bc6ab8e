// Fills a row set with 0, 1, 2 and so on.

@group(0) @binding(0) var<uniform> count: u32;
@group(0) @binding(1) var<storage, read_write> rows: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(grid: Grid, @builtin(local_invocation_index) local: u32) {
    let first = workgroup_index(grid) * WORKGROUP_SIZE * ROWS + local;
    for (var row = first; row < min(first + WORKGROUP_SIZE * ROWS, count); row += WORKGROUP_SIZE) {
        rows[row] = row;
    }
}
