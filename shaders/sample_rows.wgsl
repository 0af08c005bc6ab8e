// Lists the rows of a sample. Whether a row is in it depends only on the key and on the row's index in the job.
// A thread takes 32 rows, and claims their places at once.

#import grid, u64
#needs WORKGROUP_SIZE

struct Params {
    rows: u32,
    // The index in the job of this rank's first row.
    first_row_low: u32,
    first_row_high: u32,
    key_low: u32,
    key_high: u32,
    // A row is in the sample if its draw is under this.
    limit: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> rows: array<u32>;
// The sample's `NodeRange`, which starts as 0..0.
@group(0) @binding(2) var<storage, read_write> root: array<atomic<u32>, 2>;

// MurmurHash3's last step.
fn scramble(word: u32) -> u32 {
    var bits = (word ^ (word >> 16u)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16u);
}

fn draw(row: u32) -> u32 {
    let index = u64_add(U64(params.first_row_low, params.first_row_high), U64(row, 0u));
    return scramble((scramble(index.x ^ params.key_low) + index.y) ^ params.key_high);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let first = 32u * (workgroup_index(id, grid) * WORKGROUP_SIZE + local);
    var kept = 0u;
    for (var row = first; row < min(first + 32u, params.rows); row++) {
        kept |= u32(draw(row) < params.limit) << (row - first);
    }
    if kept == 0u {
        return;
    }
    for (var place = atomicAdd(&root[1], countOneBits(kept)); kept != 0u; place++) {
        rows[place] = first + firstTrailingBit(kept);
        kept &= kept - 1u;
    }
}
