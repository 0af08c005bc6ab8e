// 64-bit integer arithmetic on a device that has it.

fn add(a: Lane, b: Lane) -> Lane { return split(join(a) + join(b)); }
fn multiply(a: Lane, b: Lane) -> Lane { return split(join(a) * join(b)); }
