// Starts a draft, with a root that is to be summed and searched.

#import draft, grid, keys, orders, scale, score, tiles, u64

struct Params {
    places: Places,
    // The tree grows only if the one before it has finished.
    follows: u32,
    // Without `has_number`, the tree has the next number and the next serial.
    has_number: u32,
    serial: u32,
    number_low: u32,
    number_high: u32,
    seed_low: u32,
    seed_high: u32,
    learning_rate: u32,
    // For the `Scale`. Raising the bounds' exponents makes the units coarser.
    rows_low: u32,
    rows_high: u32,
    extra_exponent: u32,
    // The root starts empty, and `sample_rows` fills it.
    is_sampled: u32,
    tile_rows: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> draft: Draft;
@group(0) @binding(2) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> orders: Orders;
// For each page, the histograms' plan.
@group(0) @binding(4) var<storage, read_write> work: array<Work>;

@compute @workgroup_size(1)
fn main() {
    let last = U64(atomicLoad(&draft.number[0]), atomicLoad(&draft.number[1]));
    let number = select(u64_add(last, U64(1u, 0u)), U64(params.number_low, params.number_high), params.has_number != 0u);
    let key = subkey(subkey(U64(), U64(params.seed_low, params.seed_high)), number);
    let root_key = subkey(key, DRAW_ROOT);
    var bounds = vec2(0u);
    for (var i = 0u; i < 2u; i++) {
        let bound = (max(atomicLoad(&draft.measured[i]) >> 23u, 1u) + params.extra_exponent) << 23u;
        bounds = vec2(bounds.y, bound);
        atomicStore(&draft.measured[i], 0u);
        atomicStore(&draft.scale[i], bound);
        atomicStore(&draft.faint[i], 0u);
        atomicStore(&draft.number[i], number[i]);
        atomicStore(&draft.key[i], key[i]);
        atomicStore(&draft.nodes[0].key[i], root_key[i]);
        atomicStore(&lists[params.places.bounds_at + i], select(UNBOUNDED.x, UNBOUNDED.y, i == 1u));
    }
    atomicStore(&draft.scale[2], params.rows_low);
    atomicStore(&draft.scale[3], params.rows_high);
    orders.scale = Scale(bounds, params.rows_low, params.rows_high);

    let may_start = (params.follows == 0u) | (atomicLoad(&draft.status) == FINISHED);
    atomicStore(&draft.status, select(HALTED, GROWING, may_start));
    atomicStore(&draft.learning_rate, params.learning_rate);
    atomicStore(&draft.serial, select(atomicLoad(&draft.serial) + 1u, params.serial, params.has_number != 0u));
    atomicStore(&draft.is_doubtful, 0u);
    atomicStore(&draft.len, 1u);
    atomicStore(&draft.accepted, 0u);
    atomicStore(&draft.open, 0u);
    atomicStore(&draft.taken, 0u);
    atomicStore(&draft.heap_len, 0u);
    atomicStore(&draft.builds, 1u);
    atomicStore(&draft.steps, 0u);
    atomicStore(&draft.nodes[0].slot, 0u);
    orders.slots[0] = 0u;
    orders.builds[0] = vec2(0u, NONE);
    for (var page = 0u; page < params.places.pages; page++) {
        let at = page * params.places.page_work;
        work[at].begin = 0u;
        work[at].end = select(page_rows(page), 0u, params.is_sampled != 0u);
        work[at].first_tile = 0u;
        work[at + 1u].first_tile = divide_up(page_rows(page), params.tile_rows);
    }
}
