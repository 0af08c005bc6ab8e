fn put_row(place: u32, row: u32) {
    rows[place] = row;
}
