// Gathers each row's `Softmax`, in two stages: its greatest margin, and then the sum. A thread takes a row.

#import exact, f32, grid, rows_in_classes, u64

const WORKGROUP_SIZE = 64u;

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> margins: array<f32>;
@group(0) @binding(2) var<storage, read> labels: array<f32>;
@group(0) @binding(3) var<storage, read_write> softmax: array<Softmax>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let row = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    if row >= params.rows {
        return;
    }
    var own = softmax[row];
    var sum = select(U64(), U64(own.sum_low, own.sum_high), params.task != 0u);
    let label = u32(labels[row]);
    for (var index = 0u; index < params.classes; index++) {
        let margin = margins[params.margins_at + index * params.class_step + row];
        let own_class = params.first_class + index;
        if params.task != 0u {
            let odds = bits_of(exact_exp(exact_subtract(margin, own.greatest)));
            sum = u64_add(sum, u64_shift_right(in_fixed_point(odds), u32(55 + SOFTMAX_UNIT)));
        } else if (own_class == 0u) | (f32_key(bits_of(margin)) > f32_key(bits_of(own.greatest))) {
            own.greatest = margin;
            own.best = own_class;
        }
        own.of_label = select(own.of_label, margin, own_class == label);
    }
    softmax[row] = Softmax(own.greatest, own.best, own.of_label, sum.x, sum.y);
}
