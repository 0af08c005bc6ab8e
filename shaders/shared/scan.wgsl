// Exclusive prefix scans over a workgroup's threads, in two levels. All threads must call them together.

#needs WORKGROUP_SIZE

const SCAN_GROUP = 16u;

var<workgroup> scan_values: array<vec2<u32>, WORKGROUP_SIZE>;
var<workgroup> scan_totals: array<vec2<u32>, WORKGROUP_SIZE / SCAN_GROUP>;

// The pair with the greater x, or `a` in a tie.
fn greater(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return select(a, b, b.x > a.x);
}

fn scan_step(a: vec2<u32>, b: vec2<u32>, adds: bool) -> vec2<u32> {
    return select(greater(a, b), a + b, adds);
}

fn scan(local: u32, value: vec2<u32>, adds: bool) -> vec2<u32> {
    scan_values[local] = value;
    workgroupBarrier();
    var within = vec2(0u);
    for (var other = local - local % SCAN_GROUP; other < local; other++) {
        within = scan_step(within, scan_values[other], adds);
    }
    if local % SCAN_GROUP == SCAN_GROUP - 1u {
        scan_totals[local / SCAN_GROUP] = scan_step(within, value, adds);
    }
    workgroupBarrier();
    var before = vec2(0u);
    for (var group = 0u; group < local / SCAN_GROUP; group++) {
        before = scan_step(before, scan_totals[group], adds);
    }
    return scan_step(before, within, adds);
}

fn sum_before(local: u32, value: u32) -> u32 {
    return scan(local, vec2(value, 0u), true).x;
}

fn greatest_before(local: u32, value: vec2<u32>) -> vec2<u32> {
    return scan(local, value, false);
}
