fn own_tile(at: Invocation) -> Tile {
    return find_tile(thread_index(at));
}
