// In the atomic partition, many rows claim their places with two atomics: left rows from the front of the
// node, and right rows from the back. The cursors are the children's own inner bounds.

#needs children

struct Cursors {
    begin: atomic<u32>,
    end: atomic<u32>,
}

// `own` is where the two children are. Returns where the left rows start, and where the right rows do.
fn claim(own: vec2<u32>, counts: vec2<u32>) -> vec2<u32> {
    if counts.x + counts.y == 0u {
        return vec2(0u);
    }
    return vec2(atomicAdd(&children[own.x].end, counts.x), atomicSub(&children[own.y].begin, counts.y) - counts.y);
}
