// Writes some bytes of one word, which a buffer copy cannot do.

struct Params {
    word: u32,
    value: u32,
    mask: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(1)
fn main() {
    words[params.word] = (words[params.word] & ~params.mask) | params.value;
}
