// Writes a `Scale`: the row count, and the largest magnitudes among the gradient pairs.
// As bits, magnitudes order like integers.

#import f32, faults, grid
#needs WORKGROUP_SIZE, ROWS

struct Params {
    first_row: u32,
    rows: u32,
    gradients_at: u32,
    rows_low: u32,
    rows_high: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> gradients: array<vec2<u32>>;
@group(0) @binding(3) var<storage, read_write> scale: array<atomic<u32>, 4>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    var largest = vec2(0u);
    let first = workgroup_index(id, grid) * WORKGROUP_SIZE * ROWS + local;
    for (var row = first; row < min(first + WORKGROUP_SIZE * ROWS, params.rows); row += WORKGROUP_SIZE) {
        let pair = gradients[params.gradients_at + row];
        let magnitudes = pair & vec2(~F32_SIGN);
        let bad = note_fault(any(magnitudes >= vec2(F32_INFINITY)), FAULT_NOT_FINITE, vec4(params.first_row + row, pair, 0u));
        largest = select(max(largest, magnitudes), largest, bad);
    }
    for (var i = 0u; i < 2u; i++) {
        if largest[i] > atomicLoad(&scale[i]) {
            atomicMax(&scale[i], largest[i]);
        }
    }
    if first == 0u {
        atomicStore(&scale[2], params.rows_low);
        atomicStore(&scale[3], params.rows_high);
    }
    report_fault();
}
