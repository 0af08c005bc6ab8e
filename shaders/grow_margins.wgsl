// Adds a finished draft's values to the margins of a page's rows.
//
// With `by_ranges`, all rows have been partitioned, so a row's position says which node it has reached, and at most one
// split is left to apply. Otherwise each row walks from the root.

#import draft, f32, faults, grid, own_bin, page, records
#needs WORKGROUP_SIZE

struct Params {
    places: Places,
    page: Page,
    page_index: u32,
    by_ranges: u32,
    max_depth: u32,
    // The rows that a thread takes.
    items: u32,
    margins_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read_write> draft: Draft;
@group(0) @binding(3) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read> bins: array<u32>;
@group(0) @binding(5) var<storage, read> cut_ptrs: array<u32>;
#if CSR
@group(0) @binding(6) var<storage, read> row_ptrs: array<u32>;
#endif
@group(0) @binding(7) var<storage, read> rows: array<u32>;
@group(0) @binding(8) var<storage, read_write> margins: array<u32>;

struct Decision {
    feature: u32,
    flags: u32,
    width: u32,
    // Own bins under this go left. For a categorical split, where its set is.
    limit: u32,
}

fn decision_of(node: u32) -> Decision {
    let flags = atomicLoad(&draft.nodes[node].flags);
    let first_bin = atomicLoad(&draft.nodes[node].first_bin);
    let bins_left = max(atomicLoad(&draft.nodes[node].split_cond) + 1u, first_bin) - first_bin;
    let limit = select(bins_left, params.places.sets_at + node * params.places.set_words, (flags & SPLIT_CATEGORICAL) != 0u);
    return Decision(atomicLoad(&draft.nodes[node].feature), flags, atomicLoad(&draft.nodes[node].end_bin) - first_bin, limit);
}

fn goes_right(row: u32, decision: Decision) -> bool {
    let bin = own_bin_of(row, decision.feature, decision.width);
    var right = bin >= decision.limit;
    if ((decision.flags & SPLIT_CATEGORICAL) != 0u) & (bin != NO_BIN) {
        right = ((atomicLoad(&lists[decision.limit + bin / 32u]) >> (bin % 32u)) & 1u) != 0u;
    }
    return select(right, (decision.flags & SPLIT_DEFAULT_LEFT) == 0u, bin == NO_BIN);
}

fn walked_weight(row: u32) -> u32 {
    var weight = atomicLoad(&draft.nodes[0].weight);
    var node = 0u;
    for (var depth = 0u; depth < params.max_depth && state_is(node, TAKEN); depth++) {
        let side = u32(goes_right(row, decision_of(node)));
        weight = atomicLoad(&draft.nodes[node].weights[side]);
        let left = atomicLoad(&draft.nodes[node].left);
        if left == 0u {
            break;
        }
        node = left + side;
    }
    return weight;
}

// A stretch of positions whose rows are in a node that was never expanded.
struct Stretch {
    end: u32,
    // Where its half of the row set starts.
    start: u32,
    divides: bool,
    decision: Decision,
    // For the rows that go left, and right.
    values: vec2<u32>,
}

fn stretch_at(position: u32, rate: u32) -> Stretch {
    var weights = vec2(atomicLoad(&draft.nodes[0].weight));
    var node = 0u;
    var depth = 0u;
    for (; depth < params.max_depth; depth++) {
        let left = atomicLoad(&draft.nodes[node].left);
        if state_is(node, TAKEN) {
            weights = vec2(atomicLoad(&draft.nodes[node].weights[0]), atomicLoad(&draft.nodes[node].weights[1]));
        }
        if left == 0u {
            break;
        }
        let right = position >= range_of(left, params.page_index).y;
        weights = select(weights.xx, weights.yy, right);
        node = left + u32(right);
    }
    let values = vec2(f32_multiply(weights.x, rate), f32_multiply(weights.y, rate));
    let start = depth % 2u * half_len(params.page_index);
    return Stretch(range_of(node, params.page_index).y, start, state_is(node, TAKEN), decision_of(node), values);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    if atomicLoad(&draft.status) != FINISHED {
        return;
    }
    let rate = atomicLoad(&draft.learning_rate);
    let first = workgroup_index(id, grid) * WORKGROUP_SIZE * params.items + local;
    var stretch = Stretch();
    for (var position = first; position < min(first + WORKGROUP_SIZE * params.items, params.page.rows); position += WORKGROUP_SIZE) {
        var row = position;
        var value: u32;
        if params.by_ranges != 0u {
            if position >= stretch.end {
                stretch = stretch_at(position, rate);
            }
            row = min(rows[stretch.start + position] - params.page.first_row, params.page.rows - 1u);
            value = select(stretch.values.x, stretch.values.y, stretch.divides && goes_right(row, stretch.decision));
        } else {
            value = f32_multiply(walked_weight(row), rate);
        }
        // In software, so that every driver gives the same bits.
        let margin = margins[params.margins_at + row];
        let sum = f32_add(margin, value);
        note_fault(f32_is_finite(margin) & !f32_is_finite(sum), FAULT_MARGIN, vec4(params.page.first_row + row));
        margins[params.margins_at + row] = sum;
    }
    report_fault();
}
