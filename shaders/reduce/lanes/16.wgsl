fn apply_word(a: u32, b: u32) -> u32 {
    return (apply(a & 0xffffu, b & 0xffffu) & 0xffffu) | (apply(a >> 16u, b >> 16u) << 16u);
}

fn apply_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(apply_word(a.x, b.x), apply_word(a.y, b.y));
}
