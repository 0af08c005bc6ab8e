// For kernels that need only a node's rows. Returns whether there is work on the node.
fn describe(node: u32, range: NodeRange, usable: bool) -> bool {
    return usable;
}
