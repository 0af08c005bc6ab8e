fn combine(a: Lane, b: Lane) -> Lane { return or_nan(select(a, b, less(a, b)), a, b); }
