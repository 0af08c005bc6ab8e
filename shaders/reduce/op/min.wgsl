fn combine(a: Lane, b: Lane) -> Lane { return or_nan(select(a, b, less(b, a)), a, b); }
