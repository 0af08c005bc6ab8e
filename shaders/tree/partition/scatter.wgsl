// Writing rows to their places. Both kernels use this.

@group(0) @binding(6) var<storage, read_write> rows: array<u32>;

// `places` is where the next left row and the next right row go. Returns them for the row after.
fn scatter_row(places: vec2<u32>, row: u32, sides: vec2<u32>) -> vec2<u32> {
    let side = sides & vec2(1u);
    if side.x + side.y != 0u {
        put_row(select(places.y, places.x, side.x != 0u), row);
    }
    return places + side;
}

fn scatter_quad(places: vec2<u32>, quad: u32, sides: vec2<u32>) -> vec2<u32> {
    let ids = source[quad];
    let after_two = scatter_row(scatter_row(places, ids.x, sides), ids.y, sides >> vec2(1u));
    return scatter_row(scatter_row(after_two, ids.z, sides >> vec2(2u)), ids.w, sides >> vec2(3u));
}
