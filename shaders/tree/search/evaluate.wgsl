// Stage 2: each segment's best split, and each node's best gain.

@group(0) @binding(7) var<storage, read> masks: array<u32>;

fn is_allowed(node: u32, feature: u32) -> bool {
    return params.mask_words == 0u
        || ((masks[params.mask_at + node * params.mask_words + feature / 32u] >> (feature % 32u)) & 1u) != 0u;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let slot = thread_index(id, grid, local);
    if slot >= params.nodes * params.segments {
        return;
    }
    load_scale();
    let node = slot / params.segments;
    let segment = segments[slot % params.segments];
    let total = bin_sums(node, params.bins);
    let parent = side_of(total);
    let parent_score = score(parent);
    let context = context_of(node, slot % params.segments);
    let directions = 1u + u32(any(context.missing != Sums()));
    let candidates = select(0u, (segment.end_bin - segment.first_bin) * directions, is_allowed(node, segment.feature) & !parent.overflows);
    let least_hessian = i32(max(params.min_child_weight, 1u));

    // Only a strictly better gain replaces the best, so ties go to the lowest bin, then to the right.
    var chosen = vec3(params.min_gain, 0u, 0u);
    var present = context.before;
    for (var candidate = 0u; candidate < candidates; candidate++) {
        let bin = segment.first_bin + candidate / directions;
        let default_left = candidate % directions;
        present = sums_add(present, select(bin_sums(node, bin), Sums(), default_left != 0u));
        let left_sums = sums_add(present, select(Sums(), context.missing, default_left != 0u));
        let left = side_of(left_sums);
        let right = side_of(sums_subtract(total, left_sums));
        let gain = f32_add(f32_add(score(left), score(right)), parent_score ^ F32_SIGN);
        let heavy_enough = min(bitcast<i32>(left.hessian), bitcast<i32>(right.hessian)) >= least_hessian;
        let details = vec4(params.first_node + node);
        let overflows = note_fault(heavy_enough & (left.overflows | right.overflows), FAULT_SUMS, details)
            || note_fault(heavy_enough & ((gain & ~F32_SIGN) >= F32_INFINITY), FAULT_GAIN, details);
        chosen = select(chosen, vec3(gain, bin, default_left), heavy_enough & !overflows & (i32(gain) > i32(chosen.x)));
    }
    let gain = select(0u, chosen.x, chosen.x > params.min_gain);
    slots[slot].gain = gain;
    slots[slot].bin = chosen.y;
    slots[slot].default_left = chosen.z;
    atomicMax(&best[node].gain, gain);
    report_fault();
}
