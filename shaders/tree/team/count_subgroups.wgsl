var<workgroup> team_total: atomic<u32>;

// The sum of `value` over the members before this one, in some order, and over all. Nothing is assumed
// about which threads form a subgroup.
fn team_count(member: u32, value: u32) -> vec2<u32> {
    if member == 0u {
        atomicStore(&team_total, 0u);
    }
    workgroupBarrier();
    let within = subgroupExclusiveAdd(value);
    let sum = subgroupAdd(value);
    var before = 0u;
    if member == subgroupMin(member) {
        before = atomicAdd(&team_total, sum);
    }
    before = subgroupMax(before);
    workgroupBarrier();
    return vec2(before + within, atomicLoad(&team_total));
}
