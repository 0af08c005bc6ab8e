// What a host would do between two searches, in one workgroup: it accepts the splits that were found, chooses the next
// batch of nodes, and plans their expansion. Once the tree is finished, it plans nothing.
//
// No choice here changes the tree. All ranks make the same ones, from sums that they share.

#import accept, draft, election, expand, faults, orders, score, sums, take, tiles

const WORKGROUP_SIZE = 256u;

struct Params {
    places: Places,
    rule: Rule,
    max_depth: u32,
    // NONE if the tree cannot reach its limit on leaves.
    most_splits: u32,
    is_best_first: u32,
    is_narrow: u32,
    // With less hessian, a child cannot have two of its own.
    least_to_divide: u32,
    bins: u32,
    // A node has this many candidates, which this many threads share.
    candidates: u32,
    team: u32,
    most_parents: u32,
    most_builds: u32,
    slots: u32,
    // The nodes that the draft has room for, and the most that it may come to by working ahead.
    capacity: u32,
    most_nodes: u32,
    partition_tile_rows: u32,
    tile_rows: u32,
    // These are in `lists`.
    open_at: u32,
    heap_at: u32,
    batch_at: u32,
    found_sets_at: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
@group(0) @binding(2) var<storage, read_write> draft: Draft;
@group(0) @binding(3) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(4) var<storage, read_write> orders: Orders;
// For each page, the histograms' plan. What the last partition has left there is read before any thread writes.
@group(0) @binding(5) var<storage, read_write> work: array<Work>;
@group(0) @binding(6) var<storage, read> candidates: array<Candidate>;
@group(0) @binding(7) var<storage, read> pool: array<Sums>;
@group(0) @binding(8) var<storage, read> cut_ptrs: array<u32>;

// Under a limit on leaves: the node that comes next; how many others are at each lag behind it; and how many of
// those lags are worth expanding now.
var<workgroup> next_node: atomic<u32>;
var<workgroup> at_lag: array<atomic<u32>, WORKGROUP_SIZE>;
var<workgroup> reach: atomic<u32>;

// The nodes to choose from: those just accepted, and then the open ones, newest first. That order keeps few histograms waiting.
struct Field {
    len: u32,
    accepted: u32,
    count: u32,
    open_turn: u32,
}

fn field_node(field: Field, index: u32) -> u32 {
    if index < field.len - field.accepted {
        return field.len - 1u - index;
    }
    return atomicLoad(&lists[params.open_at + field.open_turn * params.capacity + index - (field.len - field.accepted)]);
}

fn is_open(node: u32) -> bool {
    return state_is(node, WAITING) || (state_is(node, HAS_SPLIT) && !state_is(node, TAKEN));
}

// In eighths of a halving of the gain, or in levels.
fn lag(node: u32, next: u32) -> u32 {
    let lead = own_priority(next);
    return min((lead - min(atomicLoad(&draft.nodes[node].priority), lead)) >> 20u, WORKGROUP_SIZE - 1u);
}

// Half of the splits that are left will probably be taken from among the nodes that are known now.
fn find_reach(local: u32, field: Field, next: u32) {
    for (var index = local; (index < field.count) & (next != NONE); index += WORKGROUP_SIZE) {
        let node = field_node(field, index);
        if is_open(node) {
            atomicAdd(&at_lag[lag(node, next)], 1u);
        }
    }
    workgroupBarrier();
    let nearer = count_before(local, vec2(atomicLoad(&at_lag[local]), 0u)).x;
    if 2u * nearer <= params.most_splits - atomicLoad(&draft.taken) {
        atomicMax(&reach, local + 1u);
    }
    workgroupBarrier();
}

// The next node is wanted too, but has the first place.
fn is_wanted(node: u32, next: u32) -> bool {
    return state_is(node, WAITING) && (next == NONE || (node != next && lag(node, next) < atomicLoad(&reach)));
}

fn holds_histogram(node: u32) -> bool {
    return state_is(node, WAITING) && has_slot(node);
}

// Lists the batch and the open nodes, and marks the slots that stay in use. Returns the lengths of the two lists.
fn choose(local: u32, field: Field, next: u32) -> vec2<u32> {
    let run = own_run(local, field.count);
    var own = vec3(0u);
    for (var index = run.x; index < run.y; index++) {
        let node = field_node(field, index);
        own += vec3(u32(is_wanted(node, next)), u32(is_open(node)), u32(holds_histogram(node)));
    }
    let counted = count_before(local, own.xy);
    var before = vec3(counted.xy, count_before(local, vec2(own.z, 0u)).x);
    let leads = u32(next != NONE && state_is(next, WAITING));
    // Working ahead must leave room for all the expansions that may be needed.
    let needed = field.len + 2u * (params.most_splits - atomicLoad(&draft.taken));
    let affordable = select(leads + (max(params.most_nodes, needed) - needed) / 2u, NONE, next == NONE);
    let parents = min(min(leads + counted.z, params.most_parents), affordable);

    for (var index = run.x; index < run.y; index++) {
        let node = field_node(field, index);
        let flags = vec3(is_wanted(node, next), is_open(node), holds_histogram(node));
        let place = select(select(NONE, leads + before.x, flags.x), 0u, (node == next) & (leads != 0u));
        if place < parents {
            atomicStore(&lists[params.batch_at + place], node);
        }
        if flags.y {
            atomicStore(&lists[params.open_at + (1u - field.open_turn) * params.capacity + before.y], node);
        }
        if flags.z {
            let slot = atomicLoad(&draft.nodes[node].slot);
            if (place < parents) | (before.z + 2u * parents < params.slots) {
                atomicOr(&used_slots[slot / 32u], 1u << (slot % 32u));
            } else {
                atomicStore(&draft.nodes[node].slot, NONE);
            }
        }
        before += vec3<u32>(flags);
    }
    return vec2(parents, counted.w);
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(local_invocation_index) local: u32) {
    let is_growing = atomicLoad(&draft.status) == GROWING;
    let is_limited = params.most_splits != NONE;
    let expands = params.most_parents != 0u;
    let pages = params.places.pages;
    let len = atomicLoad(&draft.len);
    let accepted = select(len, atomicLoad(&draft.accepted), is_growing);
    var field = Field(len, accepted, select(0u, len - accepted + atomicLoad(&draft.open), is_growing), atomicLoad(&draft.open_turn));
    atomicStore(&used_slots[local], 0u);
    atomicStore(&at_lag[local], 0u);
    share_candidates(local, len - accepted);
    workgroupBarrier();
    for (var index = local; index < len - accepted; index += WORKGROUP_SIZE) {
        accept(accepted + index, index);
    }
    report_fault();
    storageBarrier();

    var next = NONE;
    if is_limited {
        if local == 0u {
            atomicStore(&reach, 0u);
            atomicStore(&next_node, NONE);
            if is_growing {
                atomicStore(&next_node, take_splits(accepted == 0u));
            }
        }
        storageBarrier();
        workgroupBarrier();
        next = atomicLoad(&next_node);
        field.count = select(field.count, 0u, next == NONE);
        find_reach(local, field, next);
    }
    let lens = choose(local, field, next);
    let fits = len + 2u * lens.x <= params.capacity;
    let is_sound = atomicLoad(&fault.claimed) == 0u;
    let parents = select(0u, lens.x, fits);
    storageBarrier();
    workgroupBarrier();
    var builds = 0u;
    if expands {
        builds = expand(local, parents, len, pages);
    }

    if (local == 0u) & is_growing {
        let ending = select(FINISHED, DOUBTFUL, atomicLoad(&draft.is_doubtful) != 0u);
        let status = select(FULL_OF_NODES, select(GROWING, ending, lens.y == 0u), fits);
        atomicStore(&draft.status, select(HALTED, status, is_sound));
        atomicStore(&draft.len, len + 2u * parents);
        atomicStore(&draft.accepted, len);
        atomicStore(&draft.open, lens.y);
        atomicStore(&draft.open_turn, 1u - field.open_turn);
        atomicStore(&draft.builds, builds);
        atomicAdd(&draft.steps, u32((lens.y != 0u) & expands));
    }
}
