// For the `f16` mean: rounding must not carry a mean of finite values past the largest one.
fn combine(a: Lane, b: Lane) -> Lane {
    let sum = add(a, b);
    let finite = max(a & 0x7fffu, b & 0x7fffu) < 0x7c00u;
    return sum - u32(finite & ((sum & 0x7fffu) == 0x7c00u));
}
