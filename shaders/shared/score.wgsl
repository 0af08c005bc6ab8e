// The exact score and weight of a node. Every float is computed in software, so all drivers agree.

#import f32, fixed_point, sums

// The bits of `f32`, none of them negative.
struct Rule {
    l1: u32,
    l2: u32,
    min_child_weight: u32,
    min_gain: u32,
}

// The bits of a node's hessian, its shrunk gradient, and that over its regularised hessian.
struct Side {
    hessian: u32,
    gradient: u32,
    ratio: u32,
    overflows: bool,
}

// Without a positive hessian there is no minimum to step to, so the ratio is 0.
fn side_of(sums: Sums, rule: Rule, units: vec2<i32>) -> Side {
    let gradient = dequantise(sums.xy, units.x);
    let hessian = dequantise(sums.zw, units.y);
    let shrunk = select(0u, f32_add(gradient, rule.l1 | (~gradient & F32_SIGN)), (gradient & ~F32_SIGN) > rule.l1);
    let divisor = f32_add(hessian, rule.l2);
    let usable = (bitcast<i32>(hessian) > 0) & (divisor < F32_INFINITY);
    let ratio = select(0u, f32_divide(shrunk, select(1u, divisor, usable)), usable);
    let magnitudes = vec3(gradient, divisor, ratio) & vec3(~F32_SIGN);
    return Side(hessian, shrunk, ratio, any(magnitudes >= vec3(F32_INFINITY)));
}

fn score_of(side: Side) -> u32 {
    return f32_multiply(side.gradient, side.ratio);
}

fn weight_of(side: Side) -> u32 {
    return f32_add(0u, side.ratio ^ F32_SIGN);
}
