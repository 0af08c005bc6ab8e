// What a step of the grower leaves for the kernels that follow it.

#import scale, tiles

const MAX_BUILDS = 4096u;

// A `Work` is as long as this many ranges. In the list for histograms, the first is that of the node to sum, and the
// last that of its sibling, if that gets its histogram by subtraction.
const WORK_RANGES = 6u;

struct Orders {
    // The search's `slots` and `scale`.
    slots: array<u32, MAX_BUILDS>,
    @size(256) scale: Scale,
    // For each histogram that is summed: its slot, and the slot of the parent to subtract it from. Each may be NONE.
    builds: array<vec2<u32>, MAX_BUILDS>,
    // For each page, the partition's plan.
    work: array<Work>,
}
