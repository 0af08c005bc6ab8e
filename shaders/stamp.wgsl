// Ends a pass by stamping its receipt. The grid's size says where and what, so that one bind group serves all passes.

const SLOTS_IN_ROW = 8u;

@group(0) @binding(0) var<storage, read_write> page: array<u32>;
@group(0) @binding(1) var<storage, read> stamps: array<u32>;

@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    if all(id == vec3(0u)) {
        page[(grid.y - 1u) * SLOTS_IN_ROW + grid.x - 1u] = stamps[grid.z - 1u];
    }
}
