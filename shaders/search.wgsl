// The split search. A thread takes one segment of a feature's bins. It bounds every split in native floats, and
// scores exactly those that may be the best.
//
// A workgroup takes all of a node's segments, at once or in ROUNDS, and writes its split. With PARTS, it takes one
// part of them, and writes a candidate for `search_parts` to choose among.

#import election, estimate, faults, fixed_point, gain, grid, histogram_entries, node_rules, records, scale, score
#import search_params, sums, tally, u64
#needs WORKGROUP_SIZE

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
// The inputs are writable only so that a caller may keep them in one buffer with the results.
@group(0) @binding(2) var<storage, read_write> histograms: array<StoredSums>;
@group(0) @binding(3) var<storage, read_write> masks: array<u32>;
// Unless PRESUMMED, empty segments keep each feature's segments within one round or part.
@group(0) @binding(4) var<storage, read> segments: array<Segment>;
#if PRESUMMED
@group(0) @binding(5) var<storage, read> segment_tallies: array<Tally>;
#endif
#if COUNTS
@group(0) @binding(6) var<storage, read_write> counts: array<U64>;
#endif
#if FULL
@group(0) @binding(7) var<storage, read_write> node_bounds: array<Bounds>;
#endif
#if PARTS
@group(0) @binding(8) var<storage, read_write> candidates: array<Candidate>;
#else
#import write_split
@group(0) @binding(8) var<storage, read_write> splits: array<vec4<u32>>;
@group(0) @binding(9) var<storage, read_write> weights: array<u32>;
@group(0) @binding(10) var<storage, read_write> child_sums: array<Sums>;
#endif
@group(0) @binding(15) var<uniform> scale: Scale;

var<workgroup> worth_searching: atomic<u32>;
// The bits of the greatest lower bound so far.
var<workgroup> bound_to_beat: atomic<u32>;

// A segment that is empty if the node may not use its feature.
fn own_segment(node: u32, index: u32) -> Segment {
    var segment = Segment(0u, 0u, 0u, index, index + 1u, 0);
    if index < params.segments {
        segment = segments[index];
    }
    segment.end_bin = select(segment.first_bin, segment.end_bin, may_use(node, segment.feature));
    return segment;
}

// The feature's bins before the segment, and the rows that lack the feature.
struct Context {
    before: Tally,
    missing: Tally,
}

#if PRESUMMED
fn context_of(node: u32, index: u32, segment: Segment, total: Tally) -> Context {
    var context = Context(Tally(), total);
    for (var sibling = segment.first_sibling; sibling < min(segment.end_sibling, params.segments); sibling++) {
        let tally = segment_tallies[node * params.segments + sibling];
        context.before = tally_add(context.before, tally_if(sibling < index, tally));
        context.missing = tally_subtract(context.missing, tally);
    }
    return context;
}
#else
var<workgroup> running_sums: array<array<atomic<u32>, WORKGROUP_SIZE>, 4>;
#if COUNTS
var<workgroup> running_rows: array<array<atomic<u32>, WORKGROUP_SIZE>, 2>;
#endif

fn store_running(local: u32, tally: Tally) {
    atomicStore(&running_sums[0][local], tally.sums.x);
    atomicStore(&running_sums[1][local], tally.sums.y);
    atomicStore(&running_sums[2][local], tally.sums.z);
    atomicStore(&running_sums[3][local], tally.sums.w);
#if COUNTS
    atomicStore(&running_rows[0][local], tally.rows.x);
    atomicStore(&running_rows[1][local], tally.rows.y);
#endif
}

fn load_running(local: u32) -> Tally {
    return Tally(
        Sums(
            atomicLoad(&running_sums[0][local]), atomicLoad(&running_sums[1][local]),
            atomicLoad(&running_sums[2][local]), atomicLoad(&running_sums[3][local]),
        ),
#if COUNTS
        U64(atomicLoad(&running_rows[0][local]), atomicLoad(&running_rows[1][local])),
#endif
    );
}

// A doubling scan within each feature. All threads must call it together.
fn context_of(node: u32, index: u32, segment: Segment, total: Tally) -> Context {
    let local = index % WORKGROUP_SIZE;
    let own = tally_bins(segment.first_bin, segment.end_bin);
    var running = own;
    store_running(local, running);
    for (var distance = 1u; distance < params.most_siblings; distance *= 2u) {
        workgroupBarrier();
        if index - segment.first_sibling >= distance {
            running = tally_add(running, load_running(local - distance));
        }
        workgroupBarrier();
        store_running(local, running);
    }
    workgroupBarrier();
    let present = load_running((segment.end_sibling - 1u) % WORKGROUP_SIZE);
    return Context(tally_subtract(running, own), tally_subtract(total, present));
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

// With all of a feature's bins on the left, missing rows cannot join them. So under a monotone constraint,
// that way stands for the missing rows alone on the left. This is its bin, if the segment has it.
fn lone_missing_bin(index: u32, segment: Segment) -> u32 {
#if FULL
    return select(0xffffffffu, segment.end_bin - 1u, (segment.direction != 0) & (index + 1u == segment.end_sibling));
#else
    return 0xffffffffu;
#endif
}

// A split after an empty bin is the same as the one before.
fn is_new_split(bin: u32, tally: Tally, opening_bin: u32, lone_bin: u32) -> bool {
    return !is_empty(tally) | (bin == opening_bin) | (bin == lone_bin);
}

fn estimate_split(estimator: Estimator, parent: Parent, left: Tally, direction: i32) -> vec2<f32> {
    var bounds = split_bounds(estimator, left.sums, parent.total.sums);
#if FULL
    bounds.x = select(0.0, bounds.x, is_surely_free(estimator, left.sums, parent.total.sums, direction));
#endif
    return select(HOPELESS, bounds, both_have_rows(left, parent.total));
}

fn shortlist(segment: Segment, lone_bin: u32, context: Context, parent: Parent, estimator: Estimator) -> Shortlist {
    var list = Shortlist(context, 0u, 0u, vec2(least_useful(estimator, parent.total.sums), HOPELESS.y));
    let has_missing = !is_empty(context.missing);
    var present = context.before;
    for (var bin = segment.first_bin; bin < segment.end_bin; bin++) {
        let tally = bin_tally(bin);
        if is_new_split(bin, tally, segment.first_bin, lone_bin) {
            let before = present;
            present = tally_add(present, tally);
            var bounds = estimate_split(estimator, parent, present, segment.direction);
            if has_missing {
                let left = tally_add(tally_if(bin != lone_bin, present), context.missing);
                bounds = max(bounds, estimate_split(estimator, parent, left, segment.direction));
            }
            let to_beat = max(list.bounds.x, bounds.x);
            let listed = bounds.y >= to_beat;
            let beats_all_earlier = listed & (list.bounds.y < to_beat);
            if beats_all_earlier {
                list.context.before = before;
                list.first_bin = bin;
            }
            list.end_bin = select(list.end_bin, bin + 1u, listed);
            list.bounds = max(list.bounds, bounds);
        }
    }
    return list;
}

// Ties go as in XGBoost, which tries a feature's bins upwards with missing rows on the right, and then downwards with them
// on the left. `bin` is one before the first for the missing rows alone.
fn place_of(feature_bins: vec2<u32>, bin: u32, default_left: bool) -> u32 {
    return feature_bins.x + select(bin, 2u * feature_bins.y - 2u - bin, default_left);
}

fn score_exactly(segment: Segment, lone_bin: u32, list: Shortlist, parent: Parent, earlier: Candidate) -> Candidate {
    let feature_bins = vec2(segments[segment.first_sibling].first_bin, segments[segment.end_sibling - 1u].end_bin);
    let step = 1u + u32(is_empty(list.context.missing));
    var best = earlier;
    var present = list.context.before;
    var tally = Tally();
    // If the best has missing rows on the left, the bin after its own.
    var next = segment.end_bin;
    for (var way = 2u * list.first_bin; way < 2u * list.end_bin; way += step) {
        let bin = way / 2u;
        let default_left = way % 2u != 0u;
        if !default_left {
            tally = bin_tally(bin);
            present = tally_add(present, tally);
        }
        if is_new_split(bin, tally, list.first_bin, lone_bin) {
            let lone = default_left & (bin == lone_bin);
            let left = tally_add(tally_if(!lone, present), tally_if(default_left, list.context.missing));
            let place = place_of(feature_bins, select(bin, feature_bins.x - 1u, lone), default_left);
            let flags = select(0u, SPLIT_DEFAULT_LEFT, default_left);
            let gain = gain_of(parent, left, segment.direction);
            let own = Candidate(left.sums, gain, place, segment.feature, select(i32(bin), -1, lone), flags, 0u, segment.direction);
            if better(own, best) {
                best = own;
                next = select(segment.end_bin, bin + 1u, default_left & !lone);
            }
        }
    }
    for (; next < segment.end_bin && is_empty(bin_tally(next)); next++) {
        best.split_cond++;
        best.place--;
    }
    return best;
}

// All threads must call it together.
fn search_segment(node: u32, index: u32, parent: Parent, estimator: Estimator, earlier: Candidate) -> Candidate {
    let segment = own_segment(node, index);
    let lone_bin = lone_missing_bin(index, segment);
    let list = shortlist(segment, lone_bin, context_of(node, index, segment, parent.total), parent, estimator);
    atomicMax(&bound_to_beat, bitcast<u32>(list.bounds.x));
    workgroupBarrier();
    var best = earlier;
    if list.bounds.y >= bitcast<f32>(atomicLoad(&bound_to_beat)) {
        best = score_exactly(segment, lone_bin, list, parent, best);
    }
    return best;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let node = workgroup_index(id, grid) / params.parts;
    let part = workgroup_index(id, grid) % params.parts;
    if !open_histogram(node) {
        return;
    }
    let total = bin_tally(params.bins);
    let units = unit_powers(scale);
    let estimator = new_estimator(params.rule, units, bounds_of(node));
    if local == 0u {
        atomicStore(&worth_searching, u32(may_divide(estimator, total.sums)));
        atomicStore(&bound_to_beat, 0u);
    }

    var best = Candidate();
    var elected = local == 0u;
    if workgroupUniformLoad(&worth_searching) != 0u {
        let parent = new_parent(node, total, units, bounds_of(node));
#if ROUNDS
        // This loop takes FXC three times as long to compile, so variants that can do without it do.
        for (var round = 0u; round < params.rounds; round++) {
            best = search_segment(node, round * WORKGROUP_SIZE + local, parent, estimator, best);
        }
#else
        best = search_segment(node, part * WORKGROUP_SIZE + local, parent, estimator, best);
#endif
        elected = is_elected(local, best);
    }
    if elected {
#if PARTS
        candidates[candidate_index(params, node, part)] = best;
#else
        write_split(node, total.sums, best, units);
#endif
    }
    report_fault();
}
