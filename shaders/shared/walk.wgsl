// Walking one row down a run of trees. A feature's value is a key: a number that orders as the value does.

#import f32, faults
#needs key_of, nodes, params, results, sets, NO_KEY

const WALK_DEFAULT_LEFT = 1u;
const WALK_CATEGORICAL = 2u;

// The roots come first. Children are neighbours.
struct Node {
    // Keys under this go left. For a categorical split, where its set is. At a leaf, its value.
    limit: u32,
    // Four times the left child, plus the flags. It is 0 at a leaf.
    link: u32,
    // These are for `key_of`. At a leaf, `feature` is its number in the caller's tree.
    feature: u32,
    detail: u32,
}

#if WIDE_LOADS
#import u64_native

alias StoredNode = vec2<u64>;

fn load_node(index: u32) -> Node {
    let words = vec4(u64_split(nodes[index].x), u64_split(nodes[index].y));
    return Node(words.x, words.y, words.z, words.w);
}
#else
alias StoredNode = Node;

fn load_node(index: u32) -> Node {
    return nodes[index];
}
#endif

#if HAS_CATEGORIES
// A set is its length, and then its keys in ascending order.
fn is_in_set(start: u32, key: u32) -> bool {
    var low = start + 1u;
    var high = low + sets[start];
    while low < high {
        let middle = (low + high) / 2u;
        let member = sets[middle];
        if member == key {
            return true;
        }
        low = select(low, middle + 1u, member < key);
        high = select(middle, high, member < key);
    }
    return false;
}
#endif

fn find_leaf(root: u32, row: u32) -> Node {
    var node = load_node(root);
    while node.link != 0u {
        let key = key_of(row, node);
        var right = key >= node.limit;
#if HAS_CATEGORIES
        if (node.link & WALK_CATEGORICAL) != 0u {
            right = is_in_set(node.limit, key);
        }
#endif
        right = select(right, (node.link & WALK_DEFAULT_LEFT) == 0u, key == NO_KEY);
        node = load_node(node.link / 4u + u32(right));
    }
    return node;
}

// Adds the leaves' values to the row's margin or, with `wants_leaves`, writes the number of its leaf in one tree.
// Errors count rows from `first_row`.
fn walk(first_row: u32, row: u32) {
    let adds = params.wants_leaves == 0u;
    let start = results[params.results_at + row];
    var result = start;
    for (var tree = params.first_tree; tree < params.end_tree; tree++) {
        let leaf = find_leaf(tree, row);
        // In software, so that every driver gives the same bits.
        result = select(leaf.feature, f32_add(result, leaf.limit), adds);
    }
    note_fault(adds & f32_is_finite(start) & !f32_is_finite(result), FAULT_MARGIN, vec4(first_row + row));
    results[params.results_at + row] = result;
    report_fault();
}
