// Adds each row's weighted error to an exact sum: `src/grow/exact_sum.rs` has its form. A workgroup gathers its rows first.

#import exact, f32, grid, losses, rows_in_classes, u64

const WORKGROUP_SIZE = 64u;
const ROWS = 32u;

// One for every eight exponents, and then the numbers of infinities, of NaNs and of rows.
const INFINITIES = 32u;
const NANS = 33u;
const ALL_ROWS = 34u;
const PARTS = 35u;

// The order of `Metric`.
const LOSS = 0u;
const ERROR = 1u;
const RMSE = 2u;
const RMSLE = 3u;
const MAE = 4u;

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read> margins: array<u32>;
@group(0) @binding(2) var<storage, read> labels: array<f32>;
@group(0) @binding(3) var<storage, read> weights: array<f32>;
#if SOFTMAX
@group(0) @binding(4) var<storage, read> softmax: array<Softmax>;
#endif
@group(0) @binding(5) var<storage, read_write> results: array<atomic<u32>>;

var<workgroup> parts: array<atomic<u32>, 2 * PARTS>;

#if SOFTMAX
fn error_of(row: u32) -> u32 {
    let own = softmax[row];
    var error = bits_of(f32(own.best != u32(labels[row])));
    if params.task == LOSS {
        error = bits_of(-exact_log(max(chance_of(own.of_label, own), TINY)));
    }
    return select(F32_NAN, error, f32_is_finite(bits_of(own.greatest)) & f32_is_finite(bits_of(own.of_label)));
}
#else
fn error_of(row: u32) -> u32 {
    let margin = margins[params.margins_at + row];
    let label = labels[row];
    let predicted = prediction(float_of(margin));
    var error = abs(exact_subtract(predicted, label));
    if params.task == LOSS {
#if !CUSTOM
        error = loss(float_of(margin), predicted, label);
#endif
    } else if params.task == ERROR {
        error = select(label, exact_subtract(1.0, label), predicted > 0.5);
    } else if params.task == RMSE {
        error = squared(error);
    } else if params.task == RMSLE {
        error = squared(exact_log(exact_divide(exact_add(predicted, 1.0), exact_add(label, 1.0))));
    } else if params.task != MAE {
        error = exact_divide(error, abs(label));
    }
    return select(F32_NAN, bits_of(error), f32_is_finite(margin));
}
#endif

// Whoever wraps the low word adds the carry.
fn add_to_part(part: u32, value: U64) {
    let high = value.y + u32(atomicAdd(&parts[2u * part], value.x) > ~value.x);
    if high != 0u {
        atomicAdd(&parts[2u * part + 1u], high);
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    for (var word = local; word < 2u * PARTS; word += WORKGROUP_SIZE) {
        atomicStore(&parts[word], 0u);
    }
    workgroupBarrier();
    let first = workgroup_index(id, grid) * WORKGROUP_SIZE * ROWS + local;
    for (var row = first; row < min(first + WORKGROUP_SIZE * ROWS, params.rows); row += WORKGROUP_SIZE) {
        var term = error_of(row);
        if params.has_weights != 0u {
            term = select(f32_multiply(term, bits_of(weights[row])), 0u, bits_of(weights[row]) == 0u);
        }
        let magnitude = term & ~F32_SIGN;
        let exponent = u32(f32_exponent(magnitude));
        let value = negated_if(U64(f32_significand(magnitude) << (exponent % 8u), 0u), term >= F32_SIGN);
        let is_finite = magnitude < F32_INFINITY;
        add_to_part(select(select(NANS, INFINITIES, term == F32_INFINITY), exponent / 8u, is_finite), select(U64(1u, 0u), value, is_finite));
    }
    if (local == 0u) & (first < params.rows) {
        add_to_part(ALL_ROWS, U64(min(params.rows - first, WORKGROUP_SIZE * ROWS), 0u));
    }
    workgroupBarrier();
    if local < PARTS {
        let sum = U64(atomicLoad(&parts[2u * local]), atomicLoad(&parts[2u * local + 1u]));
        if !u64_is_zero(sum) {
            let at = params.results_at + 2u * local;
            atomicAdd(&results[at + 1u], sum.y + u32(atomicAdd(&results[at], sum.x) > ~sum.x));
        }
    }
}
