// Histograms with no atomics and no barriers, for software drivers.
//
// The rows of a batch of nodes, laid end to end, are cut into equal spans. A thread takes one span, and one
// run of QUADS column quads. It alone adds to those columns of the nodes that begin in its span. If the span
// begins inside a node, those first rows go to the span's slice: a spare histogram, which `merge_slices` then
// adds to that node's.

#import column_quads, faults, grid, page, pairs, scale, terms, tiles
#needs QUADS

const WORKGROUP_SIZE = 8u;

struct Params {
    page: Page,
    // Its tiles are single rows.
    plan: Plan,
    first_node: u32,
    end_node: u32,
    bins: u32,
    spans: u32,
    least_span_rows: u32,
    runs: u32,
    // lavapipe 22 ends a thread's loops after 65,535 turns, so a dispatch takes only these rows of each span.
    first_span_row: u32,
    end_span_row: u32,
    gradients_at: u32,
    are_coded: u32,
    // Where `cut_ptrs` has a bit for each column to sum. It is 0 for all.
    mask_at: u32,
    // With COUNTS, how far after its sums an entry's number of rows is.
    counts_at: u32,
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
// The batch's nodes, and then a slice for each span but the first. Each has an entry per bin, and a total.
@group(0) @binding(7) var<storage, read_write> histograms: array<Cell>;
// For each span, one more than the batch's node that its slice belongs to. It is 0 if the slice is unused.
@group(0) @binding(8) var<storage, read_write> owners: array<u32>;
@group(0) @binding(15) var<uniform> scale: Scale;

fn store_if_present(histogram: u32, bin: u32, sums: Cell) {
    if bin != NO_BIN {
        histograms[histogram + bin] = sums;
#if COUNTS
        histograms[params.counts_at + histogram + bin].x += 1;
#endif
    }
}

fn add_to_total(histogram: u32, leads: bool, sums: Cell, rows: u32) {
    let at = histogram + params.bins;
    if leads {
        histograms[at] = cell_add(histograms[at], sums);
#if COUNTS
        histograms[params.counts_at + at] = cell_add(histograms[params.counts_at + at], to_cell(Term(rows, 0u, 0u, 0u)));
#endif
    }
}

// The four bins differ, so all are loaded first, and their cache misses overlap.
fn add_quad(histogram: u32, found: vec4<u32>, sums: Cell) {
    let at = histogram + found;
    let old = array(histograms[at.x], histograms[at.y], histograms[at.z], histograms[at.w]);
    store_if_present(histogram, found.x, cell_add(old[0], sums));
    store_if_present(histogram, found.y, cell_add(old[1], sums));
    store_if_present(histogram, found.z, cell_add(old[2], sums));
    store_if_present(histogram, found.w, cell_add(old[3], sums));
}

#if SPARSE
// A bin may be in any column, so there is only one run.
alias Run = u32;

fn load_run(index: u32) -> Run {
    return index;
}

fn add_row(histogram: u32, row: u32, run: Run, sums: Cell) {
    let page = page_of_row(params.page, row);
    for (var quad = 0u; 4u * quad < page.columns; quad++) {
        add_quad(histogram, global_bins(page, row, column_quad(page, quad)), sums);
    }
}
#else
// Written out in full, so that the cuts stay in registers and a row takes one turn of a loop.
alias Run = array<ColumnQuad, 8>;

fn load_run(index: u32) -> Run {
    let page = params.page;
    let first = index * QUADS;
    return Run(
        column_quad(page, first), column_quad(page, first + 1u), column_quad(page, first + 2u),
        column_quad(page, first + 3u), column_quad(page, first + 4u), column_quad(page, first + 5u),
        column_quad(page, first + 6u), column_quad(page, first + 7u),
    );
}

fn bins_if(wanted: bool, row: u32, quad: ColumnQuad) -> vec4<u32> {
    if wanted {
        return global_bins(params.page, row, quad);
    }
    return vec4(NO_BIN);
}

// All of the row is read first: on some CPUs, a load just after a store of many lanes is slow.
fn add_row(histogram: u32, row: u32, run: Run, sums: Cell) {
    let found = array(
        bins_if(QUADS > 0u, row, run[0]), bins_if(QUADS > 1u, row, run[1]),
        bins_if(QUADS > 2u, row, run[2]), bins_if(QUADS > 3u, row, run[3]),
        bins_if(QUADS > 4u, row, run[4]), bins_if(QUADS > 5u, row, run[5]),
        bins_if(QUADS > 6u, row, run[6]), bins_if(QUADS > 7u, row, run[7]),
    );
    add_quad(histogram, found[0], sums);
    if QUADS > 1u { add_quad(histogram, found[1], sums); }
    if QUADS > 2u { add_quad(histogram, found[2], sums); }
    if QUADS > 3u { add_quad(histogram, found[3], sums); }
    if QUADS > 4u { add_quad(histogram, found[4], sums); }
    if QUADS > 5u { add_quad(histogram, found[5], sums); }
    if QUADS > 6u { add_quad(histogram, found[6], sums); }
    if QUADS > 7u { add_quad(histogram, found[7], sums); }
}
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let thread = workgroup_index(id, grid) * WORKGROUP_SIZE + local;
    let span = thread / params.runs;
    let batch_start = work[params.first_node].first_tile;
    let batch_rows = work[params.end_node].first_tile - batch_start;
    let span_rows = max(divide_up(batch_rows, params.spans), params.least_span_rows);
    let span_start = batch_start + min(span, params.spans) * span_rows;
    let first = span_start + params.first_span_row;
    let end = min(span_start + min(params.end_span_row, span_rows), batch_start + batch_rows);
    let quantiser = new_quantiser(scale, params.are_coded != 0u);
    let leads = thread % params.runs == 0u;
    if leads & (span < params.spans) & (params.first_span_row == 0u) {
        owners[span] = 0u;
    }
    if first >= end {
        report_fault();
        return;
    }

    let entries = params.bins + 1u;
    let run = load_run(thread % params.runs);
    var node = find_node(params.plan, first);
    var histogram = (node - params.first_node) * entries;
    if work[node].first_tile < span_start {
        histogram = (params.end_node - params.first_node + span - 1u) * entries;
        if leads {
            owners[span] = node - params.first_node + 1u;
        }
    }
    var position = work[node].begin + first - work[node].first_tile;
    var node_end = work[node].end;
    var total = Cell(0);
    var total_rows = 0u;
    for (var at = first; at < end; at++) {
        if position == node_end {
            add_to_total(histogram, leads, total, total_rows);
            total = Cell(0);
            total_rows = 0u;
            node = work[node].next;
            histogram = (node - params.first_node) * entries;
            position = work[node].begin;
            node_end = work[node].end;
        }
        let row_id = rows[position];
        position++;
        if is_on_page(params.page, row_id) {
            let row = row_id - params.page.first_row;
            let sums = to_cell(term_of(quantiser, row_id, gradients[params.gradients_at + row]));
            total = cell_add(total, sums);
            total_rows++;
            add_row(histogram, row, run, sums);
        }
    }
    add_to_total(histogram, leads, total, total_rows);
    report_fault();
}
