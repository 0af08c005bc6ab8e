// Finds the nodes whose ranges overlap. In the order of their first rows, a range overlaps an earlier one
// exactly when it begins before the furthest end so far. Empty and invalid ranges take no part.

#import faults, records, scan, sort
#needs given_range, order, params, WORKGROUP_SIZE

// Sorting this many takes a thread 7,680 turns.
const MAX_UNORDERED = 32768u;
const NO_BEGIN = 0xffffffffu;

// One per node. The last two describe the node that has this place in sorted order.
struct Ordered {
    overlaps: atomic<u32>,
    sorted_node: atomic<u32>,
    sorted_begin: atomic<u32>,
}

var<workgroup> any_out_of_order: atomic<u32>;

fn is_filled(range: NodeRange) -> bool {
    return (range.begin < range.end) & (range.end <= params.rows);
}

// The thread has the positions `first..end` of the order.
fn mark_overlaps(local: u32, first: u32, end: u32) {
    let unordered = start_order(local, first, end);
    let too_many = unordered & (params.plan.nodes > MAX_UNORDERED);
    if unordered & !too_many {
        sort(0u, params.plan.nodes, local);
    }

    // The furthest end so far, and the node that has it.
    var reach = vec2(0u);
    for (var at = first; at < end; at++) {
        let node = atomicLoad(&order[at].sorted_node);
        let range = given_range(node);
        reach = greater(reach, vec2(select(0u, range.end, is_filled(range)), node));
    }
    reach = greatest_before(local, reach);
    for (var at = first; at < end; at++) {
        let node = atomicLoad(&order[at].sorted_node);
        let range = given_range(node);
        if note_fault(too_many, FAULT_UNORDERED_NODES, vec4(params.plan.nodes, MAX_UNORDERED, 0u, 0u)) {
            atomicStore(&order[node].overlaps, 1u);
        } else if note_fault(is_filled(range) & (range.begin < reach.x), FAULT_NODE_OVERLAP, vec4(min(node, reach.y), max(node, reach.y), 0u, 0u)) {
            atomicStore(&order[node].overlaps, 1u);
            atomicStore(&order[reach.y].overlaps, 1u);
        }
        reach = greater(reach, vec2(select(0u, range.end, is_filled(range)), node));
    }
    storageBarrier();
}

// Lists the nodes as they are given. Returns whether they need sorting.
fn start_order(local: u32, first: u32, end: u32) -> bool {
    var least = NO_BEGIN;
    var greatest = 0u;
    var descends = false;
    for (var node = first; node < end; node++) {
        let range = given_range(node);
        let begin = select(NO_BEGIN, range.begin, is_filled(range));
        atomicStore(&order[node].overlaps, 0u);
        atomicStore(&order[node].sorted_node, node);
        atomicStore(&order[node].sorted_begin, begin);
        descends |= begin < greatest;
        least = min(least, begin);
        greatest = max(greatest, select(0u, begin, is_filled(range)));
    }
    if local == 0u {
        atomicStore(&any_out_of_order, 0u);
    }
    let before = greatest_before(local, vec2(greatest, 0u)).x;
    if descends | (least < before) {
        atomicStore(&any_out_of_order, 1u);
    }
    storageBarrier();
    return workgroupUniformLoad(&any_out_of_order) != 0u;
}

fn order_pair(low: u32, high: u32) {
    let a = vec2(atomicLoad(&order[low].sorted_begin), atomicLoad(&order[low].sorted_node));
    let b = vec2(atomicLoad(&order[high].sorted_begin), atomicLoad(&order[high].sorted_node));
    if b.x < a.x {
        atomicStore(&order[low].sorted_begin, b.x);
        atomicStore(&order[low].sorted_node, b.y);
        atomicStore(&order[high].sorted_begin, a.x);
        atomicStore(&order[high].sorted_node, a.y);
    }
}
