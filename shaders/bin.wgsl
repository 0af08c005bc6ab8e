// Floats to bins. It writes the feature's own bin for each row and feature or, with ENTRIES, a global bin for
// each entry of CSR. A thread writes QUADS quads of four neighbouring bins, so that no two share a word.

#import faults, floats, grid
#needs WORKGROUP_SIZE, QUADS, BIN_BITS

const BIN_MASK = 0xffffffffu >> (32u - BIN_BITS);
const CATEGORICAL = 0x80000000u;
// As in `page`.
const ABSENT = 0x80000000u;

struct Params {
    floats: Floats,
    // Both count bins.
    bins_at: u32,
    len: u32,
    // The greatest power of two that is at most the widest feature's bins.
    first_step: u32,
    // A feature has a bin for every value of the type, so none is left to mean "missing".
    is_full: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> values: array<u32>;
#if FROM_CSR
@group(0) @binding(3) var<storage, read> columns: array<u32>;
@group(0) @binding(4) var<storage, read> row_ptrs: array<u32>;
#endif
// Each feature's first bin, and its number of bins with CATEGORICAL.
@group(0) @binding(5) var<storage, read> features: array<vec2<u32>>;
// The key of each bin's cut.
@group(0) @binding(6) var<storage, read> keys: array<u32>;
@group(0) @binding(7) var<storage, read_write> bins: array<u32>;

// The bins at these places of the output.
fn find_bins(places: vec4<u32>) -> vec4<u32> {
    let floats = params.floats;
#if ENTRIES
    let at = floats.columns_at + places;
    let given = vec4(columns[at.x], columns[at.y], columns[at.z], columns[at.w]);
    let feature = min(given, vec4(floats.features - 1u));
    let entry = floats.values_at + places;
    let value = vec4(values[entry.x], values[entry.y], values[entry.z], values[entry.w]);
#else
    let rows = places / floats.features;
    let feature = places - rows * floats.features;
    let value = vec4(
        value_of(floats, rows.x, feature.x), value_of(floats, rows.y, feature.y),
        value_of(floats, rows.z, feature.z), value_of(floats, rows.w, feature.w),
    );
#endif
    let key = vec4(value_key(value.x), value_key(value.y), value_key(value.z), value_key(value.w));
    let own = array(features[feature.x], features[feature.y], features[feature.z], features[feature.w]);
    let first_bin = vec4(own[0].x, own[1].x, own[2].x, own[3].x);
    let kind = vec4(own[0].y, own[1].y, own[2].y, own[3].y);
    let categorical = kind >= vec4(CATEGORICAL);
    let width = kind & vec4(~CATEGORICAL);

    // How many cuts are at most the value, and the last of those.
    var passed = vec4(0u);
    var last = vec4(NO_KEY);
    for (var step = params.first_step; step > 0u; step /= 2u) {
        let next = min(passed + step, width);
        let bin = max(first_bin + next, vec4(1u)) - 1u;
        let cut = vec4(keys[bin.x], keys[bin.y], keys[bin.z], keys[bin.w]);
        passed = select(passed, next, cut <= key);
        last = select(last, cut, cut <= key);
    }

    let bad = categorical & vec4(is_bad_category(value.x), is_bad_category(value.y), is_bad_category(value.z), is_bad_category(value.w));
    if any(bad) {
#if ENTRIES
        let row = row_of_entry(floats, culprit(places, bad));
#else
        let row = culprit(rows, bad);
#endif
        note_fault(true, FAULT_CATEGORY, vec4(floats.first_row + row, culprit(feature, bad), culprit(value, bad), 0u));
    }
    let present = (key != vec4(NO_KEY)) & (width != vec4(0u)) & (!categorical | (last == key));
    let own_bin = select(min(passed, width - 1u), passed - 1u, categorical);
#if ENTRIES
    return first_bin + select(vec4(ABSENT), own_bin, present & (given == feature));
#else
    if (params.is_full != 0u) & !all(present) {
        note_fault(true, FAULT_NO_MISSING, vec4(floats.first_row + culprit(rows, !present), culprit(feature, !present), BIN_BITS, 0u));
    }
    return select(vec4(BIN_MASK), own_bin, present);
#endif
}

// Only the first and the last word can have bits to keep.
fn write_word(index: u32, word: u32, mask: u32) {
    if mask == 0xffffffffu {
        bins[index] = word;
    } else if mask != 0u {
        bins[index] = (bins[index] & ~mask) | (word & mask);
    }
}

fn write_quad(quad: u32, found: vec4<u32>, wanted: vec4<bool>) {
    let shifts = vec4(0u, 1u, 2u, 3u) * BIN_BITS % 32u;
    let parts = found << shifts;
    let masks = select(vec4(0u), vec4(BIN_MASK) << shifts, wanted);
#if BIN_BITS == 8
    write_word(quad, parts.x | parts.y | parts.z | parts.w, masks.x | masks.y | masks.z | masks.w);
#elif BIN_BITS == 16
    write_word(2u * quad, parts.x | parts.y, masks.x | masks.y);
    write_word(2u * quad + 1u, parts.z | parts.w, masks.z | masks.w);
#else
    write_word(4u * quad, parts.x, masks.x);
    write_word(4u * quad + 1u, parts.y, masks.y);
    write_word(4u * quad + 2u, parts.z, masks.z);
    write_word(4u * quad + 3u, parts.w, masks.w);
#endif
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let first = params.bins_at / 4u + workgroup_index(id, grid) * WORKGROUP_SIZE * QUADS + local;
    let end = min(first + WORKGROUP_SIZE * QUADS, divide_up(params.bins_at + params.len, 4u));
    for (var quad = first; quad < end; quad += WORKGROUP_SIZE) {
        let places = 4u * quad + vec4(0u, 1u, 2u, 3u) - params.bins_at;
        write_quad(quad, find_bins(min(places, vec4(params.len - 1u))), places < vec4(params.len));
    }
    report_fault();
}
