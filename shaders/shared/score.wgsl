// The exact weight of a node. Every float is computed in software, so all drivers agree.
// A FULL search has categories, a greatest step or bounds. It clips weights.

#import f32, sums

// The floats are bits, and none of them is negative.
struct Rule {
    l1: u32,
    l2: u32,
    min_child_weight: u32,
    // A gain must be over this.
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
    overflows: bool,
}

fn clamp_weight(weight: u32, bounds: Bounds) -> u32 {
    let raised = select(weight, bounds.x, f32_key(weight) < f32_key(bounds.x));
    let clamped = select(raised, bounds.y, f32_key(raised) > f32_key(bounds.y));
    return select(clamped, 0u, clamped == F32_SIGN);
}

// Without a positive hessian there is no minimum to step to, so the ratio is 0. `bounds` count only if FULL.
fn side_of(sums: Sums, rule: Rule, units: vec2<i32>, bounds: Bounds) -> Side {
    let gradient = f32_of_whole(sums.xy, units.x);
    let hessian = f32_of_whole(sums.zw, units.y);
    let shrunk = select(0u, f32_add(gradient, rule.l1 | (~gradient & F32_SIGN)), (gradient & ~F32_SIGN) > rule.l1);
    let divisor = f32_add(hessian, rule.l2);
    let usable = (bitcast<i32>(hessian) > 0) & (divisor < F32_INFINITY);
    let ratio = select(0u, f32_divide(shrunk, select(1u, divisor, usable)), usable);
#if FULL
    let step = min(ratio & ~F32_SIGN, rule.max_delta_step);
    let weight = clamp_weight((~ratio & F32_SIGN) | step, bounds);
#else
    let step = ratio;
    let weight = select(ratio ^ F32_SIGN, 0u, (ratio & ~F32_SIGN) == 0u);
#endif
    let magnitudes = vec3(gradient, divisor, step) & vec3(~F32_SIGN);
    return Side(gradient, hessian, divisor, ratio, weight, any(magnitudes >= vec3(F32_INFINITY)));
}

#if FULL
// The left child's and the right one's. Under a constraint, the mean of their weights bounds both subtrees.
fn bounds_of_children(bounds: Bounds, direction: i32, weights: vec2<u32>) -> vec4<u32> {
    let half = 0x3f000000u;
    let between = select(weights, weights.yx, direction < 0);
    let mean = clamp_weight(f32_add(f32_multiply(weights.x, half), f32_multiply(weights.y, half)), between);
    return select(bounds.xyxy, vec4(mean), vec4(direction) == vec4(-1, 1, 1, -1));
}
#endif
