// Writing a node's split, and what it means for the children.

#import election, f32, faults, node_rules, records, score, sums
#needs params, splits, weights, child_sums

#if FULL
#needs child_bounds

// Under a constraint, the mean of the children's weights bounds both subtrees.
fn write_bounds(node: u32, direction: i32, left_weight: u32, right_weight: u32) {
    let bounds = bounds_of(node);
    let half = 0x3f000000u;
    let between = select(Bounds(left_weight, right_weight), Bounds(right_weight, left_weight), direction < 0);
    let mean = clamp_weight(f32_add(f32_multiply(left_weight, half), f32_multiply(right_weight, half)), between);
    let at = params.child_bounds_at + 2u * node;
    child_bounds[at] = select(bounds, Bounds(mean), vec2(direction == -1, direction == 1));
    child_bounds[at + 1u] = select(bounds, Bounds(mean), vec2(direction == 1, direction == -1));
}
#endif

// `splits` holds each `Split` as words, so that no driver can flush a subnormal on its way out.
fn write_split(node: u32, node_total: Sums, best: Candidate, units: vec2<i32>) {
    let bounds = bounds_of(node);
    let parent = side_of(node_total, params.rule, units, bounds);
    // Such a node has no split, and is written as an empty one.
    let overflows = note_fault(parent.overflows, FAULT_SUMS, vec4(params.first_node + node));
    let total = select(node_total, Sums(), overflows);
    let divides = best.gain != 0u;
    let left_sums = select(total, best.left, divides);
    let right_sums = sums_subtract(total, left_sums);
    let left = side_of(left_sums, params.rule, units, bounds);
    let right = side_of(right_sums, params.rule, units, bounds);

    let choice = vec4(best.feature, u32(best.split_cond), best.flags, best.categories);
    splits[2u * (params.splits_at + node)] = select(vec4(SPLIT_NONE, 0u, 0u, 0u), choice, divides);
    splits[2u * (params.splits_at + node) + 1u] = vec4(best.gain, select(parent.weight, 0u, overflows), left.hessian, right.hessian);
    weights[params.weights_at + 2u * node] = left.weight;
    weights[params.weights_at + 2u * node + 1u] = select(0u, right.weight, divides);
    if params.has_sums != 0u {
        child_sums[params.sums_at + 2u * node] = left_sums;
        child_sums[params.sums_at + 2u * node + 1u] = right_sums;
    }
#if FULL
    if params.has_bounds != 0u {
        write_bounds(node, best.direction, left.weight, right.weight);
    }
#endif
}
