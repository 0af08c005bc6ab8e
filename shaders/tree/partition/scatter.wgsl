// Writing a tile's rows as one run on each side. Both kernels use this.

@group(0) @binding(6) var<storage, read_write> rows: array<u32>;

// Left and right counts travel through `team_count` as the halves of one word.
fn pack_counts(sides: vec2<u32>) -> u32 {
    return countOneBits(sides.x) | (countOneBits(sides.y) << 16u);
}

fn unpack_counts(counts: u32) -> vec2<u32> {
    return vec2(counts & 0xffffu, counts >> 16u);
}

struct Runs {
    starts: vec2<u32>,
    counts: vec2<u32>,
}

// Slots number a tile's left rows and then its right rows.
fn place_of(runs: Runs, slot: u32) -> u32 {
    return select(runs.starts.y - runs.counts.x, runs.starts.x, slot < runs.counts.x) + slot;
}

// `before` counts the rows of earlier members on each side.
fn scatter(member: u32, first: u32, step: u32, sides: vec2<u32>, before: vec2<u32>, runs: Runs) {
    var slots = before + vec2(0u, runs.counts.x);
    for (var todo = sides.x | sides.y; todo != 0u; todo &= todo - 1u) {
        let k = firstTrailingBit(todo);
        let left = (sides.x >> k) & 1u;
        put_row(runs, select(slots.y, slots.x, left != 0u), source[first + k * step]);
        slots += vec2(left, 1u - left);
    }
    flush_rows(member, runs);
}
