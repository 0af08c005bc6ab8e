fn prepare(a: Lane) -> Lane { return truth(a); }
fn finish(a: Lane) -> Lane { return a; }
