// The atomic partition for GPUs. A workgroup takes a tile and claims its places once. It sorts the tile in
// workgroup memory first, so that its writes coalesce. A thread takes ROWS rows, at most 32.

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

var<workgroup> staged: array<atomic<u32>, TEAM_SIZE * ROWS>;
// Where the tile's left rows go, and its right rows.
var<workgroup> starts: array<atomic<u32>, 2>;

fn put_row(slot: u32, row: u32) {
    atomicStore(&staged[slot], row);
}

#if SUBGROUPS
var<workgroup> team_total: atomic<u32>;

// The sum of `value` over the threads before this one, in some order, and over all. Nothing is assumed
// about which threads form a subgroup.
fn team_count(local: u32, value: u32) -> vec2<u32> {
    if local == 0u {
        atomicStore(&team_total, 0u);
    }
    workgroupBarrier();
    let within = subgroupExclusiveAdd(value);
    let sum = subgroupAdd(value);
    var before = 0u;
    if local == subgroupMin(local) {
        before = atomicAdd(&team_total, sum);
    }
    before = subgroupMax(before);
    workgroupBarrier();
    return vec2(before + within, atomicLoad(&team_total));
}
#else
var<workgroup> team_sums: array<atomic<u32>, TEAM_SIZE>;

// The sum of `value` over the threads before this one, and over all.
fn team_count(local: u32, value: u32) -> vec2<u32> {
    var sum = value;
    atomicStore(&team_sums[local], sum);
    for (var distance = 1u; distance < TEAM_SIZE; distance *= 2u) {
        workgroupBarrier();
        sum += select(0u, atomicLoad(&team_sums[local - min(distance, local)]), local >= distance);
        workgroupBarrier();
        atomicStore(&team_sums[local], sum);
    }
    workgroupBarrier();
    return vec2(sum - value, atomicLoad(&team_sums[TEAM_SIZE - 1u]));
}
#endif

// Left and right counts travel through `team_count` as the halves of one word.
fn halves(word: u32) -> vec2<u32> {
    return vec2(word & 0xffffu, word >> 16u);
}

@compute @workgroup_size(TEAM_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = find_tile(params.plan, workgroup_index(id, grid));
    if tile.count == 0u {
        return;
    }
    let sides = decide(tile, local, 0u, ROWS / 4u, work[tile.node]);
    report_fault();
    let counted = team_count(local, countOneBits(sides.x) | (countOneBits(sides.y) << 16u));
    let counts = halves(counted.y);
    if local == 0u {
        let claimed = claim(work[tile.node].children, counts);
        atomicStore(&starts[0], claimed.x);
        atomicStore(&starts[1], claimed.y);
    }
    scatter(halves(counted.x) + vec2(0u, counts.x), tile, local, 0u, ROWS / 4u, sides);
    workgroupBarrier();
    let places = vec2(atomicLoad(&starts[0]), atomicLoad(&starts[1]) - counts.x);
    for (var slot = local; slot < counts.x + counts.y; slot += TEAM_SIZE) {
        rows[select(places.y, places.x, slot < counts.x) + slot] = atomicLoad(&staged[slot]);
    }
}
