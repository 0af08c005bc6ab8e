// `f64` arithmetic in software.

fn add(a: Lane, b: Lane) -> Lane { return f64_add(a, b); }
fn multiply(a: Lane, b: Lane) -> Lane { return f64_multiply(a, b); }
