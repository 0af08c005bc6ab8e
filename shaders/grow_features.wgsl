// Narrows the features that a tree may use or, with a workgroup for each, the nodes that are to be searched.

#import draft, grid, keys, scan, u64

const WORKGROUP_SIZE = 256u;

// What a dispatch applies: one of the three samples, or the interaction constraints.
const BY_TREE = 0u;
const BY_LEVEL = 1u;
const BY_NODE = 2u;
const BY_GROUPS = 3u;

const MAX_GROUP_WORDS = 1024u;

struct Params {
    places: Places,
    stage: u32,
    nodes: u32,
    features: u32,
    // How many features a sample keeps.
    count: u32,
    // The nodes' masks are in `lists`. The first stage for nodes starts them from the tree's.
    masks_at: u32,
    is_first: u32,
    group_words: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> draft: Draft;
@group(0) @binding(2) var<storage, read_write> lists: array<atomic<u32>>;
@group(0) @binding(3) var<storage, read_write> tree_mask: array<atomic<u32>>;
// For each feature, a bit for each group that it is in.
@group(0) @binding(4) var<storage, read> groups: array<u32>;

var<workgroup> digit_counts: array<atomic<u32>, WORKGROUP_SIZE>;
// The digit that the last draw to keep has, and how many of the draws with that digit are kept.
var<workgroup> last_digit: array<atomic<u32>, 2>;
// The groups that have all the features above the node.
var<workgroup> open_groups: array<atomic<u32>, MAX_GROUP_WORDS>;

var<private> own_mask_at: u32;

fn mask_word(word: u32) -> u32 {
    if params.stage == BY_TREE {
        return atomicLoad(&tree_mask[word]);
    }
    return atomicLoad(&lists[own_mask_at + word]);
}

fn is_allowed(feature: u32) -> bool {
    return ((mask_word(feature / 32u) >> (feature % 32u)) & 1u) != 0u;
}

fn forbid(feature: u32) {
    if params.stage == BY_TREE {
        atomicAnd(&tree_mask[feature / 32u], ~(1u << (feature % 32u)));
    } else {
        atomicAnd(&lists[own_mask_at + feature / 32u], ~(1u << (feature % 32u)));
    }
}

// Keeps the `params.count` allowed features with the least draws, which all differ. Each turn finds a byte of the last one's.
fn keep_least(local: u32, key: U64) {
    var last = U64();
    var wanted = params.count;
    var is_found = false;
    for (var turn = 0u; turn < 8u; turn++) {
        let shift = 56u - 8u * turn;
        atomicStore(&digit_counts[local], 0u);
        workgroupBarrier();
        for (var feature = local; (feature < params.features) & !is_found; feature += WORKGROUP_SIZE) {
            let rest = u64_shift_right(subkey(key, U64(feature, 0u)) ^ last, shift);
            if (rest.x < 256u) & (rest.y == 0u) & is_allowed(feature) {
                atomicAdd(&digit_counts[rest.x], 1u);
            }
        }
        workgroupBarrier();
        let own = atomicLoad(&digit_counts[local]);
        let before = sum_before(local, own);
        if (before < wanted) & (wanted <= before + own) {
            atomicStore(&last_digit[0], local);
            atomicStore(&last_digit[1], select(wanted - before, 0u, wanted == before + own));
        }
        workgroupBarrier();
        last |= u64_shift_left(U64(select(atomicLoad(&last_digit[0]), 0xffu, is_found), 0u), shift);
        wanted = select(atomicLoad(&last_digit[1]), 0u, is_found);
        is_found = wanted == 0u;
    }
    for (var feature = local; feature < params.features; feature += WORKGROUP_SIZE) {
        if u64_less(last, subkey(key, U64(feature, 0u))) {
            forbid(feature);
        }
    }
}

// The features above a node are all in one group, or else are all one feature, which may be used again.
fn keep_interacting(local: u32, node: u32) {
    for (var word = local; word < params.group_words; word += WORKGROUP_SIZE) {
        var open = 0xffffffffu;
        var above = node;
        for (var depth = atomicLoad(&draft.nodes[node].depth); depth > 0u; depth--) {
            above = atomicLoad(&draft.nodes[above].parent);
            open &= groups[atomicLoad(&draft.nodes[above].feature) * params.group_words + word];
        }
        atomicStore(&open_groups[word], open);
    }
    workgroupBarrier();
    let last_used = atomicLoad(&draft.nodes[atomicLoad(&draft.nodes[node].parent)].feature);
    for (var feature = local; (feature < params.features) & (node != 0u); feature += WORKGROUP_SIZE) {
        var shared_groups = 0u;
        for (var word = 0u; word < params.group_words; word++) {
            shared_groups |= atomicLoad(&open_groups[word]) & groups[feature * params.group_words + word];
        }
        if (shared_groups == 0u) & (feature != last_used) {
            forbid(feature);
        }
    }
}

// Whether the workgroup has a node, as a value that compilers know all threads to share.
var<workgroup> has_node: atomic<u32>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let is_by_groups = params.stage == BY_GROUPS;
    let index = workgroup_index(id, grid);
    let node = atomicLoad(&draft.accepted) + index;
    if local == 0u {
        atomicStore(&has_node, u32((index < params.nodes) & (node < atomicLoad(&draft.len))));
    }
    if workgroupUniformLoad(&has_node) == 0u {
        return;
    }
    let words = divide_up(params.features, 32u);
    own_mask_at = params.masks_at + index * words;
    for (var word = local; word < words; word += WORKGROUP_SIZE) {
        if params.stage == BY_TREE {
            atomicStore(&tree_mask[word], 0xffffffffu);
        } else if params.is_first != 0u {
            atomicStore(&lists[own_mask_at + word], atomicLoad(&tree_mask[word]));
        }
    }
    storageBarrier();
    if is_by_groups {
        keep_interacting(local, node);
    } else {
        let by_level = subkey(subkey(tree_key(), DRAW_LEVEL_FEATURES), U64(atomicLoad(&draft.nodes[node].depth), 0u));
        let for_node = select(subkey(node_key(node), U64(2u, 0u)), by_level, params.stage == BY_LEVEL);
        keep_least(local, select(for_node, subkey(tree_key(), DRAW_TREE_FEATURES), params.stage == BY_TREE));
    }
}
