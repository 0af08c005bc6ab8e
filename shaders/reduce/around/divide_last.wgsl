fn prepare(a: Lane) -> Lane { return a; }
fn finish(a: Lane) -> Lane { return divide(a, params.ranks); }
