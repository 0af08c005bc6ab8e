// Arithmetic on one integer of BITS bits. A short one is in the low bits of its lane, and the higher bits of
// a result are ignored.

#needs BITS, params

#if BITS == 64
#import u64

alias Lane = U64;

#if NATIVE
#import u64_native

fn add(a: Lane, b: Lane) -> Lane { return u64_split(u64_join(a) + u64_join(b)); }
fn multiply(a: Lane, b: Lane) -> Lane { return u64_split(u64_join(a) * u64_join(b)); }
#else
fn add(a: Lane, b: Lane) -> Lane { return u64_add(a, b); }
fn multiply(a: Lane, b: Lane) -> Lane { return multiply_wide(a.x, b.x) + U64(0u, a.x * b.y + a.y * b.x); }
#endif

fn truth(a: Lane) -> Lane { return U64(u32(!u64_is_zero(a)), 0u); }

fn less(a: Lane, b: Lane) -> bool {
    let sign = U64(0u, params.is_signed << 31u);
    return u64_less(a ^ sign, b ^ sign);
}
#else
alias Lane = u32;

fn add(a: Lane, b: Lane) -> Lane { return a + b; }
fn multiply(a: Lane, b: Lane) -> Lane { return a * b; }
fn truth(a: Lane) -> Lane { return u32(a != 0u); }

fn less(a: Lane, b: Lane) -> bool {
    let sign = params.is_signed << (BITS - 1u);
    return (a ^ sign) < (b ^ sign);
}
#endif

fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane { return result; }
