// Stage 1: numbers the tiles, and finds out whether the ranges ascend.

var<workgroup> unordered: atomic<u32>;

fn scan_input(node: u32) -> u32 {
    let range = given_range(node);
    if !is_valid(range) || (node > 0u && range.begin < given_range(node - 1u).end) {
        atomicStore(&unordered, 1u);
    }
    return select(0u, count_tiles(range), is_valid(range));
}

fn scan_output(node: u32, first_tile: u32) {
    work[node].first_tile = first_tile;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    if at.local == 0u {
        atomicStore(&unordered, 0u);
    }
    workgroupBarrier();
    scan(at.local, params.nodes);
    if at.local == 0u {
        work[params.nodes].flags = atomicLoad(&unordered);
    }
}
