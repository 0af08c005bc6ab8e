fn widen(a: u32) -> u32 { return a << 16u; }

fn narrow(a: u32) -> u32 {
    return select(a + 0x7fffu + ((a >> 16u) & 1u), F32_NAN, (a & ~F32_SIGN) > F32_INFINITY) >> 16u;
}
