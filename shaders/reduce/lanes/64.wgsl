fn apply_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return apply(a, b);
}
