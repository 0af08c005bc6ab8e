// The split search. A thread takes one segment of a feature's bins, and a workgroup one part of a node's
// segments, in rounds. It bounds every split in native floats, and scores exactly those that may be the best.
// With one part, it writes the node's split. With several PARTS, `search_parts` chooses among their candidates.

#import election, estimate, f32, faults, fixed_point, grid, histogram_entries, scale, score, sums
#needs WORKGROUP_SIZE

struct Params {
    rule: Rule,
    // This dispatch's nodes, and how many of the call's come before them.
    nodes: u32,
    first_node: u32,
    bins: u32,
    segments: u32,
    parts: u32,
    rounds: u32,
    // The most segments that a feature has.
    most_siblings: u32,
    // In 64-bit values.
    histograms_at: u32,
    // 0 if every feature is allowed.
    mask_words: u32,
    masks_at: u32,
    splits_at: u32,
    weights_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
// Both are writable only so that a caller may keep them in one buffer with the results.
@group(0) @binding(2) var<storage, read_write> histograms: array<HistogramItem>;
@group(0) @binding(3) var<storage, read_write> masks: array<u32>;
// Unless PRESUMMED, empty segments keep each feature's segments within one round.
@group(0) @binding(4) var<storage, read> segments: array<Segment>;
@group(0) @binding(5) var<storage, read_write> splits: array<vec4<u32>>;
@group(0) @binding(6) var<storage, read_write> weights: array<u32>;
#if PARTS
@group(0) @binding(7) var<storage, read_write> candidates: array<Candidate>;
#endif
#if PRESUMMED
@group(0) @binding(8) var<storage, read> segment_sums: array<Sums>;
#endif
@group(0) @binding(15) var<uniform> scale: Scale;

var<workgroup> worth_searching: u32;
// The bits of the greatest lower bound so far.
var<workgroup> bound_to_beat: atomic<u32>;

// A segment that is empty if the node may not use its feature.
fn own_segment(node: u32, index: u32) -> Segment {
    var segment = Segment(0u, 0u, 0u, index, index + 1u);
    if index < params.segments {
        segment = segments[index];
    }
    if params.mask_words != 0u {
        let word = masks[params.masks_at + node * params.mask_words + segment.feature / 32u];
        segment.end_bin = select(segment.first_bin, segment.end_bin, ((word >> (segment.feature % 32u)) & 1u) != 0u);
    }
    return segment;
}

// The sums of the feature's bins before the segment, and of the rows that lack the feature.
struct Context {
    before: Sums,
    missing: Sums,
}

#if PRESUMMED
fn context_of(node: u32, index: u32, segment: Segment, total: Sums) -> Context {
    var context = Context(Sums(), total);
    for (var sibling = segment.first_sibling; sibling < min(segment.end_sibling, params.segments); sibling++) {
        let sums = segment_sums[node * params.segments + sibling];
        context.before = sums_add(context.before, select(Sums(), sums, sibling < index));
        context.missing = sums_subtract(context.missing, sums);
    }
    return context;
}
#else
var<workgroup> running_sums: array<Sums, WORKGROUP_SIZE>;

// A doubling scan within each feature. All threads must call it together.
fn context_of(node: u32, index: u32, segment: Segment, total: Sums) -> Context {
    let local = index % WORKGROUP_SIZE;
    let own = sum_segment(node, segment);
    var running = own;
    running_sums[local] = running;
    for (var distance = 1u; distance < params.most_siblings; distance *= 2u) {
        workgroupBarrier();
        if index - segment.first_sibling >= distance {
            running = sums_add(running, running_sums[local - distance]);
        }
        workgroupBarrier();
        running_sums[local] = running;
    }
    workgroupBarrier();
    let present = running_sums[(segment.end_sibling - 1u) % WORKGROUP_SIZE];
    return Context(sums_subtract(running, own), sums_subtract(total, present));
}
#endif

// The bins of a segment whose splits may be the best.
struct Shortlist {
    context: Context,
    first_bin: u32,
    end_bin: u32,
    // The greatest of the splits' lower bounds, and of their upper bounds.
    bounds: vec2<f32>,
}

// A split after an empty bin is the same as the one before, which wins the tie.
fn is_new_split(bin: u32, sums: Sums, opening_bin: u32) -> bool {
    return any(sums != Sums()) | (bin == opening_bin);
}

fn shortlist(node: u32, segment: Segment, context: Context, total: Sums, estimator: Estimator) -> Shortlist {
    var list = Shortlist(context, 0u, 0u, vec2(least_useful(estimator, total), HOPELESS.y));
    let has_missing = any(context.missing != Sums());
    var present = context.before;
    for (var bin = segment.first_bin; bin < segment.end_bin; bin++) {
        let sums = bin_sums(node, bin);
        if is_new_split(bin, sums, segment.first_bin) {
            let before = present;
            present = sums_add(present, sums);
            var bounds = split_bounds(estimator, present, total);
            if has_missing {
                bounds = max(bounds, split_bounds(estimator, sums_add(present, context.missing), total));
            }
            let to_beat = max(list.bounds.x, bounds.x);
            let listed = bounds.y >= to_beat;
            let beats_all_earlier = listed & (list.bounds.y < to_beat);
            list.context.before = select(list.context.before, before, beats_all_earlier);
            list.first_bin = select(list.first_bin, bin, beats_all_earlier);
            list.end_bin = select(list.end_bin, bin + 1u, listed);
            list.bounds = max(list.bounds, bounds);
        }
    }
    return list;
}

// Only a strictly better gain replaces the best, so ties go to the lowest bin, then to the right.
fn score_exactly(node: u32, feature: u32, list: Shortlist, total: Sums, units: vec2<i32>, earlier: Candidate) -> Candidate {
    let rule = params.rule;
    let parent = side_of(total, rule, units);
    let parent_score = score_of(parent);
    let least_hessian = i32(max(rule.min_child_weight, 1u));
    let step = 2u - u32(any(list.context.missing != Sums()));
    var best = earlier;
    var present = list.context.before;
    var sums = Sums();
    for (var place = 2u * list.first_bin; place < select(2u * list.end_bin, 0u, parent.overflows); place += step) {
        let default_left = place % 2u != 0u;
        if !default_left {
            sums = bin_sums(node, place / 2u);
            present = sums_add(present, sums);
        }
        if is_new_split(place / 2u, sums, list.first_bin) {
            let left_sums = sums_add(present, select(Sums(), list.context.missing, default_left));
            let left = side_of(left_sums, rule, units);
            let right = side_of(sums_subtract(total, left_sums), rule, units);
            let gain = f32_add(f32_add(score_of(left), score_of(right)), parent_score ^ F32_SIGN);
            let heavy_enough = min(bitcast<i32>(left.hessian), bitcast<i32>(right.hessian)) >= least_hessian;
            let details = vec4(params.first_node + node);
            let overflows = note_fault(heavy_enough & (left.overflows | right.overflows), FAULT_SUMS, details)
                || note_fault(heavy_enough & ((gain & ~F32_SIGN) >= F32_INFINITY), FAULT_GAIN, details);
            if heavy_enough & !overflows & (bitcast<i32>(gain) > i32(max(best.gain, rule.min_gain))) {
                best = Candidate(left_sums, gain, place, feature);
            }
        }
    }
    return best;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let node = workgroup_index(id, grid) / params.parts;
    let part = workgroup_index(id, grid) % params.parts;
    if node >= params.nodes {
        return;
    }
    let total = bin_sums(node, params.bins);
    let units = unit_powers(scale);
    let estimator = new_estimator(params.rule, units);
    if local == 0u {
        worth_searching = u32(may_divide(estimator, total));
        atomicStore(&bound_to_beat, 0u);
    }

    var best = Candidate();
    var elected = local == 0u;
    if workgroupUniformLoad(&worth_searching) != 0u {
        for (var round = 0u; round < params.rounds; round++) {
            let index = (part * params.rounds + round) * WORKGROUP_SIZE + local;
            let segment = own_segment(node, index);
            let list = shortlist(node, segment, context_of(node, index, segment, total), total, estimator);
            atomicMax(&bound_to_beat, bitcast<u32>(list.bounds.x));
            workgroupBarrier();
            if list.bounds.y >= bitcast<f32>(atomicLoad(&bound_to_beat)) {
                best = score_exactly(node, segment.feature, list, total, units, best);
            }
        }
        elected = is_elected(local, best);
    }
    if elected {
#if PARTS
        candidates[node * params.parts + part] = best;
#else
        write_split(node, total, best, units);
#endif
    }
    report_fault();
}
