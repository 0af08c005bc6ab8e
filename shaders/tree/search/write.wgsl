// Stage 4: each node's record, and its children's weights.

// `Split` as words, so that no driver can flush a subnormal on its way out.
@group(0) @binding(7) var<storage, read_write> splits: array<vec4<u32>>;
@group(0) @binding(8) var<storage, read_write> weights: array<u32>;

fn weight(side: Side) -> u32 {
    return f32_add(0u, side.ratio ^ F32_SIGN);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let node = thread_index(id, grid, local);
    if node >= params.nodes {
        return;
    }
    load_scale();
    var total = bin_sums(node, params.bins);
    // Such a node has no split, and is written as an empty one.
    if note_fault(side_of(total).overflows, FAULT_SUMS, vec4(params.first_node + node)) {
        total = Sums();
    }
    report_fault();
    let gain = atomicLoad(&best[node].gain);
    var rule = vec4(SPLIT_NONE, 0u, 0u, 0u);
    var left_sums = total;
    if gain != 0u {
        let index = ~atomicLoad(&best[node].segment_complement);
        let slot = slots[node * params.segments + index];
        let context = context_of(node, index);
        let present = sums_add(context.before, sum_bins(node, segments[index].first_bin, slot.bin + 1u));
        left_sums = sums_add(present, select(Sums(), context.missing, slot.default_left != 0u));
        rule = vec4(segments[index].feature, slot.bin, slot.default_left * SPLIT_DEFAULT_LEFT, 0u);
    }
    let left = side_of(left_sums);
    let right = side_of(sums_subtract(total, left_sums));
    splits[2u * (params.splits_at + node)] = rule;
    splits[2u * (params.splits_at + node) + 1u] = vec4(gain, weight(side_of(total)), left.hessian, right.hessian);
    weights[params.weights_at + 2u * node] = weight(left);
    weights[params.weights_at + 2u * node + 1u] = weight(right);
}
