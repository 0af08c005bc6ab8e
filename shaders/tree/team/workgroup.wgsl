// A team that is a whole workgroup. Its tile is uniform, so it may use barriers.
fn own_tile(grid: Grid, local: u32) -> Tile {
    return find_tile(workgroup_index(grid));
}
