// The split search. A thread takes one segment of one feature's bins in one node. Every float is
// computed in software, so all drivers choose the same split.

struct Params {
    nodes: u32,
    segments: u32,
    bins: u32,
    // As the bits of `f32`, and not negative.
    l1: u32,
    l2: u32,
    min_child_weight: u32,
    min_gain: u32,
    first_node: u32,
    histograms_at: u32,
    // 0 if every feature is allowed.
    mask_words: u32,
    mask_at: u32,
    splits_at: u32,
    weights_at: u32,
}

struct Segment {
    feature: u32,
    first_bin: u32,
    end_bin: u32,
    // The segments of the same feature.
    first_sibling: u32,
    end_sibling: u32,
}

// What is known of one segment in one node.
struct Slot {
    sums: Sums,
    gain: u32,
    bin: u32,
    default_left: u32,
}

// Positive floats order like integers, and the lowest segment has the highest complement.
struct Best {
    gain: atomic<u32>,
    segment_complement: atomic<u32>,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(2) var<storage, read> histograms: array<U64>;
@group(0) @binding(3) var<storage, read> segments: array<Segment>;
@group(0) @binding(4) var<storage, read_write> slots: array<Slot>;
@group(0) @binding(5) var<storage, read_write> best: array<Best>;

// Bin `params.bins` is the node's total.
fn bin_sums(node: u32, bin: u32) -> Sums {
    let at = params.histograms_at + 2u * (node * (params.bins + 1u) + bin);
    return Sums(histograms[at], histograms[at + 1u]);
}

fn sum_bins(node: u32, first: u32, end: u32) -> Sums {
    var sums = Sums();
    for (var bin = first; bin < end; bin++) {
        sums = sums_add(sums, bin_sums(node, bin));
    }
    return sums;
}

struct Context {
    before: Sums,
    missing: Sums,
}

// The sums of the feature's bins before the segment, and of the rows that lack the feature.
fn context_of(node: u32, index: u32) -> Context {
    var context = Context(Sums(), bin_sums(node, params.bins));
    for (var sibling = segments[index].first_sibling; sibling < segments[index].end_sibling; sibling++) {
        let sums = slots[node * params.segments + sibling].sums;
        context.before = sums_add(context.before, select(Sums(), sums, sibling < index));
        context.missing = sums_subtract(context.missing, sums);
    }
    return context;
}

// The bits of a node's hessian, its shrunk gradient, and that over its regularised hessian.
struct Side {
    hessian: u32,
    gradient: u32,
    ratio: u32,
    overflows: bool,
}

// Without a positive hessian there is no minimum to step to, so the ratio is 0.
fn side_of(sums: Sums) -> Side {
    let gradient = dequantise(sums.xy, unit_exponents.x);
    let hessian = dequantise(sums.zw, unit_exponents.y);
    let shrunk = select(0u, f32_add(gradient, params.l1 | (~gradient & F32_SIGN)), (gradient & ~F32_SIGN) > params.l1);
    let divisor = f32_add(hessian, params.l2);
    let usable = (bitcast<i32>(hessian) > 0) & (divisor < F32_INFINITY);
    let ratio = select(0u, f32_divide(shrunk, select(1u, divisor, usable)), usable);
    let magnitudes = vec3(gradient, divisor, ratio) & vec3(~F32_SIGN);
    return Side(hessian, shrunk, ratio, any(magnitudes >= vec3(F32_INFINITY)));
}

fn score(side: Side) -> u32 {
    return f32_multiply(side.gradient, side.ratio);
}
