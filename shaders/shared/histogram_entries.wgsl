// Reading histograms.

#import sums
#needs histograms, params

// Bin `params.bins` is the node's total.
fn bin_sums(node: u32, bin: u32) -> Sums {
    return from_stored(histograms[params.histograms_at + node * (params.bins + 1u) + bin]);
}

// The bins of one feature that one thread of the search takes.
struct Segment {
    feature: u32,
    first_bin: u32,
    end_bin: u32,
    // The segments of the same feature.
    first_sibling: u32,
    end_sibling: u32,
    // The feature's monotone constraint: 1, -1 or 0.
    direction: i32,
}
