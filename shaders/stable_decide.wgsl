// Stage 1 of the stable partition, once for each page: which rows go left.

#import decide, faults, grid, page, row_quads, stable, tiles
#needs WORKGROUP_SIZE

struct Params {
    page: Page,
    plan: Plan,
    categories_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read> work: array<Work>;
@group(0) @binding(3) var<storage, read> bins: array<u32>;
// A copy of the row set, so that rows can go straight to their places, and the gaps need no work.
@group(0) @binding(4) var<storage, read> source: array<StoredIds>;
@group(0) @binding(5) var<storage, read> categories: array<u32>;
// The words of each tile's `Masks`.
@group(0) @binding(6) var<storage, read_write> masks: array<u32>;
#if CSR
@group(0) @binding(7) var<storage, read> row_ptrs: array<u32>;
#endif

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let tile = find_tile(params.plan, team_index(workgroup_index(id, grid), WORKGROUP_SIZE, local));
    if tile.count == 0u {
        return;
    }
    let member = local % TEAM_SIZE;
    let word = tile.index * TEAM_SIZE + member;
    var mask = decide(tile, member, 0u, MEMBER_QUADS, work[tile.node]).x;
    if params.page.first_row != 0u {
        mask |= masks[word];
    }
    masks[word] = mask;
    report_fault();
}
