// Stage 2 of the stable partition: how many rows go left in each block, and in the block's tiles before each
// tile. Spare tiles may hold any masks, since only differences within a node are ever used.

#import grid, scan, stable

const WORKGROUP_SIZE = BLOCK_TILES;

struct Params {
    blocks: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> masks: array<Masks>;
@group(0) @binding(2) var<storage, read_write> tile_lefts: array<u32>;
@group(0) @binding(3) var<storage, read_write> block_lefts: array<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let block = workgroup_index(id, grid);
    if block >= params.blocks {
        return;
    }
    let tile = block * BLOCK_TILES + local;
    let count = count_bits(masks[tile].low, masks[tile].high);
    let before = sum_before(local, count);
    tile_lefts[tile] = before;
    if local == BLOCK_TILES - 1u {
        block_lefts[block] = before + count;
    }
}
