// A radix selection by one workgroup: which items would come first and last in a sort.

#import u64
#needs order, WORKGROUP_SIZE

const DIGIT_BITS = 6u;
const DIGITS = 1u << DIGIT_BITS;

// An item's key, and then the 16 bits of its index.
const PLACE_BITS = 48u;

// Each of these has the first end's, and then the last end's.
var<workgroup> digit_counts: array<atomic<u32>, 2u * DIGITS>;
var<workgroup> end_digits: array<atomic<u32>, 2>;
var<workgroup> end_lens: array<atomic<u32>, 2>;

// What orders an item from the first end, and from the last. No two items have the same.
fn places_of(first: u32, index: u32) -> vec4<u32> {
    let key = atomicLoad(&order[first + index][0]);
    let place = U64((key << 16u) | index, key >> 16u);
    return vec4(place, place ^ U64(0xffffffffu, 0xffffu));
}

fn count_digit(end: u32, place: U64, shift: u32, prefix: U64) {
    let leading = u64_shift_right(place, shift);
    if all(u64_shift_right(leading, DIGIT_BITS) == prefix) {
        atomicAdd(&digit_counts[end * DIGITS + leading.x % DIGITS], 1u);
    }
}

// Finds the digit of the counted item that has `rank` others before it, and returns its rank among those with that digit.
fn choose_digit(end: u32, rank: u32) -> u32 {
    var seen = 0u;
    var before = 0u;
    var chosen = 0u;
    for (var digit = 0u; digit < DIGITS; digit++) {
        seen += atomicExchange(&digit_counts[end * DIGITS + digit], 0u);
        before = select(before, seen, seen <= rank);
        chosen += u32(seen <= rank);
    }
    atomicStore(&end_digits[end], chosen);
    return rank - before;
}

fn with_digit(end: u32, prefix: U64) -> U64 {
    return u64_shift_left(prefix, DIGIT_BITS) | U64(atomicLoad(&end_digits[end]), 0u);
}

// Of the `count` items from `first`, the `len` at each end get the indices of those that belong there, in any order,
// as their second words. The first words are the keys, and stay where they are. The ends may not overlap.
fn gather_ends(first: u32, count: u32, len: u32, local: u32) {
    for (var digit = local; digit < 2u * DIGITS; digit += WORKGROUP_SIZE) {
        atomicStore(&digit_counts[digit], 0u);
    }
    atomicStore(&end_lens[local % 2u], 0u);
    workgroupBarrier();

    // The place of each end's innermost item, a digit at a time.
    var limits = vec4(0u);
    var rank = len - 1u;
    for (var bits = PLACE_BITS; bits > 0u; bits -= DIGIT_BITS) {
        for (var index = local; index < count; index += WORKGROUP_SIZE) {
            let places = places_of(first, index);
            count_digit(0u, places.xy, bits - DIGIT_BITS, limits.xy);
            count_digit(1u, places.zw, bits - DIGIT_BITS, limits.zw);
        }
        workgroupBarrier();
        if local < 2u {
            rank = choose_digit(local, rank);
        }
        workgroupBarrier();
        limits = vec4(with_digit(0u, limits.xy), with_digit(1u, limits.zw));
    }

    for (var index = local; index < count; index += WORKGROUP_SIZE) {
        let places = places_of(first, index);
        let is_last = !u64_less(limits.zw, places.zw);
        if is_last | !u64_less(limits.xy, places.xy) {
            let at = select(0u, count - len, is_last) + atomicAdd(&end_lens[u32(is_last)], 1u);
            atomicStore(&order[first + at][1], index);
        }
    }
    storageBarrier();
}
