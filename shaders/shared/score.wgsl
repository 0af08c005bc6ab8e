// The exact score and weight of a node. Every float is computed in software, so all drivers agree.
// A FULL search has categories, a greatest step or bounds. It clips weights, and rounds scores less often.

#import f32, fixed_point, sums, u64

// The floats are bits, and none of them is negative.
struct Rule {
    l1: u32,
    l2: u32,
    min_child_weight: u32,
    min_gain: u32,
    // With FULL, the greatest magnitude of a weight. It may be infinity.
    max_delta_step: u32,
    // With COUNTS, the least number of rows in a child.
    min_rows_low: u32,
    min_rows_high: u32,
    // Uniforms are aligned to 16 bytes.
    unused: u32,
}

// The bits of the least and the greatest weight that a node may have.
alias Bounds = vec2<u32>;

const UNBOUNDED = Bounds(0xff7fffffu, 0x7f7fffffu);

// The bits of a node's sums, its regularised hessian, its shrunk gradient over that, and its weight.
struct Side {
    gradient: u32,
    hessian: u32,
    divisor: u32,
    ratio: u32,
    weight: u32,
    // The score, if the weight is not clipped.
    free_score: u32,
    overflows: bool,
}

fn clamp_weight(weight: u32, bounds: Bounds) -> u32 {
    let raised = select(weight, bounds.x, f32_key(weight) < f32_key(bounds.x));
    let clamped = select(raised, bounds.y, f32_key(raised) > f32_key(bounds.y));
    return select(clamped, 0u, clamped == F32_SIGN);
}

#if FULL
// The square of the shrunk gradient over `divisor`. With no `l1` that is the sum's leading 32 bits, not its `f32`.
// Sets of categories give many close scores, and this keeps them in the order that XGBoost finds.
fn fine_score(sum: U64, unit: i32, shrunk: u32, divisor: u32, l1: u32) -> u32 {
    let zeros = u64_leading_zeros(u64_abs(sum) | U64(1u, 0u));
    let rounded = f32_parts(shrunk & ~F32_SIGN);
    let significand = select(rounded.significand, u64_shift_left(u64_abs(sum), zeros).y, l1 == 0u);
    let exponent = select(rounded.exponent, unit + 190 - i32(zeros), l1 == 0u);
    // Both are near 1, so that only the score itself can overflow or underflow.
    let square = multiply_wide(significand, significand);
    let below = f32_parts(divisor);
    let quotient = f32_divide(f32_round(128, square.y | u32(square.x != 0u)), f32_round(127, below.significand));
    return f32_round(f32_exponent(quotient) + 2 * exponent - below.exponent - 127, f32_significand(quotient) << 8u);
}
#endif

// Without a positive hessian there is no minimum to step to, so the ratio is 0. `bounds` count only if FULL.
fn side_of(sums: Sums, rule: Rule, units: vec2<i32>, bounds: Bounds) -> Side {
    let gradient = dequantise(sums.xy, units.x);
    let hessian = dequantise(sums.zw, units.y);
    let shrunk = select(0u, f32_add(gradient, rule.l1 | (~gradient & F32_SIGN)), (gradient & ~F32_SIGN) > rule.l1);
    let divisor = f32_add(hessian, rule.l2);
    let usable = (bitcast<i32>(hessian) > 0) & (divisor < F32_INFINITY);
    let ratio = select(0u, f32_divide(shrunk, select(1u, divisor, usable)), usable);
#if FULL
    let step = min(ratio & ~F32_SIGN, rule.max_delta_step);
    let weight = clamp_weight((~ratio & F32_SIGN) | step, bounds);
    let score = select(0u, fine_score(sums.xy, units.x, shrunk, select(1u, divisor, usable), rule.l1), (ratio & ~F32_SIGN) != 0u);
#else
    let step = ratio;
    let weight = select(ratio ^ F32_SIGN, 0u, (ratio & ~F32_SIGN) == 0u);
    let score = f32_multiply(shrunk, ratio);
#endif
    let magnitudes = vec3(gradient, divisor, step) & vec3(~F32_SIGN);
    return Side(gradient, hessian, divisor, ratio, weight, score, any(magnitudes >= vec3(F32_INFINITY)));
}

fn score_of(side: Side, rule: Rule) -> u32 {
    var score = side.free_score;
#if FULL
    if (side.weight != (side.ratio ^ F32_SIGN)) & (((side.weight | side.ratio) & ~F32_SIGN) != 0u) {
        let slope = f32_add(side.gradient, rule.l1 | (side.weight & F32_SIGN));
        let inner = f32_add(f32_add(slope, slope), f32_multiply(side.divisor, side.weight));
        let clipped = f32_multiply(side.weight, inner) ^ F32_SIGN;
        // Rounding must not lift it over the free score, which is all that `estimate` bounds.
        score = select(clipped, score, f32_key(clipped) > f32_key(score));
    }
#endif
    return score;
}
