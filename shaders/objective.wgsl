// Writes each row's gradient pairs, from its margins, its label and its weight. A thread takes a row.

#import exact, f32, grid, losses, rows_in_classes

const WORKGROUP_SIZE = 64u;

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> margins: array<u32>;
@group(0) @binding(2) var<storage, read> labels: array<f32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
#if SOFTMAX
@group(0) @binding(4) var<storage, read> softmax: array<Softmax>;
#endif
@group(0) @binding(5) var<storage, read_write> results: array<vec2<u32>>;

// A margin that is not finite gives a pair that the grower refuses, whatever the driver makes of it on the way. A row of
// no weight has no effect all the same.
fn write_pair(at: u32, margin: u32, weighted: vec2<f32>, weight: f32) {
    let bits = select(vec2(F32_NAN), vec2(bits_of(weighted.x), bits_of(weighted.y)), f32_is_finite(margin));
    results[params.results_at + at] = select(bits, vec2(0u), bits_of(weight) == 0u);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if row >= params.rows {
        return;
    }
    var weight = 1.0;
    if params.has_weights != 0u {
        weight = weights[row];
    }
#if SOFTMAX
    let own = softmax[row];
    for (var index = 0u; index < params.classes; index++) {
        let at = index * params.class_step + row;
        let margin = margins[params.margins_at + at];
        let chance = chance_of(float_of(margin), own);
        let gradient = exact_subtract(chance, f32(u32(labels[row]) == params.first_class + index));
        let hessian = exact_multiply(exact_multiply(exact_add(chance, chance), exact_subtract(1.0, chance)), weight);
        write_pair(at, margin, vec2(exact_multiply(gradient, weight), max(hessian, TINY)), weight);
    }
#else
    let margin = margins[params.margins_at + row];
    var own = pair(float_of(margin), labels[row]);
    if params.has_weights != 0u {
        own = vec2(exact_multiply(own.x, weight), exact_multiply(own.y, weight));
    }
    write_pair(row, margin, own, weight);
#endif
}
