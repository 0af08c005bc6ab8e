// Stage 2: how many rows go left in all the tiles before each.

@group(0) @binding(0) var<uniform> tiles: u32;
@group(0) @binding(8) var<storage, read_write> lefts: array<u32>;

fn scan_input(tile: u32) -> u32 {
    return count_bits(masks[tile].low, masks[tile].high);
}

fn scan_output(tile: u32, before: u32) {
    lefts[tile] = before;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    scan(at.local, tiles);
}
