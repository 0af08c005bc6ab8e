// The best split of each categorical feature, and its set. A workgroup takes one feature of one node.
//
// With few categories, the set is one of them, or all but one. With more, they are sorted by weight, and the set
// is the first j or the last j. The set goes right. Missing rows always go left, with any unknown category.

#import election, ends, f32, faults, fixed_point, gain, grid, histogram_entries, node_rules, records, scale, score
#import search_params, sort, sums, tally, u64
#needs WORKGROUP_SIZE

@group(0) @binding(0) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> fault: Fault;
// The inputs are writable only so that a caller may keep them in one buffer with the results.
@group(0) @binding(2) var<storage, read_write> histograms: array<StoredSums>;
@group(0) @binding(3) var<storage, read_write> masks: array<u32>;
// Three items for each `Feature`, and then for each node a key and a bin for each category, to be sorted. Both
// are here because there may be only eight bindings.
@group(0) @binding(4) var<storage, read_write> order: array<array<atomic<u32>, 2>>;
@group(0) @binding(5) var<storage, read_write> candidates: array<Candidate>;
// Each node has words for every categorical feature.
@group(0) @binding(6) var<storage, read_write> sets: array<atomic<u32>>;
#if COUNTS
@group(0) @binding(7) var<storage, read_write> counts: array<U64>;
#endif
#if FULL
@group(0) @binding(8) var<storage, read_write> node_bounds: array<Bounds>;
#endif
@group(0) @binding(15) var<uniform> scale: Scale;

struct Feature {
    feature: u32,
    first_bin: u32,
    // 0 if the node is empty, or may not use it.
    categories: u32,
    // Where the node's part of `order` starts for it, and its words among the dispatch's.
    first_item: u32,
    first_word: u32,
}

// The feature's categories, as a value that compilers know all threads to share.
var<workgroup> category_count: atomic<u32>;
// The number of the best candidate among the feature's own, plus 1.
var<workgroup> chosen: atomic<u32>;

fn load_item(index: u32) -> vec2<u32> {
    return vec2(atomicLoad(&order[index][0]), atomicLoad(&order[index][1]));
}

fn store_item(index: u32, item: vec2<u32>) {
    atomicStore(&order[index][0], item.x);
    atomicStore(&order[index][1], item.y);
}

fn load_feature(node: u32, index: u32, is_filled: bool) -> Feature {
    let items = array(load_item(3u * index), load_item(3u * index + 1u), load_item(3u * index + 2u));
    let first_item = 3u * params.categorical_features + node * params.categorical_bins + items[2].x;
    let categories = select(0u, items[1].x, is_filled & may_use(node, items[0].x));
    return Feature(items[0].x, items[0].y, categories, first_item, node * params.category_words + items[2].y);
}

// Bounds do not apply.
fn sort_key(bin: u32, units: vec2<i32>) -> u32 {
    return f32_key(side_of(bin_sums(bin), params.rule, units, UNBOUNDED).weight);
}

// Equal weights stay in the order of their bins.
fn order_pair(low: u32, high: u32) {
    let a = load_item(low);
    let b = load_item(high);
    if u64_less(b.yx, a.yx) {
        store_item(low, b);
        store_item(high, a);
    }
}

fn store_category(feature: Feature, at: u32, category: u32, units: vec2<i32>) {
    store_item(feature.first_item + at, vec2(sort_key(feature.first_bin + category, units), category));
}

// Puts at least the first `len` categories in order, and the last `len`. No set has any of the others.
fn sort_categories(feature: Feature, count: u32, len: u32, units: vec2<i32>, local: u32) {
    for (var category = local; category < count; category += WORKGROUP_SIZE) {
        store_category(feature, category, category, units);
    }
    storageBarrier();
    let only_ends = count / 4u > len;
    if only_ends {
        gather_ends(feature.first_item, count, len, local);
        for (var item = local; item < 2u * len; item += WORKGROUP_SIZE) {
            let at = select(item, count - 2u * len + item, item >= len);
            store_category(feature, at, load_item(feature.first_item + at).y, units);
        }
        storageBarrier();
    }
    for (var end = 0u; end <= u32(only_ends); end++) {
        sort(feature.first_item + end * (count - len), select(count, len, only_ends), local);
    }
}

fn sorted_category(feature: Feature, from_end: bool, rank: u32) -> u32 {
    return atomicLoad(&order[feature.first_item + select(rank, feature.categories - 1u - rank, from_end)][1]);
}

// Candidate 2c sends category c right, and 2c + 1 all the others. With sorting, candidate j - 1 sends the first
// j right, and n + j - 1 the last j of the n. A thread takes a run of them.
fn best_of_run(feature: Feature, sorted: bool, parent: Parent, local: u32) -> Candidate {
    let second = local % 2u != 0u;
    let count = select(feature.categories, min(feature.categories, params.max_category_set) - 1u, sorted);
    let run_len = divide_up(count, WORKGROUP_SIZE / 2u);
    let first = min(local / 2u * run_len, count);
    let end = min(first + run_len, count);
    // The categories before this one in the order or, without sorting, all of them.
    var gathered = Tally();
    for (var rank = 0u; rank < select(feature.categories, first, sorted) && first < end; rank++) {
        let category = select(rank, sorted_category(feature, second, rank), sorted);
        gathered = tally_add(gathered, bin_tally(feature.first_bin + category));
    }
    var best = Candidate();
    for (var rank = first; rank < end; rank++) {
        var right = bin_tally(feature.first_bin + select(rank, sorted_category(feature, second, rank), sorted));
        if sorted {
            gathered = tally_add(gathered, right);
            right = gathered;
        } else if second {
            right = tally_subtract(gathered, right);
        }
        let left = tally_subtract(parent.total, right);
        let gain = gain_of(parent, left, 0);
        if gain > best.gain {
            let place = 2u * feature.first_bin + select(2u * rank + u32(second), u32(second) * feature.categories + rank, sorted);
            let first_word = params.first_node * params.category_words + feature.first_word;
            best = Candidate(left.sums, gain, place, feature.feature, 0, SPLIT_CATEGORICAL | SPLIT_DEFAULT_LEFT, first_word, 0);
        }
    }
    return best;
}

fn add_to_set(feature: Feature, category: u32) {
    atomicOr(&sets[params.sets_at + feature.first_word + category / 32u], 1u << (category % 32u));
}

fn write_set(feature: Feature, sorted: bool, number: u32, local: u32) {
    if sorted {
        for (var rank = local; rank <= number % feature.categories; rank += WORKGROUP_SIZE) {
            add_to_set(feature, sorted_category(feature, number >= feature.categories, rank));
        }
    } else {
        for (var category = local; category < feature.categories; category += WORKGROUP_SIZE) {
            if (category == number / 2u) == (number % 2u == 0u) {
                add_to_set(feature, category);
            }
        }
    }
}

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>, @builtin(local_invocation_index) local: u32) {
    let node = workgroup_index(id, grid) / params.categorical_features;
    let index = workgroup_index(id, grid) % params.categorical_features;
    if !open_histogram(node) {
        return;
    }
    let total = bin_tally(params.bins);
    let feature = load_feature(node, index, !is_empty(total));
    if local == 0u {
        atomicStore(&category_count, feature.categories);
    }
    let count = workgroupUniformLoad(&category_count);
    let sorted = count >= max(params.max_one_hot, 1u);
    let max_set = params.max_category_set;
    let units = unit_powers(scale);
    let words = divide_up(load_item(3u * index + 1u).x, 32u);
    for (var word = local; word < words; word += WORKGROUP_SIZE) {
        atomicStore(&sets[params.sets_at + feature.first_word + word], 0u);
    }
    storageBarrier();
    if sorted {
        sort_categories(feature, count, max_set, units, local);
    }

    let best = best_of_run(feature, sorted, new_parent(node, total, units, bounds_of(node)), local);
    report_fault();
    if is_elected(local, best) {
        candidates[candidate_index(params, node, params.parts + index)] = best;
        atomicStore(&chosen, select(0u, best.place - 2u * feature.first_bin + 1u, best.gain != 0u));
    }
    workgroupBarrier();
    let number = atomicLoad(&chosen);
    if number != 0u {
        write_set(feature, sorted, number - 1u, local);
    }
}
