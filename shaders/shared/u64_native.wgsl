// Between pairs of words and the device's own 64-bit integers.

fn u64_join(a: vec2<u32>) -> u64 { return u64(a.x) | (u64(a.y) << 32u); }
fn u64_split(a: u64) -> vec2<u32> { return vec2(u32(a), u32(a >> 32u)); }
