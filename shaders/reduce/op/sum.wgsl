fn combine(a: Lane, b: Lane) -> Lane { return add(a, b); }
