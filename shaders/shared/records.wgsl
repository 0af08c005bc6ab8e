// The records that ringfold's tree kernels read and write.

// A node owns positions `begin..end` of the row set.
struct NodeRange {
    begin: u32,
    end: u32,
}

struct Split {
    // SPLIT_NONE keeps the node whole.
    feature: u32,
    // A present value goes left when its global bin is at most this.
    split_cond: i32,
    flags: u32,
    // For a categorical split, the first word of the set of bins that go right.
    categories: u32,
    // The split search writes the rest. Partitioning ignores it.
    gain: f32,
    weight: f32,
    left_hessian: f32,
    right_hessian: f32,
}

const SPLIT_NONE = 0xffffffffu;
const SPLIT_DEFAULT_LEFT = 1u;
const SPLIT_CATEGORICAL = 2u;
