// Offsets and the count are in the units of the kernel: vectors or bytes.
struct Params {
    dst: u32,
    src: u32,
    count: u32,
    pass_bits: u32,
    ranks: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
