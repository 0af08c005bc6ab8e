// Numbering workgroups. A grid has several rows where one would pass the device's limit, and on software
// drivers, which give each core a run of the grid. Rows take turns, so that all cores get like work.

// A long grid runs as several dispatches, so that no watchdog kills one. This is where the present one starts.
@group(0) @binding(14) var<uniform> first_workgroup: u32;

// Entry points take both builtins as plain arguments. On DX12, wgpu 31 gives `num_workgroups` a wrong value
// in a struct that is passed on.
fn workgroup_index(id: vec3<u32>, grid: vec3<u32>) -> u32 {
    return first_workgroup + id.x * grid.y + id.y;
}

fn divide_up(a: u32, b: u32) -> u32 {
    return a / b + u32(a % b != 0u);
}
