// An exclusive prefix sum in one workgroup, from `scan_input` to `scan_output`. The output has one
// more entry than the input: the total.

var<workgroup> scan_sums: array<u32, WORKGROUP_SIZE>;

fn scan(local: u32, count: u32) {
    let share = count / WORKGROUP_SIZE + 1u;
    let first = min(local * share, count);
    let end = min(first + share, count);
    var sum = 0u;
    for (var i = first; i < end; i++) {
        sum += scan_input(i);
    }
    scan_sums[local] = sum;
    workgroupBarrier();
    var before = 0u;
    for (var other = 0u; other < local; other++) {
        before += scan_sums[other];
    }
    for (var i = first; i < end; i++) {
        let value = scan_input(i);
        scan_output(i, before);
        before += value;
    }
    if local == WORKGROUP_SIZE - 1u {
        scan_output(count, before);
    }
}
