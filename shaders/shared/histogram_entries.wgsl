// Reading histograms, which start at any 64-bit value of their binding, or are ALIGNED to entries.

#import sums, u64
#needs histograms, params

#if ALIGNED
alias HistogramItem = StoredSums;
#else
alias HistogramItem = U64;
#endif

// Bin `params.bins` is the node's total.
fn bin_sums(node: u32, bin: u32) -> Sums {
    let entry = node * (params.bins + 1u) + bin;
#if ALIGNED
    return from_stored(histograms[params.histograms_at / 2u + entry]);
#else
    let at = params.histograms_at + 2u * entry;
    return Sums(histograms[at], histograms[at + 1u]);
#endif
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
