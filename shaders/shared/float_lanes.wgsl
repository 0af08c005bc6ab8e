// Arithmetic on one float of up to 32 bits. Computing in binary32 and rounding again gives the same result as
// computing in a 16-bit format directly.

#import f32
#needs BITS

alias Lane = u32;

#if F16
// On the bits, because `pack2x16float` may round either way and flush subnormals.
fn widen(a: Lane) -> u32 {
    let magnitude = a & 0x7fffu;
    let normal = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
    // Both the conversion and the scaling by 2^-24 are exact.
    let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
    return ((a & 0x8000u) << 16u) | select(normal, subnormal, magnitude < 0x400u);
}

fn narrow(a: u32) -> Lane {
    let magnitude = a & ~F32_SIGN;
    let rounded = round_to_format(f32_exponent(magnitude) - 104, f32_significand(magnitude), 10u, 31);
    return select(((a >> 16u) & 0x8000u) | rounded, 0x7e00u, magnitude > F32_INFINITY);
}
#elif BF16
fn widen(a: Lane) -> u32 { return a << 16u; }

fn narrow(a: u32) -> Lane {
    return select(a + 0x7fffu + ((a >> 16u) & 1u), F32_NAN, (a & ~F32_SIGN) > F32_INFINITY) >> 16u;
}
#else
fn widen(a: Lane) -> u32 { return a; }
fn narrow(a: u32) -> Lane { return a; }
#endif

#if NATIVE
// The driver's arithmetic, which may flush subnormals.
fn add(a: Lane, b: Lane) -> Lane { return narrow(bitcast<u32>(bitcast<f32>(widen(a)) + bitcast<f32>(widen(b)))); }
fn multiply(a: Lane, b: Lane) -> Lane { return narrow(bitcast<u32>(bitcast<f32>(widen(a)) * bitcast<f32>(widen(b)))); }
#else
fn add(a: Lane, b: Lane) -> Lane { return narrow(f32_add(widen(a), widen(b))); }
fn multiply(a: Lane, b: Lane) -> Lane { return narrow(f32_multiply(widen(a), widen(b))); }
#endif

// Always in software: no API promises a correctly rounded division.
fn divide(a: Lane, count: u32) -> Lane { return narrow(f32_divide(widen(a), bitcast<u32>(f32(count)))); }

fn power_of_two(power: i32) -> Lane { return narrow(u32(127 + power) << 23u); }

// On the bits, because drivers disagree on NaN and signed zero.
fn less(a: Lane, b: Lane) -> bool { return f32_key(a << (32u - BITS)) < f32_key(b << (32u - BITS)); }

fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane {
    let magnitude = ~F32_SIGN >> (32u - BITS);
    return select(result, narrow(F32_NAN), max(a & magnitude, b & magnitude) > narrow(F32_INFINITY));
}
