// Exclusive prefix scans over a workgroup's threads, in two levels. All threads must call them together.

#needs WORKGROUP_SIZE

const SCAN_GROUP = 16u;

// Each thread's value, and then each group's total.
var<workgroup> scan_values: array<array<atomic<u32>, WORKGROUP_SIZE + WORKGROUP_SIZE / SCAN_GROUP>, 2>;

fn store_scanned(index: u32, value: vec2<u32>) {
    atomicStore(&scan_values[0][index], value.x);
    atomicStore(&scan_values[1][index], value.y);
}

fn load_scanned(index: u32) -> vec2<u32> {
    return vec2(atomicLoad(&scan_values[0][index]), atomicLoad(&scan_values[1][index]));
}

// The pair with the greater x, or `a` in a tie.
fn greater(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, b.x > a.x);
}

fn scan_step(a: vec2<u32>, b: vec2<u32>, adds: bool) -> vec2<u32> {
    return select(greater(a, b), a + b, adds);
}

fn scan(local: u32, value: vec2<u32>, adds: bool) -> vec2<u32> {
    store_scanned(local, value);
    workgroupBarrier();
    var within = vec2(0u);
    for (var other = local - local % SCAN_GROUP; other < local; other++) {
        within = scan_step(within, load_scanned(other), adds);
    }
    if local % SCAN_GROUP == SCAN_GROUP - 1u {
        store_scanned(WORKGROUP_SIZE + local / SCAN_GROUP, scan_step(within, value, adds));
    }
    workgroupBarrier();
    var before = vec2(0u);
    for (var group = 0u; group < local / SCAN_GROUP; group++) {
        before = scan_step(before, load_scanned(WORKGROUP_SIZE + group), adds);
    }
    return scan_step(before, within, adds);
}

fn sum_before(local: u32, value: u32) -> u32 {
    return scan(local, vec2(value, 0u), true).x;
}

fn greatest_before(local: u32, value: vec2<u32>) -> vec2<u32> {
    return scan(local, value, false);
}
