// The gradient pairs of squared error.

@group(0) @binding(0) var<storage, read> margins: array<f32>;
@group(0) @binding(1) var<storage, read> labels: array<f32>;
@group(0) @binding(2) var<storage, read_write> pairs: array<vec2<f32>>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    let row = id.y * grid.x * 256u + id.x;
    if row < arrayLength(&pairs) {
        pairs[row] = vec2(margins[row] - labels[row], 1.0);
    }
}
