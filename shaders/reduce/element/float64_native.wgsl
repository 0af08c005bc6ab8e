// The driver's `f64` arithmetic, which may flush subnormals. This file must come first.

enable wgpu_f64;

fn add(a: Lane, b: Lane) -> Lane { return split(bitcast<u64>(bitcast<f64>(join(a)) + bitcast<f64>(join(b)))); }
fn multiply(a: Lane, b: Lane) -> Lane { return split(bitcast<u64>(bitcast<f64>(join(a)) * bitcast<f64>(join(b)))); }
