fn prepare(a: Lane) -> Lane { return multiply(a, a); }
fn finish(a: Lane) -> Lane { return a; }
