// Grids are two-dimensional only because one dimension holds at most 65,535 workgroups.

struct Invocation {
    @builtin(workgroup_id) workgroup: vec3<u32>,
    @builtin(num_workgroups) workgroups: vec3<u32>,
    @builtin(local_invocation_index) local: u32,
}

fn workgroup_index(at: Invocation) -> u32 {
    return at.workgroup.y * at.workgroups.x + at.workgroup.x;
}

fn thread_index(at: Invocation) -> u32 {
    return workgroup_index(at) * WORKGROUP_SIZE + at.local;
}

fn divide_up(a: u32, b: u32) -> u32 {
    return a / b + u32(a % b != 0u);
}
