// A draft: a tree while it grows. `src/grow/draft.rs` reads the same records.
//
// A node is *searched* once its best split is known, and *expanded* once its rows are partitioned and its children are
// in the draft. Its split is *taken* once it is sure to be in the finished tree. Under a limit on leaves, the draft may
// expand nodes that are never taken: that costs a little work, and saves many steps.
//
// All is atomic, since one workgroup's threads pass it to each other. Floats are bits.

#needs draft, lists, params

// A draft's status. Only FINISHED lets it reach the margins, and lets the next tree start.
const GROWING = 1u;
const FINISHED = 2u;
// It has its shape, but the units may have been too coarse.
const DOUBTFUL = 3u;
// It has no room for more nodes.
const FULL_OF_NODES = 4u;
// This tree or an earlier one has failed.
const HALTED = 5u;

// The bits of a node's state.
const HAS_SPLIT = 1u;
const WAITING = 2u;
const TAKEN = 4u;
const RIGHT_IS_LIGHTER = 8u;

const NONE = 0xffffffffu;

// The children are neighbours, and a left one has an odd index.
struct Node {
    state: atomic<u32>,
    parent: atomic<u32>,
    // 0 until it is expanded.
    left: atomic<u32>,
    depth: atomic<u32>,
    // As in `Split`.
    feature: atomic<u32>,
    split_cond: atomic<u32>,
    flags: atomic<u32>,
    gain: atomic<u32>,
    // For each child: its `Sums`, its weight and its `Bounds`. A node with no split is its own left child.
    sums: array<atomic<u32>, 8>,
    weights: array<atomic<u32>, 2>,
    bounds: array<atomic<u32>, 4>,
    weight: atomic<u32>,
    // Which histogram of the pool is its own, or NONE.
    slot: atomic<u32>,
    // What its random draws follow from.
    key: array<atomic<u32>, 2>,
    // Where the partition leaves its range, among a page's `Cursors`.
    cursor: atomic<u32>,
    // Under a limit on leaves: a guess at how soon it is taken, and its index in the finished tree.
    priority: atomic<u32>,
    number: atomic<u32>,
    // The split's feature has these bins.
    first_bin: atomic<u32>,
    end_bin: atomic<u32>,
    unused: atomic<u32>,
}

struct Draft {
    // The `Scale` that `measure` is gathering for the next tree, and the one that this tree uses.
    measured: array<atomic<u32>, 4>,
    scale: array<atomic<u32>, 4>,
    // How many gradients and hessians have lost more than 2^-15 of their size to rounding. With narrow
    // gradients, how many more are under one unit than over it.
    faint: array<atomic<u32>, 2>,
    number: array<atomic<u32>, 2>,
    key: array<atomic<u32>, 2>,
    learning_rate: atomic<u32>,
    status: atomic<u32>,
    is_doubtful: atomic<u32>,
    // The nodes from `accepted` on are being searched.
    len: atomic<u32>,
    accepted: atomic<u32>,
    // The length of the list of nodes that may still be expanded or taken, and which of its two places it is in.
    open: atomic<u32>,
    open_turn: atomic<u32>,
    taken: atomic<u32>,
    heap_len: atomic<u32>,
    // How many histograms the latest step has asked for, and how many steps there have been.
    builds: atomic<u32>,
    steps: atomic<u32>,
    // Counts drafts, so that the host can tell a new one from an old one with the same number.
    serial: atomic<u32>,
    unused: array<atomic<u32>, 6>,
    nodes: array<Node>,
}

// Where things are in `lists`, which has what is not the same size for all growers.
struct Places {
    pages: u32,
    page_rows_at: u32,
    // Each node has a range for each page.
    ranges_at: u32,
    // Each node has `set_words` for a categorical split.
    sets_at: u32,
    set_words: u32,
    // The `Bounds` of the nodes that are being searched.
    bounds_at: u32,
    // The distance between two pages' lists of `Work`.
    page_work: u32,
    unused: u32,
}

fn page_rows(page: u32) -> u32 {
    return atomicLoad(&lists[params.places.page_rows_at + page]);
}

// A page's row set has two halves, of this length. A node's rows are in one, and its children's in the other.
fn half_len(page: u32) -> u32 {
    return (page_rows(page) + 3u) & ~3u;
}

fn range_at(node: u32, page: u32) -> u32 {
    return params.places.ranges_at + 2u * (node * params.places.pages + page);
}

// The positions of the node's rows within their half.
fn range_of(node: u32, page: u32) -> vec2<u32> {
    return vec2(atomicLoad(&lists[range_at(node, page)]), atomicLoad(&lists[range_at(node, page) + 1u]));
}

fn state_is(node: u32, bit: u32) -> bool {
    return (atomicLoad(&draft.nodes[node].state) & bit) != 0u;
}

fn node_key(node: u32) -> vec2<u32> {
    return vec2(atomicLoad(&draft.nodes[node].key[0]), atomicLoad(&draft.nodes[node].key[1]));
}

fn tree_key() -> vec2<u32> {
    return vec2(atomicLoad(&draft.key[0]), atomicLoad(&draft.key[1]));
}

fn scale_words() -> vec4<u32> {
    return vec4(atomicLoad(&draft.scale[0]), atomicLoad(&draft.scale[1]), atomicLoad(&draft.scale[2]), atomicLoad(&draft.scale[3]));
}
