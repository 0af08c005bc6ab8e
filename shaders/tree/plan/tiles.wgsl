// Stage 3: numbers the tiles. Bad nodes have none, so the rest always fit in the dispatch.

fn scan_input(node: u32) -> u32 {
    return count_tiles(NodeRange(work[node].begin, work[node].end));
}

fn scan_output(node: u32, first_tile: u32) {
    work[node].first_tile = first_tile;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    scan(at.local, params.nodes);
}
