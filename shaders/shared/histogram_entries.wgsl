// Reading histograms.

#import sums
#needs histograms, params

const NO_SLOT = 0xffffffffu;

// With `params.has_slots`, which of the histograms each node has. One with NO_SLOT is passed over.
@group(0) @binding(12) var<uniform> slots: array<vec4<u32>, 1024>;

// Where the histogram that this thread searches starts.
var<private> first_entry: u32;

// Returns whether there is such a node to search.
fn open_histogram(node: u32) -> bool {
    let slot = select(node, slots[node / 4u % 1024u][node % 4u], params.has_slots != 0u);
    first_entry = slot * (params.bins + 1u);
    return (node < params.nodes) & (slot != NO_SLOT);
}

// Bin `params.bins` is the node's total.
fn bin_sums(bin: u32) -> Sums {
    return from_stored(histograms[params.histograms_at + first_entry + bin]);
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
