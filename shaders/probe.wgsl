// Never run: binding a buffer to it shows whether the buffer is alive and on this device.

@group(0) @binding(0) var<storage, read_write> word: u32;

@compute @workgroup_size(1)
fn main() {}
