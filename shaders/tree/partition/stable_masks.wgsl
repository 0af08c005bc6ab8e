// The words that stage 1 wrote for one tile.
struct Masks {
    low: vec4<u32>,
    high: vec4<u32>,
}

@group(0) @binding(7) var<storage, read> masks: array<Masks>;

fn count_bits(low: vec4<u32>, high: vec4<u32>) -> u32 {
    return dot(countOneBits(low) + countOneBits(high), vec4(1u));
}
