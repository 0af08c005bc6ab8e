// The keys from which a tree's random draws come. Each draw has its own, so none depends on the order of the work.

#import u64

const DRAW_ROWS = U64(0u, 0u);
const DRAW_TREE_FEATURES = U64(1u, 0u);
const DRAW_LEVEL_FEATURES = U64(2u, 0u);
const DRAW_ROOT = U64(3u, 0u);
const DRAW_ROUNDING = U64(4u, 0u);

fn u64_multiply(a: U64, b: U64) -> U64 {
    return multiply_wide(a.x, b.x) + U64(0u, a.x * b.y + a.y * b.x);
}

// A well-mixed key for one of the things that `key` stands for. It is SplitMix64's output function.
fn subkey(key: U64, index: U64) -> U64 {
    var bits = u64_add(key, u64_multiply(u64_add(index, U64(1u, 0u)), U64(0x7f4a7c15u, 0x9e3779b9u)));
    bits = u64_multiply(bits ^ u64_shift_right(bits, 30u), U64(0x1ce4e5b9u, 0xbf58476du));
    bits = u64_multiply(bits ^ u64_shift_right(bits, 27u), U64(0x133111ebu, 0x94d049bbu));
    return bits ^ u64_shift_right(bits, 31u);
}

// MurmurHash3's last step.
fn scramble(word: u32) -> u32 {
    var bits = (word ^ (word >> 16u)) * 0x85ebca6bu;
    bits = (bits ^ (bits >> 13u)) * 0xc2b2ae35u;
    return bits ^ (bits >> 16u);
}

// `index` is the row's in the job.
fn row_draw(key: U64, index: U64) -> u32 {
    return scramble((scramble(index.x ^ key.x) + index.y) ^ key.y);
}
