// Turns a page's gradient pairs into codes, once for a tree, and lists its rows in order.

#import draft, f32, fixed_point, grid, keys, scale, u64
#needs WORKGROUP_SIZE, ROWS

const SMALL_UNITS = 64u;

struct Params {
    places: Places,
    // Some of the page's rows, which are neighbours in the job too.
    start: u32,
    end: u32,
    // The page's first row on this rank, and the index in the job that it would have in their run.
    first_row: u32,
    first_index_low: u32,
    first_index_high: u32,
    gradients_at: u32,
    is_narrow: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> draft: Draft;
@group(0) @binding(2) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read> gradients: array<vec2<u32>>;
@group(0) @binding(4) var<storage, read_write> codes: array<vec2<u32>>;
@group(0) @binding(5) var<storage, read_write> rows: array<u32>;

// It is under 2^14 units, and not a whole number of them.
fn is_faint(value: u32, unit: i32) -> bool {
    let magnitude = value & ~F32_SIGN;
    let dropped = u32(clamp(unit + 150 - f32_exponent(magnitude), 0, 31));
    return (dropped >= 10u) & ((f32_significand(magnitude) & ((1u << dropped) - 1u)) != 0u);
}

// 1 for a value under one unit, and -1 for any other but 0.
fn vote(value: u32, unit: i32) -> u32 {
    return select(select(1u, 0xffffffffu, f32_exponent(value & ~F32_SIGN) - 127 >= unit), 0u, (value & ~F32_SIGN) == 0u);
}

// A magnitude is under 2^16 units, and rounds up or down at random, so that sums of many have no bias. Rounding to the nearest
// would give whole-number labels with one margin the same error. A small one goes by its row's 15 bits. A large one has little
// to lose, and goes by a draw for its value, so that equal values stay equal and ties stay ties.
fn encode_narrow(value: u32, unit: i32, key: u32, own_draw: u32) -> u32 {
    let magnitude = value & ~F32_SIGN;
    let parts = (f32_significand(magnitude) << 7u) >> u32(clamp(unit + 142 - f32_exponent(magnitude), 0, 31));
    let draw = select(scramble(magnitude ^ key) >> 17u, own_draw, parts < (SMALL_UNITS << 15u));
    return code_of(min((parts + draw) >> 15u, 0xffffu), 0u, value >= F32_SIGN);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let words = scale_words();
    let units = unit_powers(Scale(words.xy, words.z, words.w));
    let key = subkey(tree_key(), DRAW_ROUNDING);
    let first = params.start + workgroup_index(id, grid) * WORKGROUP_SIZE * ROWS + local;
    var faint = vec2(0u);
    for (var row = first; row < min(first + WORKGROUP_SIZE * ROWS, params.end); row += WORKGROUP_SIZE) {
        let pair = gradients[params.gradients_at + row];
        var own = vec2(0u);
        if params.is_narrow != 0u {
            let draw = row_draw(key, u64_add(U64(params.first_index_low, params.first_index_high), U64(row, 0u)));
            own = vec2(encode_narrow(pair.x, units.x, key.x, draw & 0x7fffu), encode_narrow(pair.y, units.y, key.y, draw >> 17u));
            faint += vec2(vote(pair.x, units.x), vote(pair.y, units.y));
        } else {
            own = encode_pair(pair, units);
            faint += vec2(u32(is_faint(pair.x, units.x)), u32(is_faint(pair.y, units.y)));
        }
        codes[row] = own;
        rows[row] = params.first_row + row;
    }
    if any(faint != vec2(0u)) {
        atomicAdd(&draft.faint[0], faint.x);
        atomicAdd(&draft.faint[1], faint.y);
    }
}
