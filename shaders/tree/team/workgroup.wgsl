// A team that is a whole workgroup. Its tile is uniform, so it may use barriers.
fn own_tile(id: vec3<u32>, grid: vec3<u32>, local: u32) -> Tile {
    return find_tile(workgroup_index(id, grid));
}
