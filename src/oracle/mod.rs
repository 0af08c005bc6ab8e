//! Right answers, worked out with none of the library's code, and the workloads that they check.
//!
//! This is not part of the API, and may change in any release. It is in the library only so that the
//! command, the tests and the benchmarks of one package can share it.

#![allow(missing_docs, missing_debug_implementations, reason = "not API")]

pub mod growth;
pub mod kernels;
pub mod loaded;
pub mod numbers;
pub mod plain_kernel;
pub mod scene;
pub mod table;
pub mod training;
pub mod trial;
pub mod workload;

/// SplitMix64's output function: a well-mixed number for each input.
pub fn mix(seed: u64) -> u64 {
    let mut x = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// The positions at which two lists differ, or where only one has a value.
pub fn count_wrong<T: PartialEq>(actual: &[T], expected: &[T]) -> usize {
    actual.iter().zip(expected).filter(|(a, b)| a != b).count() + actual.len().abs_diff(expected.len())
}
