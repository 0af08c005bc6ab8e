// The atomic partition with no barriers, for software drivers. A workgroup takes a tile, and each thread
// claims places for its own ROWS rows.

#import claim, decide, faults, grid, page, row_quads, scatter, tiles
#needs TEAM_SIZE, ROWS

struct Params {
    page: Page,
    plan: Plan,
    categories_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> work: array<Work>;
@group(0) @binding(3) var<storage, read> bins: array<u32>;
// A copy of the row set, so that rows can go straight to their places, and the gaps need no work. It is
// writable only so that the grower may keep both in one buffer.
@group(0) @binding(4) var<storage, read_write> source: array<StoredIds>;
@group(0) @binding(5) var<storage, read> categories: array<u32>;
@group(0) @binding(6) var<storage, read_write> rows: array<u32>;
@group(0) @binding(7) var<storage, read_write> children: array<Cursors>;
#if CSR
@group(0) @binding(8) var<storage, read> row_ptrs: array<u32>;
#endif

// A word has the bits of this many quads.
const WORD_QUADS = min(ROWS / 4u, 8u);
const WORDS = ROWS / 4u / WORD_QUADS;

fn put_row(place: u32, row: u32) {
    rows[place] = row;
}

@compute @workgroup_size(TEAM_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = find_tile(params.plan, workgroup_index(id, grid));
    if tile.count == 0u {
        return;
    }
    let split = work[tile.node];
    var sides: array<vec2<u32>, WORDS>;
    var counts = vec2(0u);
    for (var word = 0u; word < WORDS; word++) {
        let decided = decide(tile, local, word * WORD_QUADS, WORD_QUADS, split);
        sides[word] = decided;
        counts += countOneBits(decided);
    }
    report_fault();
    var places = claim(split.children, counts);
    for (var word = 0u; word < WORDS; word++) {
        places = scatter(places, tile, local, word * WORD_QUADS, WORD_QUADS, sides[word]);
    }
}
