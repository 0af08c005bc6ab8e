fn prepare(a: Lane) -> Lane { return divide(a, params.ranks); }
fn finish(a: Lane) -> Lane { return a; }
