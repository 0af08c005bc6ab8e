// Finds the largest magnitudes among the gradient pairs. As bits, magnitudes order like integers.

struct Params {
    first_row: u32,
    rows: u32,
    gradients_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(2) var<storage, read> gradients: array<vec2<u32>>;
@group(0) @binding(3) var<storage, read_write> bounds: array<atomic<u32>, 2>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    var largest = vec2(0u);
    let first = workgroup_index(at) * WORKGROUP_SIZE * ROWS + at.local;
    for (var row = first; row < min(first + WORKGROUP_SIZE * ROWS, params.rows); row += WORKGROUP_SIZE) {
        let pair = gradients[params.gradients_at + row];
        let magnitudes = pair & vec2(~F32_SIGN);
        let bad = note_fault(any(magnitudes >= vec2(F32_INFINITY)), FAULT_NOT_FINITE, vec4(params.first_row + row, pair, 0u));
        largest = select(max(largest, magnitudes), largest, bad);
    }
    for (var i = 0u; i < 2u; i++) {
        if largest[i] > atomicLoad(&bounds[i]) {
            atomicMax(&bounds[i], largest[i]);
        }
    }
    report_fault();
}
