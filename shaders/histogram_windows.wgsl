// Histograms with atomics, for GPUs.
//
// A workgroup takes one tile of rows and one group of columns, whose bins it sums in a window and then adds
// to the node's histogram. Neighbouring threads take neighbouring column quads, and then the next row.

#import column_quads, faults, grid, page, pairs, scale, sums, terms, tiles, u64, window
#needs WORKGROUP_SIZE, WINDOW_BINS

struct Params {
    page: Page,
    plan: Plan,
    groups: u32,
    bins: u32,
    gradients_at: u32,
    are_coded: u32,
    // Where `cut_ptrs` has a bit for each column to sum. It is 0 for all.
    mask_at: u32,
    // With COUNTS, how far after its sums an entry's number of rows is.
    counts_at: u32,
    // In 64-bit values.
    histograms_at: u32,
}

// A group adds only its own bins. If those are more than a window holds, it adds straight to the histogram.
struct Group {
    first_quad: u32,
    quads: u32,
    first_bin: u32,
    bins: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> work: array<Work>;
@group(0) @binding(3) var<storage, read> bins: array<u32>;
@group(0) @binding(4) var<storage, read> rows: array<u32>;
#if SPARSE
@group(0) @binding(5) var<storage, read> row_ptrs: array<u32>;
#else
@group(0) @binding(5) var<storage, read> cut_ptrs: array<u32>;
#endif
// The pairs of this page's rows.
@group(0) @binding(6) var<storage, read> gradients: array<vec2<u32>>;
// Each node has an entry per bin, and then its total.
@group(0) @binding(7) var<storage, read_write> histograms: array<atomic<Word>>;
@group(0) @binding(8) var<storage, read> groups: array<Group>;
@group(0) @binding(15) var<uniform> scale: Scale;

#if ATOMICS_64
#import u64_native

alias Word = u64;

fn add_to_value(index: u32, value: U64) {
    if !u64_is_zero(value) {
        atomicAdd(&histograms[index], u64_join(value));
    }
}
#else
alias Word = u32;

// Whoever wraps the low word adds the carry.
fn add_to_value(index: u32, value: U64) {
    var high = value.y;
    if value.x != 0u {
        high += u32(atomicAdd(&histograms[2u * index], value.x) > ~value.x);
    }
    if high != 0u {
        atomicAdd(&histograms[2u * index + 1u], high);
    }
}
#endif

fn add_to_histogram(node: u32, bin: u32, sums: Sums, rows: u32) {
    let index = params.histograms_at + 2u * (node * (params.bins + 1u) + bin);
    add_to_value(index, sums.xy);
    add_to_value(index + 1u, sums.zw);
#if COUNTS
    add_to_value(index + 2u * params.counts_at, U64(rows, 0u));
#endif
}

// `entries` count from the group's first bin.
fn add_quad(node: u32, group: Group, windowed: bool, entries: vec4<u32>, sums: Term) {
    let own = entries < vec4(group.bins);
    if windowed {
        if own.x { add_row(slot_of(entries.x), sums); }
        if own.y { add_row(slot_of(entries.y), sums); }
        if own.z { add_row(slot_of(entries.z), sums); }
        if own.w { add_row(slot_of(entries.w), sums); }
    } else {
        // Written out four times, this takes FXC ten times as long to compile.
        for (var rest = dot(vec4<u32>(own), vec4(1u, 2u, 4u, 8u)); rest != 0u; rest &= rest - 1u) {
            add_to_histogram(node, group.first_bin + entries[firstTrailingBit(rest)], widen(sums), 1u);
        }
    }
}

// Returns the sum over this thread's rows.
fn add_rows(tile: Tile, group: Group, windowed: bool, local: u32) -> Term {
    let quantiser = new_quantiser(scale, params.are_coded != 0u);
    let quad = column_quad(params.page, group.first_quad + local % group.quads);
    let rows_per_turn = WORKGROUP_SIZE / group.quads;
    let own_row = local / group.quads;
    var total = Term(0);
    for (var at = select(tile.count, own_row, own_row < rows_per_turn); at < tile.count; at += rows_per_turn) {
        let row_id = rows[tile.begin + at];
        if is_on_page(params.page, row_id) {
            let row = row_id - params.page.first_row;
            let sums = term_of(quantiser, row_id, gradients[params.gradients_at + row]);
            total = term_add(total, sums);
#if CSR
            // The group's threads go on along the row, however long it is.
            let page = page_of_row(params.page, row);
            for (var index = local % group.quads; 4u * index < page.columns; index += group.quads) {
                add_quad(tile.node, group, windowed, global_bins(page, row, column_quad(page, index)) - group.first_bin, sums);
            }
#else
            // Neighbouring rows take the quad in different orders, so that they seldom meet in a bin.
            var entries = global_bins(params.page, row, quad) - group.first_bin;
            entries = select(entries, entries.yxwz, (own_row & 1u) != 0u);
            entries = select(entries, entries.zwxy, (own_row & 2u) != 0u);
            add_quad(tile.node, group, windowed, entries, sums);
#endif
        }
    }
    return total;
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let group_index = workgroup_index(id, grid) % params.groups;
    let tile = find_tile(params.plan, workgroup_index(id, grid) / params.groups);
    if tile.count == 0u {
        return;
    }
    let group = groups[group_index];
    // With fewer values than bins, a tile would not repay clearing the window and adding it up.
    let windowed = (group.bins <= WINDOW_BINS) & (4u * group.quads * tile.count >= group.bins);
    let slots = select(0u, divide_up(group.bins, SLOT_BLOCK) * SLOT_BLOCK, windowed);
    for (var slot = local; slot < slots; slot += WORKGROUP_SIZE) {
        clear_slot(slot);
        clear_rows(slot);
    }
    workgroupBarrier();
#if LEAN
    // Each way gets a loop of its own.
    var total = Term(0);
    if windowed {
        total = add_rows(tile, group, true, local);
    } else {
        total = add_rows(tile, group, false, local);
    }
#else
    let total = add_rows(tile, group, windowed, local);
#endif
    report_fault();
    workgroupBarrier();
    // Slots past the last bin hold zero, which is not added anywhere.
    for (var slot = local; slot < slots; slot += WORKGROUP_SIZE) {
        add_to_histogram(tile.node, group.first_bin + slot_of(slot), read_slot(slot), slot_rows(slot));
    }

    // The first group also sums the node's total, in the slot that thread 0 has just read.
    if group_index != 0u {
        return;
    }
    if local == 0u {
        clear_slot(0u);
    }
    workgroupBarrier();
    if local % group.quads == 0u {
        add_to_slot(0u, total);
    }
    workgroupBarrier();
    if local == 0u {
        add_to_histogram(tile.node, params.bins, read_slot(0u), tile.count);
    }
}
