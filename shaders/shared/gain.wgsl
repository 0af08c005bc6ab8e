// The exact gain of one way to divide a node.
//
// At the weight x, rows with the sums G and H have the loss 2Gx + Hx^2 + l2 x^2 + 2 l1 |x|, and the gain is the parent's
// loss less its children's. Those losses can be far larger than their difference. So each is taken without 2Gc + Hc^2,
// where c is the parent's weight: that part is linear in the sums, and cancels exactly.

#import f32, f64, faults, score, sums, tally, u64
#needs params

// A gain is rounding noise unless it is over the parent's loss divided by 2 to this power.
const NOISE_BITS = 20u;

struct Parent {
    total: Tally,
    units: vec2<i32>,
    bounds: Bounds,
    // Its number in the call.
    node: u32,
}

fn new_parent(node: u32, total: Tally, units: vec2<i32>, bounds: Bounds) -> Parent {
    return Parent(total, units, bounds, params.first_node + node);
}

fn both_have_rows(left: Tally, total: Tally) -> bool {
    let least = U64(params.rule.min_rows_low, params.rule.min_rows_high);
    return has_rows(left, least) & has_rows(tally_subtract(total, left), least);
}

fn sum_to_f64(sum: U64, unit: i32) -> U64 {
    return (sum & F64_SIGN) | f64_round(unit + 1086, u64_abs(sum));
}

// G + Hc: the gradient that is left after the step c. Most of its digits cancel, so it takes `f64`.
fn gradient_after(sums: Sums, units: vec2<i32>, step: u32) -> u32 {
    let parts = f32_parts(step & ~F32_SIGN);
    let hessian = sum_to_f64(sums.zw, units.y);
    let factor = f64_parts(hessian & ~F64_SIGN);
    let product = u64_multiply_sticky(factor.significand, U64(0u, parts.significand));
    let change = U64(0u, (hessian.y ^ step) & F32_SIGN) | f64_round(factor.exponent + parts.exponent - 126, product);
    let sum = f64_add(sum_to_f64(sums.xy, units.x), change);
    let left = u64_shift_left(f64_significand(sum & ~F64_SIGN), 11u);
    return (sum.y & F32_SIGN) | f32_round(f64_exponent(sum & ~F64_SIGN) - 896, left.y | u32(left.x != 0u));
}

// The loss at the side's weight, without the part that cancels.
fn loss_of(side: Side, gradient: u32, centre: u32, rule: Rule) -> u32 {
    let l1 = rule.l1 | (side.weight & F32_SIGN);
    // A weight that is at the loss's minimum is found again, as a step from the centre, which has more digits.
    let is_free = (side.weight == (side.ratio ^ F32_SIGN)) & ((side.ratio & ~F32_SIGN) != 0u);
    let slope = f32_add(gradient, f32_add(f32_multiply(rule.l2, centre), l1));
    let step = f32_divide(slope ^ F32_SIGN, select(1u, side.divisor, is_free));
    let other = f32_add(select(side.weight, step, is_free), centre ^ select(F32_SIGN, 0u, is_free));
    let offset = select(other, step, is_free);
    let weight = select(side.weight, other, is_free);
    let fit = f32_multiply(offset, f32_add(gradient, f32_add(gradient, f32_multiply(side.hessian, offset))));
    return f32_add(fit, f32_multiply(weight, f32_add(l1, f32_add(l1, f32_multiply(rule.l2, weight)))));
}

// The bits of the gain, or 0 if the split is not allowed or gains too little. With a `direction` of 1 the
// right child's weight may not be under the left one's, and with -1 not over it.
fn gain_of(parent: Parent, left: Tally, direction: i32) -> u32 {
    let rule = params.rule;
    var allowed = both_have_rows(left, parent.total);
    var overflows = false;
    // The parent's, the left child's and the right one's. A loop keeps the code short, which compilers need.
    var weights = vec3(0u);
    var losses = vec3(0u);
    var sums = parent.total.sums;
    for (var turn = 0u; (turn < 3u) & allowed; turn++) {
        let side = side_of(sums, rule, parent.units, parent.bounds);
        let is_own = vec3(turn) == vec3(0u, 1u, 2u);
        weights = select(weights, vec3(side.weight), is_own);
        losses = select(losses, vec3(loss_of(side, gradient_after(sums, parent.units, weights.x), weights.x, rule)), is_own);
        // A parent that overflows is reported with its weight.
        allowed = select(bitcast<i32>(side.hessian) >= i32(max(rule.min_child_weight, 1u)), !side.overflows, is_own.x);
        overflows |= side.overflows;
        sums = select(sums_subtract(parent.total.sums, left.sums), left.sums, is_own.x);
    }
#if FULL
    let keys = vec2(f32_key(weights.y), f32_key(weights.z));
    allowed &= ((direction <= 0) | (keys.x <= keys.y)) & ((direction >= 0) | (keys.x >= keys.y));
#endif
    let gain = f32_add(losses.x, f32_add(losses.y, losses.z) ^ F32_SIGN);
    let failed = note_fault(allowed & overflows, FAULT_SUMS, vec4(parent.node))
        || note_fault(allowed & !f32_is_finite(gain), FAULT_GAIN, vec4(parent.node));
    let noise = i32(losses.x & ~F32_SIGN) - i32(NOISE_BITS << 23u);
    return select(0u, gain, allowed & !failed & (bitcast<i32>(gain) > max(i32(rule.min_gain), noise)));
}
