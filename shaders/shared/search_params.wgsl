// The parameters that all four kernels of the split search take.

#import score

struct Params {
    rule: Rule,
    // This dispatch's nodes, and how many of the call's come before them.
    nodes: u32,
    first_node: u32,
    bins: u32,
    // The numeric features' segments, and how `search` divides them.
    segments: u32,
    parts: u32,
    rounds: u32,
    // The most segments that a feature has.
    most_siblings: u32,
    // A node has a candidate for each part, and then one for each categorical feature.
    categorical_features: u32,
    categorical_bins: u32,
    category_words: u32,
    max_one_hot: u32,
    max_category_set: u32,
    // The distance between two nodes' masks. It is 0 if they share one.
    mask_step: u32,
    has_masks: u32,
    has_bounds: u32,
    has_sums: u32,
    has_slots: u32,
    // Where each list starts in its binding. The first counts entries, and the second 64-bit values.
    histograms_at: u32,
    counts_at: u32,
    masks_at: u32,
    bounds_at: u32,
    splits_at: u32,
    weights_at: u32,
    sums_at: u32,
    child_bounds_at: u32,
    sets_at: u32,
}

fn candidate_index(params: Params, node: u32, part: u32) -> u32 {
    return node * (params.parts + params.categorical_features) + part;
}
