// What the planning stages share.

struct Params {
    nodes: u32,
    rows: u32,
    features: u32,
    category_words: u32,
    ranges_at: u32,
    splits_at: u32,
    children_at: u32,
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
