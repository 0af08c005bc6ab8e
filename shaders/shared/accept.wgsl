// Putting what the search has found for a node into the draft.

#import draft, election, f32, faults, fixed_point, orders, records, scale, score, sums
#needs params, draft, lists, candidates, pool, cut_ptrs, work, WORKGROUP_SIZE

// Each thread's best candidate, when a team of threads shares a node's.
var<workgroup> team_bests: array<atomic<u32>, WORKGROUP_SIZE>;

fn better_index(best: u32, other: u32) -> u32 {
    return select(best, other, better(candidates[other], candidates[best]));
}

// `index` counts among the nodes that were searched. A barrier must follow.
fn share_candidates(local: u32, searched: u32) {
    let index = local / params.team;
    if (params.team > 1u) & (index < searched) {
        var best = index * params.candidates;
        for (var own = local % params.team; own < params.candidates; own += params.team) {
            best = better_index(best, index * params.candidates + own);
        }
        atomicStore(&team_bests[local], best);
    }
}

fn best_candidate(index: u32) -> Candidate {
    var best = index * params.candidates;
    for (var turn = 0u; turn < select(params.candidates, params.team, params.team > 1u); turn++) {
        var other = index * params.candidates + turn;
        if params.team > 1u {
            other = atomicLoad(&team_bests[index * params.team + turn]);
        }
        best = better_index(best, other);
    }
    return candidates[best];
}

// The base-2 logarithm, rounded down.
fn power_of(value: u32) -> i32 {
    return select(i32((value >> 23u) & 0xffu) - 127, -1000, (value & F32_INFINITY) == 0u);
}

// Whether rounding may have mattered to a leaf with these sums: see `src/grow/precision.rs`. Each faint value is off by
// less than a unit, and all others together by at most 2^-15 of their magnitudes.
fn is_doubtful(side: Side, units: vec2<i32>) -> bool {
    let faint = vec2(atomicLoad(&draft.faint[0]), atomicLoad(&draft.faint[1]));
    let least_divisor = power_of(max(params.rule.min_child_weight, params.rule.l2));
    if params.is_narrow != 0u {
        // Most values are noise, and one unit is no trifle: not beside the least gain, or the least divisor.
        let matters = vec2(2 * units.x > least_divisor - 20, units.y > least_divisor - 6);
        return any((bitcast<vec2<i32>>(faint) > vec2(0)) & matters);
    }
    let errors = units + 32 - vec2<i32>(countLeadingZeros(faint));
    let divisor = power_of(side.divisor);
    let gradient_holds = (faint.x == 0u) | (errors.x <= power_of(side.gradient) - 15) | (2 * errors.x <= divisor - 27);
    let hessian_holds = (faint.y == 0u) | (errors.y <= min(divisor - 15, least_divisor - 4));
    return (bitcast<i32>(side.hessian) > 0) & !(gradient_holds & hessian_holds);
}

// What orders nodes under a limit on leaves. It is greater for one that comes sooner.
fn own_priority(node: u32) -> u32 {
    let by_depth = (2047u - atomicLoad(&draft.nodes[node].depth)) << 20u;
    return select(by_depth, atomicLoad(&draft.nodes[node].gain), params.is_best_first != 0u);
}

fn keep_ranges(node: u32) {
    let cursor = atomicLoad(&draft.nodes[node].cursor);
    let half = atomicLoad(&draft.nodes[node].depth) % 2u;
    for (var page = 0u; page < params.places.pages; page++) {
        let own = work[page * params.places.page_work + cursor / WORK_RANGES];
        let range = select(own.children, vec2(own.begin, own.end), cursor % WORK_RANGES == 0u) - half * half_len(page);
        atomicStore(&lists[range_at(node, page)], range.x);
        atomicStore(&lists[range_at(node, page) + 1u], range.y);
    }
}

fn keep_split(node: u32, best: Candidate) {
    let first_bin = cut_ptrs[best.feature];
    let end_bin = cut_ptrs[best.feature + 1u];
    atomicStore(&draft.nodes[node].feature, best.feature);
    atomicStore(&draft.nodes[node].split_cond, u32(best.split_cond));
    atomicStore(&draft.nodes[node].flags, best.flags);
    atomicStore(&draft.nodes[node].gain, best.gain);
    atomicStore(&draft.nodes[node].first_bin, first_bin);
    atomicStore(&draft.nodes[node].end_bin, end_bin);
    let words = select(0u, (end_bin - first_bin + 31u) / 32u, (best.flags & SPLIT_CATEGORICAL) != 0u);
    for (var word = 0u; word < words; word++) {
        let bits = atomicLoad(&lists[params.found_sets_at + best.categories + word]);
        atomicStore(&lists[params.places.sets_at + node * params.places.set_words + word], bits);
    }
    let parent = atomicLoad(&draft.nodes[node].parent);
    let inherits = (node != 0u) && !state_is(parent, TAKEN);
    let most = select(NONE, atomicLoad(&draft.nodes[parent].priority), inherits);
    atomicStore(&draft.nodes[node].priority, min(own_priority(node), most));
}

fn accept(node: u32, index: u32) {
    let words = scale_words();
    let units = unit_powers(Scale(words.xy, words.z, words.w));
    let rate = atomicLoad(&draft.learning_rate);
    let at = params.places.bounds_at + 2u * index;
    let bounds = Bounds(atomicLoad(&lists[at]), atomicLoad(&lists[at + 1u]));
    let total = pool[atomicLoad(&draft.nodes[node].slot) * (params.bins + 1u) + params.bins];
    let best = best_candidate(index);
    let has_split = best.gain != 0u;
    let left = select(total, best.left, has_split);

    // The left child's, the right one's and the node's own. A loop keeps the code short, which compilers need.
    var weights = vec3(0u);
    var hessians = vec3(0u);
    for (var turn = 0u; turn < 3u; turn++) {
        let sums = select(select(left, sums_subtract(total, left), turn == 1u), total, turn == 2u);
        let side = side_of(sums, params.rule, units, bounds);
        weights = vec3(weights.yz, side.weight);
        hessians = vec3(hessians.yz, side.hessian);
        note_fault(!f32_is_finite(f32_multiply(side.weight, rate)), FAULT_VALUE, vec4(side.weight, rate, 0u, 0u));
        note_fault(side.overflows, FAULT_SUMS, vec4(node));
        if turn < 2u {
            if is_doubtful(side, units) {
                atomicStore(&draft.is_doubtful, 1u);
            }
            atomicStore(&draft.nodes[node].weights[turn], side.weight);
            for (var word = 0u; word < 4u; word++) {
                atomicStore(&draft.nodes[node].sums[4u * turn + word], sums[word]);
            }
        }
    }
    let both = bounds_of_children(bounds, best.direction, weights.xy);
    for (var word = 0u; word < 4u; word++) {
        atomicStore(&draft.nodes[node].bounds[word], both[word]);
    }

    let may_go_on = (atomicLoad(&draft.nodes[node].depth) + 1u < params.max_depth) & (max(hessians.x, hessians.y) >= params.least_to_divide);
    let state = HAS_SPLIT | select(0u, WAITING, may_go_on) | select(0u, TAKEN, params.most_splits == NONE)
        | select(0u, RIGHT_IS_LIGHTER, hessians.y <= hessians.x);
    atomicStore(&draft.nodes[node].state, select(0u, state, has_split));
    atomicStore(&draft.nodes[node].weight, weights.z);
    atomicStore(&draft.nodes[node].left, 0u);
    keep_ranges(node);
    if has_split {
        keep_split(node, best);
    }
}
