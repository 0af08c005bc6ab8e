// What the native and the paired 64-bit integers share.

alias Lane = U64;

fn truth(a: Lane) -> Lane { return U64(u32(!u64_is_zero(a)), 0u); }

fn less(a: Lane, b: Lane) -> bool {
    let sign = U64(0u, SIGNED << 31u);
    return u64_less(a ^ sign, b ^ sign);
}

fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane { return result; }
