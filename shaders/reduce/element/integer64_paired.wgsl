// 64-bit integer arithmetic on pairs of words.

fn add(a: Lane, b: Lane) -> Lane { return u64_add(a, b); }
fn multiply(a: Lane, b: Lane) -> Lane { return multiply_wide(a.x, b.x) + U64(0u, a.x * b.y + a.y * b.x); }
