// A workgroup sums its tile of a dense matrix in workgroup memory, a window of bins at a time.

// With one more entry, for the node's total, this fills the 16 KiB that every device has.
const WINDOW = 1020u;
// Fewer rows than this would not repay clearing and flushing the window.
const MIN_ROWS = 512u;

var<workgroup> window: array<atomic<u32>, 4u * (WINDOW + 1u)>;

fn add_wide_to_window(word: u32, value: U64) {
    atomicAdd(&window[word + 1u], value.y + u32(atomicAdd(&window[word], value.x) > ~value.x));
}

fn add_to_window(entry: u32, sums: Sums) {
    add_wide_to_window(4u * entry, sums.xy);
    add_wide_to_window(4u * entry + 2u, sums.zw);
}

fn take_from_window(entry: u32) -> Sums {
    let word = 4u * entry;
    return Sums(
        atomicExchange(&window[word], 0u),
        atomicExchange(&window[word + 1u], 0u),
        atomicExchange(&window[word + 2u], 0u),
        atomicExchange(&window[word + 3u], 0u),
    );
}

// Returns the sum over this member's rows.
fn fill_window(tile: Tile, member: u32, low: u32, first_feature: u32) -> Sums {
    var total = Sums();
    for (var at = member; at < tile.count; at += TEAM_SIZE) {
        let row = rows[tile.begin + at];
        let sums = row_sums(row);
        total = sums_add(total, sums);
        for (var feature = first_feature; feature < params.end_column && cut_ptrs[feature] < low + WINDOW; feature++) {
            let entry = find_bin(row, feature, cut_ptrs[feature], cut_ptrs[feature + 1u]) - low;
            if entry < WINDOW {
                add_to_window(entry, sums);
            }
        }
    }
    return total;
}

fn add_tile_through_windows(tile: Tile, member: u32) {
    for (var entry = member; entry <= WINDOW; entry += TEAM_SIZE) {
        take_from_window(entry);
    }
    var feature = params.first_column;
    let start = cut_ptrs[feature];
    // FXC cannot see that the loop is uniform if its condition reads memory.
    let end = max(cut_ptrs[params.end_column], start + 1u);
    for (var low = start; low < end; low += WINDOW) {
        while feature < params.end_column && cut_ptrs[feature + 1u] < low {
            feature++;
        }
        workgroupBarrier();
        let total = fill_window(tile, member, low, feature);
        if low == start && params.first_column == 0u {
            add_to_window(WINDOW, total);
        }
        workgroupBarrier();
        // Entries past the last bin hold zero, which adds nothing anywhere.
        for (var entry = member; entry <= WINDOW; entry += TEAM_SIZE) {
            add_to_histogram(tile.node, select(low + entry, params.bins, entry == WINDOW), take_from_window(entry));
        }
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    start_histogram();
    let tile = own_tile(id, grid, local);
    if tile.count < MIN_ROWS {
        add_tile_directly(tile, local);
    } else {
        add_tile_through_windows(tile, local);
    }
    report_fault();
}
