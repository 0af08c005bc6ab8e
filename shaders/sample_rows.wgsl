// Lists the rows of a page that a tree is grown on. Whether a row is drawn depends only on the tree's key and on the
// row's index in the job. A thread looks at 32 rows, and claims their places at once.

#import draft, faults, grid, keys, u64
#needs WORKGROUP_SIZE

struct Params {
    places: Places,
    page: u32,
    // Some of the page's rows, which are neighbours in the job too.
    first_row: u32,
    rows: u32,
    matrix_rows: u32,
    // The rows to look at: this many of `ids` or, without `has_ids`, of those.
    count: u32,
    has_ids: u32,
    // Adding this to one of those rows gives its index in the job.
    offset_low: u32,
    offset_high: u32,
    // With `draws`, a row is kept only if its draw is under `limit`.
    draws: u32,
    limit: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read_write> draft: Draft;
@group(0) @binding(3) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read> ids: array<u32>;
@group(0) @binding(5) var<storage, read_write> rows: array<u32>;
// The sample's `NodeRange`, which starts as 0..0.
@group(0) @binding(6) var<storage, read_write> root: array<atomic<u32>, 2>;

fn row_at(index: u32) -> u32 {
    if params.has_ids != 0u {
        return ids[index];
    }
    return params.first_row + index;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let first = 32u * (workgroup_index(id, grid) * WORKGROUP_SIZE + local);
    let key = subkey(tree_key(), DRAW_ROWS);
    let room = page_rows(params.page);
    var kept = 0u;
    for (var index = first; index < min(first + 32u, params.count); index++) {
        let row = row_at(index);
        note_fault(row >= params.matrix_rows, FAULT_ROW, vec4(row, params.matrix_rows, 0u, 0u));
        let draw = row_draw(key, u64_add(U64(params.offset_low, params.offset_high), U64(row, 0u)));
        kept |= u32((row - params.first_row < params.rows) & ((params.draws == 0u) | (draw < params.limit))) << (index - first);
    }
    if kept != 0u {
        let count = countOneBits(kept);
        var place = atomicAdd(&root[1], count);
        if note_fault(place + count > room, FAULT_REPEATED_ROWS, vec4(0u)) {
            atomicMin(&root[1], room);
        }
        for (; (kept != 0u) & (place < room); place++) {
            rows[place] = row_at(first + firstTrailingBit(kept));
            kept &= kept - 1u;
        }
    }
    report_fault();
}
