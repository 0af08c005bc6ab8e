struct Params {
    page: Page,
    nodes: u32,
    categories_at: u32,
    children_at: u32,
    tiles: u32,
}

@group(0) @binding(0) var<uniform> params: Params;
// A copy of the row set, so that rows can go straight to their places, and the gaps need no work.
@group(0) @binding(4) var<storage, read> source: array<u32>;
