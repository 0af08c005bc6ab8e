// Arithmetic on one `f64`.

#import f64, u64

alias Lane = U64;

#if NATIVE
#import u64_native
enable wgpu_f64;

// The driver's arithmetic, which may flush subnormals.
fn native(a: Lane) -> f64 { return bitcast<f64>(u64_join(a)); }
fn add(a: Lane, b: Lane) -> Lane { return u64_split(bitcast<u64>(native(a) + native(b))); }
fn multiply(a: Lane, b: Lane) -> Lane { return u64_split(bitcast<u64>(native(a) * native(b))); }
#else
fn add(a: Lane, b: Lane) -> Lane { return f64_add(a, b); }
fn multiply(a: Lane, b: Lane) -> Lane { return f64_multiply(a, b); }
#endif

fn divide(a: Lane, count: u32) -> Lane { return f64_divide_by_count(a, count); }
fn power_of_two(power: i32) -> Lane { return U64(0u, u32(1023 + power) << 20u); }
fn key(a: Lane) -> U64 { return select(a | F64_SIGN, ~a, a.y >= F64_SIGN.y); }
fn less(a: Lane, b: Lane) -> bool { return u64_less(key(a), key(b)); }
fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane { return select(result, F64_NAN, f64_is_nan(a) | f64_is_nan(b)); }
