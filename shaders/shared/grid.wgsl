// Grids are two-dimensional only because one dimension holds at most 65,535 workgroups.

// Entry points take both builtins as plain arguments. On DX12, wgpu 31 gives `num_workgroups` a wrong value
// in a struct that is passed on.
fn workgroup_index(id: vec3<u32>, grid: vec3<u32>) -> u32 {
    return id.y * grid.x + id.x;
}

fn thread_index(id: vec3<u32>, grid: vec3<u32>, local: u32) -> u32 {
    return workgroup_index(id, grid) * WORKGROUP_SIZE + local;
}

fn divide_up(a: u32, b: u32) -> u32 {
    return a / b + u32(a % b != 0u);
}
