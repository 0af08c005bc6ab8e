// Expanding a batch of nodes: their children, the slots of those, and the plans for partitions and histograms.
//
// A parent that has a slot has only its lighter child summed, and leaves the slot to the other. One whose histogram was
// dropped has both summed. Each child that is summed is a *build*.

#import draft, grid, keys, orders, scan, tiles, u64
#needs params, draft, lists, orders, work, WORKGROUP_SIZE

// A bit for each slot that is in use, and for each word how many free ones come before it.
var<workgroup> used_slots: array<atomic<u32>, WORKGROUP_SIZE>;
var<workgroup> free_before: array<atomic<u32>, WORKGROUP_SIZE>;
var<workgroup> totals: array<atomic<u32>, 2>;

// The sums of `value` over the threads before this one, and then over all. All threads must call it together.
fn count_before(local: u32, value: vec2<u32>) -> vec4<u32> {
    let before = scan(local, value, true);
    if local == WORKGROUP_SIZE - 1u {
        atomicStore(&totals[0], before.x + value.x);
        atomicStore(&totals[1], before.y + value.y);
    }
    workgroupBarrier();
    return vec4(before, atomicLoad(&totals[0]), atomicLoad(&totals[1]));
}

// This thread's share of a list.
fn own_run(local: u32, len: u32) -> vec2<u32> {
    return min((local + vec2(0u, 1u)) * divide_up(len, WORKGROUP_SIZE), vec2(len));
}

fn batch_node(place: u32) -> u32 {
    return atomicLoad(&lists[params.batch_at + place]);
}

fn has_slot(node: u32) -> bool {
    return atomicLoad(&draft.nodes[node].slot) != NONE;
}

fn free_slot(rank: u32) -> u32 {
    var word = 0u;
    for (var step = WORKGROUP_SIZE / 2u; step > 0u; step /= 2u) {
        word += select(0u, step, atomicLoad(&free_before[word + step]) <= rank);
    }
    var free = ~atomicLoad(&used_slots[word]);
    for (var passed = atomicLoad(&free_before[word]); (passed < rank) & (free != 0u); passed++) {
        free &= free - 1u;
    }
    return 32u * word + firstTrailingBit(free);
}

// `first` is the first new node, and `build` this parent's first. Returns the next build.
fn add_children(place: u32, first: u32, first_build: u32) -> u32 {
    let parent = batch_node(place);
    let parent_slot = atomicLoad(&draft.nodes[parent].slot);
    let heavier = u32(!state_is(parent, RIGHT_IS_LIGHTER));
    atomicAnd(&draft.nodes[parent].state, ~WAITING);
    atomicStore(&draft.nodes[parent].left, first + 2u * place);
    var build = first_build;
    for (var side = 0u; side < 2u; side++) {
        let index = 2u * place + side;
        var slot = parent_slot;
        var cursor = WORK_RANGES * (first_build + 1u) - 1u;
        if (parent_slot == NONE) | (side != heavier) {
            slot = free_slot(build);
            cursor = WORK_RANGES * build;
            orders.builds[build] = vec2(slot, parent_slot);
            build++;
        }
        let key = subkey(node_key(parent), U64(side, 0u));
        orders.slots[index] = slot;
        atomicStore(&draft.nodes[first + index].parent, parent);
        atomicStore(&draft.nodes[first + index].depth, atomicLoad(&draft.nodes[parent].depth) + 1u);
        atomicStore(&draft.nodes[first + index].slot, slot);
        atomicStore(&draft.nodes[first + index].cursor, cursor);
        for (var i = 0u; i < 2u; i++) {
            atomicStore(&draft.nodes[first + index].key[i], key[i]);
            atomicStore(&lists[params.places.bounds_at + 2u * index + i], atomicLoad(&draft.nodes[parent].bounds[2u * side + i]));
        }
    }
    return build;
}

// The partition's tiles of a parent, and the histogram's for one child, which may have all its rows.
fn tiles_of(range: vec2<u32>) -> vec2<u32> {
    let tiles = vec2(divide_up(range.y - (range.x & ~3u), params.partition_tile_rows), divide_up(range.y - range.x, params.tile_rows));
    return select(vec2(0u), tiles, range.x < range.y);
}

// The children start empty, at the two ends of their parent's place in the other half. Returns the next tiles.
fn plan_parent(place: u32, page: u32, first_tiles: vec2<u32>) -> vec2<u32> {
    let parent = batch_node(place);
    let range = range_of(parent, page);
    let half = atomicLoad(&draft.nodes[parent].depth) % 2u;
    let left = atomicLoad(&draft.nodes[parent].left);
    let cursors = vec2(atomicLoad(&draft.nodes[left].cursor), atomicLoad(&draft.nodes[left + 1u].cursor));
    let own = range + half * half_len(page);
    orders.work[page * params.places.page_work + place] = Work(
        own.x, own.y, first_tiles.x, 0u,
        atomicLoad(&draft.nodes[parent].feature), i32(atomicLoad(&draft.nodes[parent].split_cond)),
        atomicLoad(&draft.nodes[parent].flags), parent * params.places.set_words,
        atomicLoad(&draft.nodes[parent].first_bin), atomicLoad(&draft.nodes[parent].end_bin), cursors,
    );
    var tiles = first_tiles + vec2(tiles_of(range).x, 0u);
    for (var side = 0u; side < 2u; side++) {
        let at = page * params.places.page_work + cursors[side] / WORK_RANGES;
        let start = range[side] + (1u - half) * half_len(page);
        if cursors[side] % WORK_RANGES == 0u {
            work[at].begin = start;
            work[at].end = start;
            work[at].first_tile = tiles.y;
            tiles.y += tiles_of(range).y;
        } else {
            work[at].children = vec2(start);
        }
    }
    return tiles;
}

// All threads must call it together. The kernels that follow are sized for `params.most_parents`, so their lists are padded.
// Returns the number of builds.
fn expand(local: u32, parents: u32, first: u32, pages: u32) -> u32 {
    let run = own_run(local, parents);
    var own_builds = 0u;
    for (var place = run.x; place < run.y; place++) {
        own_builds += select(2u, 1u, has_slot(batch_node(place)));
    }
    let counted = count_before(local, vec2(own_builds, countOneBits(~atomicLoad(&used_slots[local]))));
    atomicStore(&free_before[local], counted.y);
    workgroupBarrier();
    var build = counted.x;
    for (var place = run.x; place < run.y; place++) {
        build = add_children(place, first, build);
    }
    for (var index = 2u * parents + local; index < 2u * params.most_parents; index += WORKGROUP_SIZE) {
        orders.slots[index] = NONE;
    }
    for (var index = counted.z + local; index < params.most_builds; index += WORKGROUP_SIZE) {
        orders.builds[index] = vec2(NONE);
    }

    for (var page = 0u; page < pages; page++) {
        var tiles = vec2(0u);
        for (var place = run.x; place < run.y; place++) {
            tiles += tiles_of(range_of(batch_node(place), page)) * vec2(1u, select(2u, 1u, has_slot(batch_node(place))));
        }
        let before = count_before(local, tiles);
        tiles = before.xy;
        for (var place = run.x; place < run.y; place++) {
            tiles = plan_parent(place, page, tiles);
        }
        let at = page * params.places.page_work;
        for (var index = parents + local; index <= params.most_parents; index += WORKGROUP_SIZE) {
            orders.work[at + index].first_tile = before.z;
        }
        for (var index = counted.z + local; index <= params.most_builds; index += WORKGROUP_SIZE) {
            work[at + index].begin = 0u;
            work[at + index].end = 0u;
            work[at + index].first_tile = before.w;
        }
    }
    return counted.z;
}
