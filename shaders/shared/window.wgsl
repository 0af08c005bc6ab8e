// A window: the sums of up to WINDOW_BINS neighbouring bins, in workgroup memory.

#import sums, terms, u64
#needs WINDOW_BINS

// Slots are shuffled within blocks of this many, so that the same bin of different features is in different
// banks. For the same reason each word of a slot is in a plane of its own.
const SLOT_BLOCK = 32u;

// It is its own inverse.
fn slot_of(entry: u32) -> u32 {
    return entry ^ ((entry >> 8u) % SLOT_BLOCK);
}

#if NARROW
var<workgroup> window: array<array<atomic<u32>, WINDOW_BINS>, 2>;

fn add_to_slot(slot: u32, sums: Term) {
    atomicAdd(&window[0][slot], sums.x);
    atomicAdd(&window[1][slot], sums.y);
}

fn read_slot(slot: u32) -> Sums {
    return widen(Term(atomicLoad(&window[0][slot]), atomicLoad(&window[1][slot])));
}

fn clear_slot(slot: u32) {
    atomicStore(&window[0][slot], 0u);
    atomicStore(&window[1][slot], 0u);
}
#elif WINDOW_ATOMICS_64
#import u64_native

var<workgroup> window: array<array<atomic<u64>, WINDOW_BINS>, 2>;

fn add_to_slot(slot: u32, sums: Sums) {
    atomicAdd(&window[0][slot], u64_join(sums.xy));
    atomicAdd(&window[1][slot], u64_join(sums.zw));
}

fn read_slot(slot: u32) -> Sums {
    return Sums(u64_split(atomicLoad(&window[0][slot])), u64_split(atomicLoad(&window[1][slot])));
}

fn clear_slot(slot: u32) {
    atomicStore(&window[0][slot], 0lu);
    atomicStore(&window[1][slot], 0lu);
}
#else
var<workgroup> window: array<array<atomic<u32>, WINDOW_BINS>, 4>;

// Two 32-bit atomics make an exact 64-bit sum: whoever wraps the low word adds the carry.
fn add_to_slot(slot: u32, sums: Sums) {
    let lows = vec2(atomicAdd(&window[0][slot], sums.x), atomicAdd(&window[2][slot], sums.z));
    atomicAdd(&window[1][slot], sums.y + u32(lows.x > ~sums.x));
    atomicAdd(&window[3][slot], sums.w + u32(lows.y > ~sums.z));
}

fn read_slot(slot: u32) -> Sums {
    return Sums(
        atomicLoad(&window[0][slot]),
        atomicLoad(&window[1][slot]),
        atomicLoad(&window[2][slot]),
        atomicLoad(&window[3][slot]),
    );
}

fn clear_slot(slot: u32) {
    atomicStore(&window[0][slot], 0u);
    atomicStore(&window[1][slot], 0u);
    atomicStore(&window[2][slot], 0u);
    atomicStore(&window[3][slot], 0u);
}
#endif

#if COUNTS
var<workgroup> window_rows: array<atomic<u32>, WINDOW_BINS>;

fn add_row(slot: u32, sums: Term) {
    add_to_slot(slot, sums);
    atomicAdd(&window_rows[slot], 1u);
}

fn slot_rows(slot: u32) -> u32 { return atomicLoad(&window_rows[slot]); }
fn clear_rows(slot: u32) { atomicStore(&window_rows[slot], 0u); }
#else
fn add_row(slot: u32, sums: Term) { add_to_slot(slot, sums); }
fn slot_rows(slot: u32) -> u32 { return 0u; }
fn clear_rows(slot: u32) {}
#endif
