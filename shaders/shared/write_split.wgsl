// Writing a node's split, and what it means for the children.

#import election, faults, node_rules, records, score, sums
#needs params, splits, weights, child_sums

#if FULL
#needs child_bounds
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
        let both = bounds_of_children(bounds, best.direction, vec2(left.weight, right.weight));
        child_bounds[params.child_bounds_at + 2u * node] = both.xy;
        child_bounds[params.child_bounds_at + 2u * node + 1u] = both.zw;
    }
#endif
}
