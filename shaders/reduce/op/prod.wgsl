fn combine(a: Lane, b: Lane) -> Lane { return multiply(a, b); }
