// Stage 2: checks each node, and describes the work on it.

// Ranges that do not ascend are compared in pairs, which has to stop somewhere.
const MAX_UNORDERED = 32768u;

fn overlaps(node: u32, range: NodeRange) -> bool {
    if work[params.nodes].flags == 0u {
        return false;
    }
    if note_fault(params.nodes > MAX_UNORDERED, FAULT_UNORDERED_NODES, vec4(params.nodes, MAX_UNORDERED, 0u, 0u)) {
        return true;
    }
    for (var other = 0u; other < params.nodes; other++) {
        let theirs = given_range(other);
        let shared_rows = is_valid(theirs) & (max(range.begin, theirs.begin) < min(range.end, theirs.end));
        if note_fault(shared_rows & (other != node), FAULT_NODE_OVERLAP, vec4(min(node, other), max(node, other), 0u, 0u)) {
            return true;
        }
    }
    return false;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let node = thread_index(at);
    if node >= params.nodes {
        return;
    }
    let range = given_range(node);
    let bad = note_fault(!is_valid(range), FAULT_NODE_RANGE, vec4(node, range.begin, range.end, params.rows)) || overlaps(node, range);
    work[node].begin = range.begin;
    work[node].end = select(range.begin, range.end, describe(node, range, !bad));
    report_fault();
}
