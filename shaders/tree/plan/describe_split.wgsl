// For partitioning: checks a node's split and starts its children off.

@group(0) @binding(5) var<storage, read> cut_ptrs: array<u32>;
@group(0) @binding(6) var<storage, read_write> children: array<NodeRange>;

// Returns whether there is work on the node.
fn describe(node: u32, range: NodeRange, usable: bool) -> bool {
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

    work[node].feature = feature;
    work[node].split_cond = split.split_cond;
    work[node].flags = split.flags;
    work[node].categories = split.categories;
    work[node].first_bin = first_bin;
    work[node].end_bin = end_bin;
    // The children start empty and grow towards each other. A node that stays whole is its left child.
    let divides = wanted & known & fits;
    children[params.children_at + 2u * node] = NodeRange(range.begin, select(range.end, range.begin, divides));
    children[params.children_at + 2u * node + 1u] = NodeRange(range.end, range.end);
    return divides;
}
