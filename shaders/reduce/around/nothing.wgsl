// An operator that only combines.
fn apply(a: Lane, b: Lane) -> Lane { return combine(a, b); }
