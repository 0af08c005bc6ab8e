var<workgroup> team_sums: array<u32, TEAM_SIZE>;

// The sum of `value` over the members before this one, and over all.
fn team_count(member: u32, value: u32) -> vec2<u32> {
    var sum = value;
    team_sums[member] = sum;
    for (var distance = 1u; distance < TEAM_SIZE; distance *= 2u) {
        workgroupBarrier();
        sum += select(0u, team_sums[member - min(distance, member)], member >= distance);
        workgroupBarrier();
        team_sums[member] = sum;
    }
    workgroupBarrier();
    return vec2(sum - value, team_sums[TEAM_SIZE - 1u]);
}
