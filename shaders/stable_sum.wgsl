// Stage 3 of the stable partition, in one workgroup: each block's count becomes that of all blocks before it.

#import grid, scan

const WORKGROUP_SIZE = 256u;

struct Params {
    blocks: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> block_lefts: array<u32>;

// A thread has one block for each 16 million rows.
@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let run_len = divide_up(params.blocks, WORKGROUP_SIZE);
    let first = min(local * run_len, params.blocks);
    let end = min(first + run_len, params.blocks);
    var sum = 0u;
    for (var block = first; block < end; block++) {
        sum += block_lefts[block];
    }
    var before = sum_before(local, sum);
    for (var block = first; block < end; block++) {
        let count = block_lefts[block];
        block_lefts[block] = before;
        before += count;
    }
}
