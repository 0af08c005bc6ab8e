// An operator that prepares each rank's input once, or finishes the result once.

// The bits of `params.pass_bits`; see `Pass` in `src/reduce/mod.rs`.
const RAW_DST = 1u;
const RAW_SRC = 2u;
const FINISH = 4u;
const ALONE = 8u;

fn apply(a: Lane, b: Lane) -> Lane {
    let left = select(a, prepare(a), (params.pass_bits & RAW_DST) != 0u);
    let right = select(b, prepare(b), (params.pass_bits & RAW_SRC) != 0u);
    let result = select(combine(left, right), left, (params.pass_bits & ALONE) != 0u);
    return select(result, finish(result), (params.pass_bits & FINISH) != 0u);
}
