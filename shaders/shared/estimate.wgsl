// Bounds, in the driver's own floats, on the sum of two children's scores, which are their losses negated. A gain grows with
// that sum, so a split whose upper bound is under another's lower bound need not be scored exactly.
//
// Everything here counts in the fixed-point units. There a sum is 0 or from 1 to 2^63, so that no step
// overflows or underflows, and each has a small relative error, however the driver rounds or fuses it.

#import f32, score, sums, u64

// In units of 2^-24: converting a sum errs by at most 4, and applying this margin by 2. It comes before `l1` is
// subtracted, which could cancel all but the error. The rest of these 128 is for the exact code's terms in `l1`.
const SUM_MARGIN = vec2(1.0 - 0x1p-17f, 1.0 + 0x1p-17f);
// The steps after that err by at most 24 here, with WGSL's 2.5 ULP for a division. The rest of these 512 is for the exact
// code, whose dozen roundings are of terms that, where the gain is positive, are at most a few times this sum.
const SCORE_MARGIN = vec2(1.0 - 0x1p-15f, 1.0 + 0x1p-15f);

// The bounds of a split that is not allowed.
const HOPELESS = vec2(0.0, -1.0);

struct Estimator {
    l1: f32,
    l2: f32,
    min_gain: f32,
    // A child with less hessian is surely too light.
    least_hessian: f32,
    // A child with this much is surely heavy enough.
    enough_hessian: U64,
    // Between these, the exact code's scores neither underflow enough to matter, nor overflow.
    floor: f32,
    ceiling: f32,
    // With FULL: the weights that are left as they are, and what a weight of 1 in these units stands for.
    free_weights: vec2<f32>,
    weight_unit: f32,
}

// `value * 2^power`, rounded down to 0 under the normal range, and to 2^125 above that.
fn rescale(value: u32, power: i32) -> f32 {
    let exponent = i32(value >> 23u) + power;
    let scaled = select((u32(exponent) << 23u) | (value & 0x7fffffu), 252u << 23u, exponent >= 252);
    return bitcast<f32>(select(scaled, 0u, (value < 0x800000u) | (exponent <= 0)));
}

fn power_of_two(power: i32) -> f32 {
    return bitcast<f32>(u32(clamp(power + 127, 1, 254)) << 23u);
}

// The least whole number of units that reaches `value`, and at least 1.
fn units_to_reach(value: u32, unit: i32) -> U64 {
    let shift = f32_exponent(value) - 150 - unit;
    let dropped = u32(clamp(-shift, 0, 24));
    let kept = (f32_significand(value) + (1u << dropped) - 1u) >> dropped;
    let count = u64_shift_left(U64(max(kept, 1u), 0u), u32(clamp(shift, 0, 39)));
    return select(count, U64(0u, F32_SIGN), shift > 39);
}

fn new_estimator(rule: Rule, units: vec2<i32>, bounds: Bounds) -> Estimator {
    let l2 = rescale(rule.l2, -units.y);
    let score_unit = 2 * units.x - units.y;
    // Then the exact code's sums and ratios are normal floats. Otherwise no bound is trusted.
    let tame = all(units >= vec2(-100)) & all(units <= vec2(60, 50)) & (l2 <= 0x1p70f)
        & (units.x - units.y >= -30) & (units.x - units.y <= 60);
    let step = min(rule.max_delta_step, UNBOUNDED.y);
    let steps = Bounds(step | F32_SIGN, step);
    return Estimator(
        rescale(rule.l1, -units.x),
        l2,
        rescale(rule.min_gain, -score_unit),
        select(0.0, rescale(rule.min_child_weight, -units.y) * SUM_MARGIN.x, tame),
        units_to_reach(rule.min_child_weight, units.y),
        power_of_two(-100 - score_unit),
        select(0.0, power_of_two(120 - score_unit), tame),
        bitcast<vec2<f32>>(Bounds(clamp_weight(bounds.x, steps), clamp_weight(bounds.y, steps))),
        power_of_two(units.x - units.y),
    );
}

fn to_float(value: U64) -> f32 {
    return f32(value.y) * 0x1p32f + f32(value.x);
}

fn has_hessian(sums: Sums) -> bool {
    return (sums.w < F32_SIGN) & !u64_is_zero(sums.zw);
}

// Before SCORE_MARGIN.
fn score_bounds(estimator: Estimator, sums: Sums) -> vec2<f32> {
    let shrunk = max(to_float(u64_abs(sums.xy)) * SUM_MARGIN - estimator.l1, vec2(0.0));
    return shrunk * (shrunk * (1.0 / (max(to_float(sums.zw), 1.0) + estimator.l2)));
}

// The lower bound, or 0 if it cannot be used to rule others out.
fn trusted_lower(estimator: Estimator, bounds: vec2<f32>) -> f32 {
    return select(0.0, bounds.x, (bounds.x >= estimator.floor) & (bounds.y < estimator.ceiling));
}

// False if the node is too light for two children.
fn may_divide(estimator: Estimator, total: Sums) -> bool {
    return has_hessian(total) & (to_float(total.zw) >= 2.0 * estimator.least_hessian);
}

// A split whose upper bound is under this does not gain more than `min_gain`.
fn least_useful(estimator: Estimator, total: Sums) -> f32 {
    let least = trusted_lower(estimator, (score_bounds(estimator, total) + estimator.min_gain) * SCORE_MARGIN);
#if FULL
    return select(0.0, least, is_free(estimator, weight_bounds(estimator, total)));
#else
    return least;
#endif
}

#if FULL
// Clipping a weight only lowers a score, so upper bounds stand. A lower bound stands if no weight is clipped.

fn weight_bounds(estimator: Estimator, sums: Sums) -> vec2<f32> {
    let shrunk = max(to_float(u64_abs(sums.xy)) * SUM_MARGIN - estimator.l1, vec2(0.0));
    let sizes = shrunk / (max(to_float(sums.zw), 1.0) + estimator.l2) * SCORE_MARGIN * estimator.weight_unit;
    return select(-sizes.yx, sizes, sums.y >= F32_SIGN);
}

// The comparisons are strict, so that they also hold for a subnormal limit that the driver has flushed.
fn is_free(estimator: Estimator, weight: vec2<f32>) -> bool {
    return (estimator.free_weights.x < weight.x) & (weight.y < estimator.free_weights.y);
}

// Neither child's weight is clipped, and they are in the order that `direction` asks for.
fn is_surely_free(estimator: Estimator, left_sums: Sums, total: Sums, direction: i32) -> bool {
    let left = weight_bounds(estimator, left_sums);
    let right = weight_bounds(estimator, sums_subtract(total, left_sums));
    let ordered = ((direction <= 0) | (left.y < right.x)) & ((direction >= 0) | (right.y < left.x));
    return ordered & is_free(estimator, left) & is_free(estimator, right);
}
#endif

fn split_bounds(estimator: Estimator, left: Sums, total: Sums) -> vec2<f32> {
    let right = sums_subtract(total, left);
    let bounds = (score_bounds(estimator, left) + score_bounds(estimator, right)) * SCORE_MARGIN;
    let lighter = select(right.zw, left.zw, u64_less(left.zw, right.zw));
    let possible = has_hessian(left) & has_hessian(right) & (to_float(lighter) >= estimator.least_hessian);
    let lower = select(trusted_lower(estimator, bounds), 0.0, u64_less(lighter, estimator.enough_hessian));
    return select(HOPELESS, vec2(lower, bounds.y), possible);
}
