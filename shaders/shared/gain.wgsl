// The exact gain of one way to divide a node.

#import f32, faults, score, sums, tally, u64
#needs params

struct Parent {
    total: Tally,
    units: vec2<i32>,
    bounds: Bounds,
    score: u32,
    // Such a node has no split.
    overflows: bool,
    // Its number in the call.
    node: u32,
}

fn new_parent(node: u32, total: Tally, units: vec2<i32>, bounds: Bounds) -> Parent {
    let side = side_of(total.sums, params.rule, units, bounds);
    return Parent(total, units, bounds, score_of(side, params.rule), side.overflows, params.first_node + node);
}

fn both_have_rows(left: Tally, total: Tally) -> bool {
    let least = U64(params.rule.min_rows_low, params.rule.min_rows_high);
    return has_rows(left, least) & has_rows(tally_subtract(total, left), least);
}

// The bits of the gain, or 0 if the split is not allowed or gains too little. With a `direction` of 1 the
// right child's weight may not be under the left one's, and with -1 not over it.
fn gain_of(parent: Parent, left_tally: Tally, direction: i32) -> u32 {
    let rule = params.rule;
    let left = side_of(left_tally.sums, rule, parent.units, parent.bounds);
    let right = side_of(sums_subtract(parent.total.sums, left_tally.sums), rule, parent.units, parent.bounds);
    let gain = f32_add(f32_add(score_of(left, rule), score_of(right, rule)), parent.score ^ F32_SIGN);
    let heavy_enough = min(bitcast<i32>(left.hessian), bitcast<i32>(right.hessian)) >= i32(max(rule.min_child_weight, 1u));
    var allowed = heavy_enough & both_have_rows(left_tally, parent.total);
#if FULL
    let keys = vec2(f32_key(left.weight), f32_key(right.weight));
    allowed &= ((direction <= 0) | (keys.x <= keys.y)) & ((direction >= 0) | (keys.x >= keys.y));
#endif
    let overflows = note_fault(allowed & (left.overflows | right.overflows), FAULT_SUMS, vec4(parent.node))
        || note_fault(allowed & ((gain & ~F32_SIGN) >= F32_INFINITY), FAULT_GAIN, vec4(parent.node));
    return select(0u, gain, allowed & !overflows & (bitcast<i32>(gain) > i32(rule.min_gain)));
}
