// Checks a batch of nodes, and numbers their tiles. It runs in one workgroup, so that it can take one
// dispatch. Each thread has a run of nodes, at most 4,096, and passes over it five times.

#import faults, grid, lighter, overlaps, records, scan, tiles

const WORKGROUP_SIZE = 256u;

struct Params {
    plan: Plan,
    rows: u32,
    ranges_at: u32,
    splits_at: u32,
    // 0 if the host has checked that no ranges overlap.
    may_overlap: u32,
    // The distance between ranges, without LIGHTER.
    range_step: u32,
    // The rest are for PARTITION.
    features: u32,
    category_words: u32,
    children_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read_write> work: array<Work>;
// Writable only so that a caller may keep ranges and their children in one buffer.
@group(0) @binding(3) var<storage, read_write> ranges: array<NodeRange>;
#if LIGHTER | PARTITION
@group(0) @binding(4) var<storage, read> splits: array<Split>;
#endif
#if PARTITION
@group(0) @binding(5) var<storage, read> cut_ptrs: array<u32>;
@group(0) @binding(6) var<storage, read_write> children: array<NodeRange>;
#endif
@group(0) @binding(7) var<storage, read_write> order: array<Ordered>;

fn given_range(node: u32) -> NodeRange {
#if LIGHTER
    // There are two children for each node, and the one with less hessian stands for it.
    return ranges[params.ranges_at + 2u * node + lighter_child(splits[params.splits_at + node])];
#else
    return ranges[params.ranges_at + node * params.range_step];
#endif
}

fn is_valid(range: NodeRange) -> bool {
    return (range.begin <= range.end) & (range.end <= params.rows);
}

fn count_tiles(begin: u32, end: u32) -> u32 {
    let start = begin & ~(params.plan.tile_alignment - 1u);
    return select(0u, divide_up(end - start, params.plan.tile_rows), begin < end);
}

#if PARTITION
// Checks a node's split and starts its children off. Returns whether the node divides.
fn start_split(node: u32, range: NodeRange, usable: bool) -> bool {
    let split = splits[params.splits_at + node];
    let given = usable & (split.feature != SPLIT_NONE);
    let odd_flags = split.flags > (SPLIT_DEFAULT_LEFT | SPLIT_CATEGORICAL);
    let wanted = given & !note_fault(given & odd_flags, FAULT_FLAGS, vec4(node, split.flags, 0u, 0u));
    let known = split.feature < params.features;
    note_fault(wanted & !known, FAULT_FEATURE, vec4(node, split.feature, params.features, 0u));
    let feature = select(0u, split.feature, known);
    let first_bin = cut_ptrs[feature];
    let end_bin = cut_ptrs[min(feature + 1u, params.features)];

    let words = divide_up(end_bin - first_bin, 32u);
    let fits = ((split.flags & SPLIT_CATEGORICAL) == 0u)
        | ((split.categories <= params.category_words) & (words <= params.category_words - split.categories));
    note_fault(wanted & known & !fits, FAULT_CATEGORIES, vec4(node, split.categories, words, params.category_words));
    let bin = bitcast<u32>(split.split_cond);
    let is_own = ((split.flags & SPLIT_CATEGORICAL) != 0u) | (split.split_cond == -1) | (bin - first_bin < end_bin - first_bin);
    note_fault(wanted & known & !is_own, FAULT_SPLIT_BIN, vec4(node, bin, first_bin, end_bin));

    work[node].feature = feature;
    work[node].split_cond = split.split_cond;
    work[node].flags = split.flags;
    work[node].categories = split.categories;
    work[node].first_bin = first_bin;
    work[node].end_bin = end_bin;
    work[node].children = params.children_at + 2u * node + vec2(0u, 1u);
    // The children start empty and grow towards each other. A node that stays whole is its left child.
    let divides = wanted & known & fits & is_own;
    children[params.children_at + 2u * node] = NodeRange(range.begin, select(range.end, range.begin, divides));
    children[params.children_at + 2u * node + 1u] = NodeRange(range.end, range.end);
    return divides;
}
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let nodes = params.plan.nodes;
    let run_len = divide_up(nodes, WORKGROUP_SIZE);
    let first = min(local * run_len, nodes);
    let end = min(first + run_len, nodes);
    if params.may_overlap != 0u {
        mark_overlaps(local, first, end);
    }

    var tiles = 0u;
    // One more than the latest node that has tiles, or 0.
    var latest = 0u;
    for (var node = first; node < end; node++) {
        let range = given_range(node);
        let invalid = note_fault(!is_valid(range), FAULT_NODE_RANGE, vec4(node, range.begin, range.end, params.rows));
        var usable = !invalid & (params.may_overlap == 0u || atomicLoad(&order[node].overlaps) == 0u);
#if PARTITION
        usable = start_split(node, range, usable);
#endif
        // A node with no work gets 0..0, so that no later sum with its bounds can wrap.
        let bounds = select(vec2(0u), vec2(range.begin, range.end), usable);
        work[node].begin = bounds.x;
        work[node].end = bounds.y;
        tiles += count_tiles(bounds.x, bounds.y);
        latest = select(latest, node + 1u, bounds.x < bounds.y);
    }
    report_fault();

    // Bad nodes have no tiles, so the rest always fit in the dispatch.
    var next_tile = sum_before(local, tiles);
    latest = greatest_before(local, vec2(latest, 0u)).x;
    for (var node = first; node < end; node++) {
        work[node].first_tile = next_tile;
        let own_tiles = count_tiles(work[node].begin, work[node].end);
        if own_tiles != 0u && latest != 0u {
            work[latest - 1u].next = node;
        }
        latest = select(latest, node + 1u, own_tiles != 0u);
        next_tile += own_tiles;
    }
    if local == WORKGROUP_SIZE - 1u {
        work[nodes].first_tile = next_tile;
    }
}
