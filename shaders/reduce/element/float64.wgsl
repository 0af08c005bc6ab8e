// What the native and the software `f64` share.

alias Lane = U64;

fn divide(a: Lane, count: u32) -> Lane { return f64_divide_by_count(a, count); }
fn key(a: Lane) -> U64 { return select(a | F64_SIGN, ~a, a.y >= F64_SIGN.y); }
fn less(a: Lane, b: Lane) -> bool { return u64_less(key(a), key(b)); }
fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane { return select(result, F64_NAN, f64_is_nan(a) | f64_is_nan(b)); }
