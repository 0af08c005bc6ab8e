// Stage 2: how many rows go left in all the tiles before each. The last entry is the total.

@group(0) @binding(0) var<uniform> tiles: u32;
@group(0) @binding(8) var<storage, read_write> lefts: array<u32>;

// At most 2^29 rows and 2^20 nodes make under 12,400 tiles a thread.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let run_len = divide_up(tiles, WORKGROUP_SIZE);
    let first = min(local * run_len, tiles);
    let end = min(first + run_len, tiles);
    var sum = 0u;
    for (var tile = first; tile < end; tile++) {
        sum += count_bits(masks[tile].low, masks[tile].high);
    }
    var before = sum_before(local, sum);
    for (var tile = first; tile < end; tile++) {
        lefts[tile] = before;
        before += count_bits(masks[tile].low, masks[tile].high);
    }
    if local == WORKGROUP_SIZE - 1u {
        lefts[tiles] = before;
    }
}
