// Checks a batch of nodes, and numbers their tiles. It runs in one workgroup, so that it can take one
// dispatch. Each thread has a run of nodes, at most 4,096, and passes over it five times.

struct Params {
    nodes: u32,
    rows: u32,
    features: u32,
    category_words: u32,
    ranges_at: u32,
    splits_at: u32,
    children_at: u32,
    // 0 if the host has checked that no ranges overlap.
    may_overlap: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(2) var<storage, read_write> work: array<Work>;
// Writable only so that a caller may keep ranges and their children in one buffer.
@group(0) @binding(3) var<storage, read_write> ranges: array<NodeRange>;
@group(0) @binding(4) var<storage, read> splits: array<Split>;

// With LIGHTER, `ranges` holds two children a node, and the one with less hessian stands for it.
fn given_range(node: u32) -> NodeRange {
    if LIGHTER == 0u {
        return ranges[params.ranges_at + node];
    }
    return ranges[params.ranges_at + 2u * node + lighter_child(splits[params.splits_at + node])];
}

fn is_valid(range: NodeRange) -> bool {
    return (range.begin <= range.end) & (range.end <= params.rows);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let run_len = divide_up(params.nodes, WORKGROUP_SIZE);
    let first = min(local * run_len, params.nodes);
    let end = min(first + run_len, params.nodes);
    if params.may_overlap != 0u {
        mark_overlaps(local, first, end);
    }

    var tiles = 0u;
    for (var node = first; node < end; node++) {
        let range = given_range(node);
        let invalid = note_fault(!is_valid(range), FAULT_NODE_RANGE, vec4(node, range.begin, range.end, params.rows));
        let overlapping = (params.may_overlap != 0u) & (work[node].overlaps != 0u);
        // A node with no work gets 0..0, so that no later sum with its bounds can wrap.
        let bounds = select(vec2(0u), vec2(range.begin, range.end), describe(node, range, !invalid & !overlapping));
        work[node].begin = bounds.x;
        work[node].end = bounds.y;
        tiles += count_tiles(NodeRange(bounds.x, bounds.y));
    }
    report_fault();

    // Bad nodes have no tiles, so the rest always fit in the dispatch.
    var next_tile = sum_before(local, tiles);
    for (var node = first; node < end; node++) {
        work[node].first_tile = next_tile;
        next_tile += count_tiles(NodeRange(work[node].begin, work[node].end));
    }
    if local == WORKGROUP_SIZE - 1u {
        work[params.nodes].first_tile = next_tile;
    }
}
