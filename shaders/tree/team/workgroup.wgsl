fn own_tile(at: Invocation) -> Tile {
    return find_tile(workgroup_index(at));
}
