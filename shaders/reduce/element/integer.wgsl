// Integers of up to 32 bits, each in the low BITS of a lane. Higher bits of a result are ignored.

alias Lane = u32;

fn add(a: Lane, b: Lane) -> Lane { return a + b; }
fn multiply(a: Lane, b: Lane) -> Lane { return a * b; }
fn truth(a: Lane) -> Lane { return u32(a != 0u); }

fn less(a: Lane, b: Lane) -> bool {
    let sign = SIGNED << (BITS - 1u);
    return (a ^ sign) < (b ^ sign);
}

fn or_nan(result: Lane, a: Lane, b: Lane) -> Lane { return result; }
