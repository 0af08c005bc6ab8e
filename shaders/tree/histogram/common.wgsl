// Adding rows to their nodes' histograms. A node has one entry a bin, and then its total.

struct Params {
    page: Page,
    nodes: u32,
    bins: u32,
    // A dispatch takes a limited run of columns: lavapipe 22 ends a thread's loops after 65,535 turns.
    first_column: u32,
    end_column: u32,
    gradients_at: u32,
    histograms_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(4) var<storage, read> rows: array<u32>;
@group(0) @binding(5) var<storage, read> cut_ptrs: array<u32>;
// The pairs of this page's rows.
@group(0) @binding(7) var<storage, read> gradients: array<vec2<u32>>;
@group(0) @binding(8) var<storage, read_write> histograms: array<atomic<u32>>;

fn start_histogram() {
    load_scale();
    note_fault(row_bits(scale) > MAX_ROW_BITS, FAULT_JOB_ROWS, vec4(job_rows(scale), 0u, 0u));
}

// Zero for a row of another page, and for a bad one.
fn row_sums(row: u32) -> Sums {
    note_fault(row >= params.page.matrix_rows, FAULT_ROW, vec4(row, params.page.matrix_rows, 0u, 0u));
    if !on_page(row) {
        return Sums();
    }
    let pair = gradients[params.gradients_at + row - params.page.first_row];
    let exponents = (pair >> vec2(23u)) & vec2(0xffu);
    let kind = select(FAULT_OVER_SCALE, FAULT_NOT_FINITE, any(exponents == vec2(0xffu)));
    let bad = note_fault(any(exponents > max(scale.bounds >> vec2(23u), vec2(1u))), kind, vec4(row, pair, 0u));
    return select(quantise_pair(pair), Sums(), bad);
}

// Two 32-bit atomics make an exact 64-bit sum: whoever wraps the low word adds the carry.
fn add_wide(word: u32, value: U64) {
    var high = value.y;
    if value.x != 0u {
        high += u32(atomicAdd(&histograms[word], value.x) > ~value.x);
    }
    if high != 0u {
        atomicAdd(&histograms[word + 1u], high);
    }
}

fn add_to_histogram(node: u32, bin: u32, sums: Sums) {
    let word = 2u * params.histograms_at + 4u * (node * (params.bins + 1u) + bin);
    add_wide(word, sums.xy);
    add_wide(word + 2u, sums.zw);
}

fn add_tile_directly(tile: Tile, member: u32) {
    var total = Sums();
    for (var at = member; at < tile.count; at += TEAM_SIZE) {
        let row = rows[tile.begin + at];
        let sums = row_sums(row);
        total = sums_add(total, sums);
        if on_page(row) {
            add_row(tile.node, row, sums);
        }
    }
    if params.first_column == 0u {
        add_to_histogram(tile.node, params.bins, total);
    }
}
