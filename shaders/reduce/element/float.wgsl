// Floats of up to 32 bits. A format supplies `widen` and `narrow`; computing in binary32 and rounding
// again gives the same result as computing in a 16-bit format directly.

alias Lane = u32;

fn add(a: Lane, b: Lane) -> Lane { return narrow(wide_add(widen(a), widen(b))); }
fn multiply(a: Lane, b: Lane) -> Lane { return narrow(wide_multiply(widen(a), widen(b))); }

// Always in software: no API promises a correctly rounded division.
fn divide(a: Lane, count: u32) -> Lane { return narrow(f32_divide(widen(a), bitcast<u32>(f32(count)))); }

// On the bits, because drivers disagree on NaN and signed zero.
fn less(a: Lane, b: Lane) -> bool { return f32_key(a << (32u - BITS)) < f32_key(b << (32u - BITS)); }

fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane {
    let magnitude = ~F32_SIGN >> (32u - BITS);
    return select(result, narrow(F32_NAN), max(a & magnitude, b & magnitude) > narrow(F32_INFINITY));
}
