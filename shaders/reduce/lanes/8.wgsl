fn apply_byte(a: u32, b: u32, shift: u32) -> u32 {
    return (apply((a >> shift) & 0xffu, (b >> shift) & 0xffu) & 0xffu) << shift;
}

fn apply_word(a: u32, b: u32) -> u32 {
    return apply_byte(a, b, 0u) | apply_byte(a, b, 8u) | apply_byte(a, b, 16u) | apply_byte(a, b, 24u);
}

fn apply_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(apply_word(a.x, b.x), apply_word(a.y, b.y));
}
