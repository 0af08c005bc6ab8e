// The objectives, rounded step by step as XGBoost rounds them. Each has the `prediction` that a margin stands for, its
// gradient and hessian as a `pair` before any weight, and the `loss` that XGBoost reports by default. A caller's has only its own `pair`.

#import exact, f32, rows_in_classes
#needs params

fn setting() -> f32 {
    return bitcast<f32>(params.setting);
}

fn squared(value: f32) -> f32 {
    return exact_multiply(value, value);
}

#if LOGISTIC
fn prediction(margin: f32) -> f32 {
    return exact_divide(1.0, exact_add(exact_exp(min(-margin, 88.7)), 1.0));
}

fn pair(margin: f32, label: f32) -> vec2<f32> {
    let chance = prediction(margin);
    return vec2(exact_subtract(chance, label), max(exact_multiply(chance, exact_subtract(1.0, chance)), TINY));
}

fn loss(margin: f32, chance: f32, label: f32) -> f32 {
    let if_true = exact_multiply(label, exact_log(max(chance, TINY)));
    return exact_subtract(-if_true, exact_multiply(exact_subtract(1.0, label), exact_log(max(exact_subtract(1.0, chance), TINY))));
}
#elif SOFTMAX
fn chance_of(margin: f32, row: Softmax) -> f32 {
    let sum = float_of(f32_of_whole(vec2(row.sum_low, row.sum_high), SOFTMAX_UNIT));
    return exact_divide(exact_exp(exact_subtract(margin, row.greatest)), sum);
}
#elif POISSON | GAMMA | TWEEDIE
fn prediction(margin: f32) -> f32 {
    return exact_exp(margin);
}
#else
fn prediction(margin: f32) -> f32 {
    return margin;
}
#endif

#if SQUARED_ERROR
fn pair(margin: f32, label: f32) -> vec2<f32> {
    return vec2(exact_subtract(margin, label), 1.0);
}

fn loss(margin: f32, mean: f32, label: f32) -> f32 {
    return squared(exact_subtract(margin, label));
}
#elif POISSON
fn pair(margin: f32, label: f32) -> vec2<f32> {
    return vec2(exact_subtract(exact_exp(margin), label), exact_exp(exact_add(margin, setting())));
}

// The host adds the logarithm of the label's factorial.
fn loss(margin: f32, mean: f32, label: f32) -> f32 {
    return exact_subtract(mean, exact_multiply(label, max(margin, -36.841362)));
}
#elif GAMMA
fn pair(margin: f32, label: f32) -> vec2<f32> {
    let ratio = exact_divide(label, exact_exp(margin));
    return vec2(exact_subtract(1.0, ratio), ratio);
}

fn loss(margin: f32, mean: f32, label: f32) -> f32 {
    let ratio = exact_divide(exact_add(label, 1e-6), exact_add(mean, 1e-6));
    return exact_multiply(2.0, exact_subtract(exact_subtract(ratio, 1.0), exact_log(ratio)));
}
#elif TWEEDIE
// The label times the mean to the first of two powers, the mean to the second, and those powers.
fn tweedie_terms(margin: f32, label: f32) -> vec4<f32> {
    let powers = vec2(exact_subtract(1.0, setting()), exact_subtract(2.0, setting()));
    return vec4(exact_multiply(label, exact_exp(exact_multiply(powers.x, margin))), exact_exp(exact_multiply(powers.y, margin)), powers);
}

fn pair(margin: f32, label: f32) -> vec2<f32> {
    let terms = tweedie_terms(margin, label);
    return vec2(exact_subtract(terms.y, terms.x), exact_subtract(exact_multiply(terms.w, terms.y), exact_multiply(terms.z, terms.x)));
}

fn loss(margin: f32, mean: f32, label: f32) -> f32 {
    let terms = tweedie_terms(margin, label);
    return exact_subtract(exact_divide(terms.y, terms.w), exact_divide(terms.x, terms.z));
}
#elif PSEUDO_HUBER
fn pair(margin: f32, label: f32) -> vec2<f32> {
    let error = exact_subtract(margin, label);
    let squares = vec2(squared(error), squared(setting()));
    let root = exact_sqrt(exact_add(1.0, exact_divide(squares.x, squares.y)));
    return vec2(exact_divide(error, root), exact_divide(squares.y, exact_multiply(exact_add(squares.y, squares.x), root)));
}

// slope^2 * (root - 1), in a form that does not cancel.
fn loss(margin: f32, mean: f32, label: f32) -> f32 {
    let square = squared(exact_subtract(margin, label));
    return exact_divide(square, exact_add(1.0, exact_sqrt(exact_add(1.0, exact_divide(square, squared(setting()))))));
}
#endif
