// Under a limit on leaves, one thread takes splits in the policy's order, as far as that is known. A heap has the
// leaves that can split.

#import draft
#needs params, draft, lists

// So that the thread stays within its turns.
const MOST_TAKEN_AT_ONCE = 256u;

fn heap_node(place: u32) -> u32 {
    return atomicLoad(&lists[params.heap_at + place]);
}

fn comes_before(a: u32, b: u32) -> bool {
    let gains = vec2(atomicLoad(&draft.nodes[a].gain), atomicLoad(&draft.nodes[b].gain)) * params.is_best_first;
    return (gains.x > gains.y) || ((gains.x == gains.y) && (atomicLoad(&draft.nodes[a].number) < atomicLoad(&draft.nodes[b].number)));
}

// Returns the heap's new length.
fn push(len: u32, node: u32, number: u32) -> u32 {
    if !state_is(node, HAS_SPLIT) {
        return len;
    }
    atomicStore(&draft.nodes[node].number, number);
    var place = len;
    while place > 0u && comes_before(node, heap_node((place - 1u) / 2u)) {
        atomicStore(&lists[params.heap_at + place], heap_node((place - 1u) / 2u));
        place = (place - 1u) / 2u;
    }
    atomicStore(&lists[params.heap_at + place], node);
    return len + 1u;
}

// `len` is the heap's length without its top.
fn pop(len: u32) {
    let node = heap_node(len);
    var place = 0u;
    while 2u * place + 1u < len {
        let first = 2u * place + 1u;
        let child = first + u32(first + 1u < len && comes_before(heap_node(first + 1u), heap_node(first)));
        if comes_before(node, heap_node(child)) {
            break;
        }
        atomicStore(&lists[params.heap_at + place], heap_node(child));
        place = child;
    }
    atomicStore(&lists[params.heap_at + place], node);
}

// Returns the node that comes next, or NONE once the tree is finished.
fn take_splits(has_new_root: bool) -> u32 {
    var len = atomicLoad(&draft.heap_len);
    var taken = atomicLoad(&draft.taken);
    if has_new_root {
        len = push(0u, 0u, 0u);
    }
    for (var turn = 0u; (turn < MOST_TAKEN_AT_ONCE) & (len > 0u) & (taken < params.most_splits); turn++) {
        let node = heap_node(0u);
        // The children of the last split stay leaves.
        if state_is(node, WAITING) & (taken + 1u < params.most_splits) {
            break;
        }
        atomicStore(&draft.nodes[node].state, HAS_SPLIT | TAKEN);
        len--;
        pop(len);
        let left = atomicLoad(&draft.nodes[node].left);
        for (var side = 0u; side < select(2u, 0u, left == 0u); side++) {
            len = push(len, left + side, 2u * taken + 1u + side);
        }
        taken++;
    }
    atomicStore(&draft.heap_len, len);
    atomicStore(&draft.taken, taken);
    return select(heap_node(0u), NONE, (len == 0u) | (taken == params.most_splits));
}
