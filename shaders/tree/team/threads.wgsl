// Teams that never wait for each other, several to a workgroup.
fn own_tile(grid: Grid, local: u32) -> Tile {
    return find_tile(thread_index(grid, local) / TEAM_SIZE);
}
