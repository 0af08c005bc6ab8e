// Writing rows to their places. `places` is where the next left row and the next right row go, and `sides`
// has their bits, as from `decide`. Each function returns the places for the row after.

#import row_quads, tiles
#needs put_row

// With `all_go`, the row is known to go one way or the other.
fn scatter_row(places: vec2<u32>, row: u32, sides: vec2<u32>, all_go: bool) -> vec2<u32> {
    let side = sides & vec2(1u);
    if all_go || side.x + side.y != 0u {
        put_row(select(places.y, places.x, side.x != 0u), row);
    }
    return places + side;
}

fn scatter_quad(first_places: vec2<u32>, quad: u32, sides: vec2<u32>, all_go: bool) -> vec2<u32> {
    let ids = quad_ids(quad);
    var places = scatter_row(first_places, ids.x, sides, all_go);
    places = scatter_row(places, ids.y, sides >> vec2(1u), all_go);
    places = scatter_row(places, ids.z, sides >> vec2(2u), all_go);
    return scatter_row(places, ids.w, sides >> vec2(3u), all_go);
}

// Up to 8 of this member's quads.
fn scatter(first_places: vec2<u32>, tile: Tile, member: u32, first_turn: u32, turns: u32, sides: vec2<u32>) -> vec2<u32> {
    var places = first_places;
    let going = sides.x | sides.y;
    if countOneBits(going) == 4u * turns {
        for (var turn = 0u; turn < turns; turn++) {
            places = scatter_quad(places, own_quad(tile, member, first_turn + turn), sides >> vec2(4u * turn), true);
        }
    } else {
        for (var turn = 0u; turn < turns && (going >> (4u * turn)) != 0u; turn++) {
            places = scatter_quad(places, own_quad(tile, member, first_turn + turn), sides >> vec2(4u * turn), false);
        }
    }
    return places;
}
