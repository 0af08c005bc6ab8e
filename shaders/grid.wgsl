// Grids are two-dimensional only because one dimension holds at most 65,535 workgroups.

// These are the same throughout a workgroup. With a thread's own index among them, Tint would take them
// all to vary, and refuse barriers that depend on them.
struct Grid {
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
}

fn workgroup_index(grid: Grid) -> u32 {
    return grid.workgroup.y * grid.workgroups.x + grid.workgroup.x;
}

fn thread_index(grid: Grid, local: u32) -> u32 {
    return workgroup_index(grid) * WORKGROUP_SIZE + local;
}

fn divide_up(a: u32, b: u32) -> u32 {
    return a / b + u32(a % b != 0u);
}
