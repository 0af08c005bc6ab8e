// On the bits, because `pack2x16float` may round either way and flush subnormals.

fn widen(a: u32) -> u32 {
    let magnitude = a & 0x7fffu;
    let normal = (magnitude << 13u) + select(0x38000000u, 0x70000000u, magnitude >= 0x7c00u);
    // Both the conversion and the scaling by 2^-24 are exact.
    let subnormal = bitcast<u32>(f32(magnitude) * 0x1p-24f);
    return ((a & 0x8000u) << 16u) | select(normal, subnormal, magnitude < 0x400u);
}

fn narrow(a: u32) -> u32 {
    let magnitude = a & ~F32_SIGN;
    let rounded = round_to_format(f32_exponent(magnitude) - 104, f32_significand(magnitude), 10u, 31);
    return select(((a >> 16u) & 0x8000u) | rounded, 0x7e00u, magnitude > F32_INFINITY);
}
