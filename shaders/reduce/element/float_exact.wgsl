// Binary32 arithmetic that gives the same bits on every driver.

fn wide_add(a: u32, b: u32) -> u32 { return f32_add(a, b); }
fn wide_multiply(a: u32, b: u32) -> u32 { return f32_multiply(a, b); }
