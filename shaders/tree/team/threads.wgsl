// Teams that never wait for each other, several to a workgroup.
fn own_tile(at: Invocation) -> Tile {
    return find_tile(thread_index(at) / TEAM_SIZE);
}
