// The atomic partition: a tile claims its places with two atomics, left rows from the front of the
// node and right rows from the back. The cursors are the children's own inner bounds.

struct Cursors {
    begin: atomic<u32>,
    end: atomic<u32>,
}

@group(0) @binding(7) var<storage, read_write> children: array<Cursors>;

@compute @workgroup_size(WORKGROUP_SIZE)
fn main(at: Invocation) {
    let tile = own_tile(at);
    let member = team_member(at);
    let sides = decide(tile.node, tile.begin + member, TEAM_SIZE, strided_rows(tile, member));
    let counted = team_count(member, pack_counts(sides));
    let counts = unpack_counts(counted.y);
    var starts = vec2(0u);
    if member == 0u && counted.y != 0u {
        let left = params.children_at + 2u * tile.node;
        starts = vec2(atomicAdd(&children[left].end, counts.x), atomicSub(&children[left + 1u].begin, counts.y) - counts.y);
    }
    scatter(member, tile.begin + member, TEAM_SIZE, sides, unpack_counts(counted.x), Runs(team_share(member, starts), counts));
}
