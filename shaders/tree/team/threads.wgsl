// Teams that never wait for each other, several to a workgroup.
fn own_tile(id: vec3<u32>, grid: vec3<u32>, local: u32) -> Tile {
    return find_tile(thread_index(id, grid, local) / TEAM_SIZE);
}
