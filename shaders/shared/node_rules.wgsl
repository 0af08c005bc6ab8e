// What the caller has said of each node: its features, and the bounds of its weights.

#import score
#needs params

#if !CHOOSES
#needs masks

fn may_use(node: u32, feature: u32) -> bool {
    if params.has_masks == 0u {
        return true;
    }
    return ((masks[params.masks_at + node * params.mask_step + feature / 32u] >> (feature % 32u)) & 1u) != 0u;
}
#endif

#if FULL
#needs node_bounds

fn bounds_of(node: u32) -> Bounds {
    if params.has_bounds == 0u {
        return UNBOUNDED;
    }
    return node_bounds[params.bounds_at + node];
}
#else
fn bounds_of(node: u32) -> Bounds {
    return UNBOUNDED;
}
#endif
