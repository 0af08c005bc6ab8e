// A window: the sums of up to WINDOW_BINS neighbouring bins, in workgroup memory.

#import sums, u64
#needs WINDOW_BINS

// Slots are shuffled within blocks of this many, so that the same bin of different features is in different
// banks. For the same reason each word of a slot is in a plane of its own.
const SLOT_BLOCK = 32u;

// It is its own inverse.
fn slot_of(entry: u32) -> u32 {
    return entry ^ ((entry >> 8u) % SLOT_BLOCK);
}

#if WINDOW_ATOMICS_64
#import u64_native

var<workgroup> window: array<atomic<u64>, 2u * WINDOW_BINS>;

fn add_to_slot(slot: u32, sums: Sums) {
    atomicAdd(&window[slot], u64_join(sums.xy));
    atomicAdd(&window[WINDOW_BINS + slot], u64_join(sums.zw));
}

fn read_slot(slot: u32) -> Sums {
    return Sums(u64_split(atomicLoad(&window[slot])), u64_split(atomicLoad(&window[WINDOW_BINS + slot])));
}

fn clear_slot(slot: u32) {
    atomicStore(&window[slot], 0lu);
    atomicStore(&window[WINDOW_BINS + slot], 0lu);
}
#else
var<workgroup> window: array<atomic<u32>, 4u * WINDOW_BINS>;

// Two 32-bit atomics make an exact 64-bit sum: whoever wraps the low word adds the carry.
fn add_to_slot(slot: u32, sums: Sums) {
    let lows = vec2(atomicAdd(&window[slot], sums.x), atomicAdd(&window[2u * WINDOW_BINS + slot], sums.z));
    atomicAdd(&window[WINDOW_BINS + slot], sums.y + u32(lows.x > ~sums.x));
    atomicAdd(&window[3u * WINDOW_BINS + slot], sums.w + u32(lows.y > ~sums.z));
}

fn read_slot(slot: u32) -> Sums {
    return Sums(
        atomicLoad(&window[slot]),
        atomicLoad(&window[WINDOW_BINS + slot]),
        atomicLoad(&window[2u * WINDOW_BINS + slot]),
        atomicLoad(&window[3u * WINDOW_BINS + slot]),
    );
}

fn clear_slot(slot: u32) {
    atomicStore(&window[slot], 0u);
    atomicStore(&window[WINDOW_BINS + slot], 0u);
    atomicStore(&window[2u * WINDOW_BINS + slot], 0u);
    atomicStore(&window[3u * WINDOW_BINS + slot], 0u);
}
#endif
