fn widen(a: u32) -> u32 { return a; }
fn narrow(a: u32) -> u32 { return a; }
