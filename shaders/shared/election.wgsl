// Choosing the best of a workgroup's candidates.

#import sums

struct Candidate {
    left: Sums,
    // The bits of a positive `f32`, which order like integers, or 0 for no split.
    gain: u32,
    // In a tie, the lowest wins. Each global bin has two places.
    place: u32,
    feature: u32,
    // As in `Split`.
    split_cond: i32,
    flags: u32,
    categories: u32,
    // The feature's monotone constraint.
    direction: i32,
}

var<workgroup> best_gain: atomic<u32>;
var<workgroup> best_place: atomic<u32>;

fn better(a: Candidate, b: Candidate) -> bool {
    return (a.gain > b.gain) | ((a.gain == b.gain) & (a.place < b.place));
}

// True in exactly one thread. All threads must call it together.
fn is_elected(local: u32, own: Candidate) -> bool {
    if local == 0u {
        atomicStore(&best_gain, 0u);
        atomicStore(&best_place, 0xffffffffu);
    }
    workgroupBarrier();
    if own.gain != 0u {
        atomicMax(&best_gain, own.gain);
    }
    workgroupBarrier();
    let gain = atomicLoad(&best_gain);
    let leads = (gain != 0u) & (own.gain == gain);
    if leads {
        atomicMin(&best_place, own.place);
    }
    workgroupBarrier();
    return select(local == 0u, leads & (own.place == atomicLoad(&best_place)), gain != 0u);
}
