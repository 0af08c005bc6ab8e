// Choosing the best of a workgroup's candidates, and writing it as the node's split.

#import faults, records, score, sums
#needs params, splits, weights

struct Candidate {
    left: Sums,
    // The bits of a positive `f32`, which order like integers, or 0 for no split.
    gain: u32,
    // Twice the global bin, plus 1 if missing values go left. In a tie, the lowest wins.
    place: u32,
    feature: u32,
}

var<workgroup> best_gain: atomic<u32>;
var<workgroup> best_place: atomic<u32>;

fn better(a: Candidate, b: Candidate) -> bool {
    return (a.gain > b.gain) | ((a.gain == b.gain) & (a.place < b.place));
}

// True in exactly one thread. All threads must call it together.
fn is_elected(local: u32, own: Candidate) -> bool {
    if local == 0u {
        atomicStore(&best_gain, 0u);
        atomicStore(&best_place, 0xffffffffu);
    }
    workgroupBarrier();
    if own.gain != 0u {
        atomicMax(&best_gain, own.gain);
    }
    workgroupBarrier();
    let gain = atomicLoad(&best_gain);
    let leads = (gain != 0u) & (own.gain == gain);
    if leads {
        atomicMin(&best_place, own.place);
    }
    workgroupBarrier();
    return select(local == 0u, leads & (own.place == atomicLoad(&best_place)), gain != 0u);
}

// `splits` holds each `Split` as words, so that no driver can flush a subnormal on its way out.
fn write_split(node: u32, node_total: Sums, best: Candidate, units: vec2<i32>) {
    let parent = side_of(node_total, params.rule, units);
    // Such a node has no split, and is written as an empty one.
    let overflows = note_fault(parent.overflows, FAULT_SUMS, vec4(params.first_node + node));
    let total = select(node_total, Sums(), overflows);
    let divides = best.gain != 0u;
    let left_sums = select(total, best.left, divides);
    let left = side_of(left_sums, params.rule, units);
    let right = side_of(sums_subtract(total, left_sums), params.rule, units);

    let choice = vec4(best.feature, best.place / 2u, best.place % 2u * SPLIT_DEFAULT_LEFT, 0u);
    splits[2u * (params.splits_at + node)] = select(vec4(SPLIT_NONE, 0u, 0u, 0u), choice, divides);
    splits[2u * (params.splits_at + node) + 1u] = vec4(best.gain, select(weight_of(parent), 0u, overflows), left.hessian, right.hessian);
    weights[params.weights_at + 2u * node] = weight_of(left);
    weights[params.weights_at + 2u * node + 1u] = weight_of(right);
}
