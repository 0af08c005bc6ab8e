#import records

// Which child's histogram is built: 0 for the left, 1 for the right. It goes by hessian sums, which
// all ranks share, and not by row counts, which they do not.
fn lighter_child(split: Split) -> u32 {
    return u32((split.feature == SPLIT_NONE) | (bitcast<i32>(split.right_hessian) <= bitcast<i32>(split.left_hessian)));
}
