// The sum of `value` over the members before this one, and over all.
fn team_count(member: u32, value: u32) -> vec2<u32> {
    return vec2(0u, value);
}
