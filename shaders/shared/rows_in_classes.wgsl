// What the objectives' kernels are given: a run of rows, in a run of classes.

struct Params {
    rows: u32,
    first_class: u32,
    classes: u32,
    // The distance between two classes' margins, and their pairs.
    class_step: u32,
    margins_at: u32,
    results_at: u32,
    has_weights: u32,
    // The bits of the objective's one number.
    setting: u32,
    // Which metric, or which stage of `softmax`.
    task: u32,
}

// What a row's margins come to over all classes.
struct Softmax {
    greatest: f32,
    // The first class that has it, and the margin of the label's class.
    best: u32,
    of_label: f32,
    // The sum of the exponentials of the margins less the greatest, in units of 2^SOFTMAX_UNIT.
    sum_low: u32,
    sum_high: u32,
}

// The sum over 2^17 classes then fits.
const SOFTMAX_UNIT = -45;

// XGBoost's least hessian, and least chance.
const TINY = 1e-16f;
