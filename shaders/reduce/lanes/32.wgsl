fn apply_pair(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(apply(a.x, b.x), apply(a.y, b.y));
}
