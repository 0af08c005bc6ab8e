// Stage 1: finds out whether the ranges ascend, in which case none overlap. The flag starts at zero.

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let node = thread_index(at);
    if node < params.nodes {
        let range = given_range(node);
        if !is_valid(range) || (node > 0u && range.begin < given_range(node - 1u).end) {
            work[params.nodes].flags = 1u;
        }
    }
}
