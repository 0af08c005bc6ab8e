// A bitonic sort by one workgroup. Every comparison puts the lesser first, so it needs no padding.

#needs order_pair, WORKGROUP_SIZE

// Sorts the `count` items from `first`. The kernel's `order_pair` puts two of them in order. It must use
// atomics: naga marks no buffer coherent, so a plain load may miss another thread's store even after a barrier.
fn sort(first: u32, count: u32, local: u32) {
    let pairs = 1u << firstLeadingBit((count - 1u) | 1u);
    for (var block = 1u; block <= pairs; block *= 2u) {
        for (var distance = block; distance > 0u; distance /= 2u) {
            for (var pair = local; pair < pairs; pair += WORKGROUP_SIZE) {
                let low = 2u * pair - (pair & (distance - 1u));
                let high = low ^ select(distance, 2u * distance - 1u, distance == block);
                if high < count {
                    order_pair(first + low, first + high);
                }
            }
            storageBarrier();
        }
    }
}
