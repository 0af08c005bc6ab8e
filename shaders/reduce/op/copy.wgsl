fn combine(a: Lane, b: Lane) -> Lane { return b; }
