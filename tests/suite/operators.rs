//! What each operator computes.

use ringfold::{
    Algorithm, Element, ElementType, Error, ReduceOp, f16,
    oracle::{
        kernels,
        numbers::{self, from_bits, to_bits, with_element},
    },
};

use crate::support::*;

pub fn valid_pairs() -> impl Iterator<Item = (ElementType, ReduceOp)> {
    ElementType::ALL.iter().flat_map(|&element| {
        ReduceOp::ALL.iter().filter(move |op| op.supports(element)).map(move |&op| (element, op))
    })
}

#[test]
fn every_fold_is_right_at_every_alignment() {
    for (element, op) in valid_pairs() {
        for (len, offsets) in [(0, [0, 0]), (1, [3, 0]), (77, [1, 2]), (5003, [0, 0]), (5003, [5, 5])] {
            assert_eq!(
                kernels::fold(gpu(), element, op, len, offsets).unwrap(),
                0,
                "{element} {op} {len} {offsets:?}"
            );
        }
    }
}

#[test]
fn folds_are_right_on_every_path() {
    for (gpu, &element) in
        every_path().into_iter().flat_map(|gpu| ElementType::ALL.iter().map(move |element| (gpu, element)))
    {
        for offsets in [[0, 0], [3, 3], [1, 2]] {
            assert_eq!(
                kernels::fold(gpu, element, ReduceOp::Sum, 300_007 / element.size(), offsets).unwrap(),
                0,
                "{element} {offsets:?}"
            );
        }
    }
}

#[test]
fn a_fold_works_within_one_buffer() {
    let mut bytes = gpu().upload(&[1u8, 2, 3, 10, 20, 30]).unwrap();
    let (low, high) = bytes.view_mut(..).unwrap().split_at(3).unwrap();
    gpu().submit(|encoder| gpu().record_fold(encoder, low, &high, ReduceOp::Sum)).unwrap();
    assert_eq!(bytes.to_vec().unwrap(), [11, 22, 33, 10, 20, 30]);
}

/// The all-reduce of one slice a rank, which must be the same on every rank and in both memories.
fn all_reduce<T: Element>(
    gpu: &ringfold::Gpu,
    algorithm: Algorithm,
    op: ReduceOp,
    inputs: &[Vec<T>],
) -> Vec<u64> {
    let results = job().run_threads(inputs.len(), |comm| {
        let (comm, mut host) = (comm.with_algorithm(algorithm), inputs[comm.rank()].clone());
        let mut device = gpu.upload(&host)?;
        comm.all_reduce(&mut host, op)?;
        comm.device(gpu).all_reduce(&mut device, op)?;
        Ok([host, device.to_vec()?].map(|values| values.into_iter().map(to_bits).collect::<Vec<_>>()))
    });
    let mut results = results.unwrap().into_flattened();
    assert!(
        results.iter().all(|bits| *bits == results[0]),
        "{} {op}: the host, the device or two ranks differ",
        T::TYPE
    );
    results.swap_remove(0)
}

fn one<T: Element>(op: ReduceOp, values: &[T]) -> T {
    from_bits(
        all_reduce(gpu(), Algorithm::Ring, op, &values.iter().map(|&value| vec![value]).collect::<Vec<_>>())
            [0],
    )
}

#[test]
fn the_documented_edge_cases() {
    assert!(one(ReduceOp::Min, &[1.0, f32::NAN, 3.0, 4.0]).is_nan());
    assert!(one(ReduceOp::Max, &[1.0, 2.0, -f64::NAN]).is_nan());
    assert_eq!(one(ReduceOp::Min, &[0.0f32, -0.0]).to_bits(), (-0.0f32).to_bits());
    assert_eq!(one(ReduceOp::Max, &[-0.0f64, 0.0]).to_bits(), 0);
    assert_eq!(one(ReduceOp::Min, &[u64::MAX, (1 << 63) + 5, u64::MAX - 1]), (1 << 63) + 5);
    assert_eq!(one(ReduceOp::Min, &[1 << 63, 7u64]), 7);
    assert_eq!(one(ReduceOp::Sum, &[16384i16, 16384]), i16::MIN);
    assert_eq!(one(ReduceOp::Sum, &[i64::MAX, 2]), i64::MIN + 1);
    assert_eq!(one(ReduceOp::Mean, &[f16::from_f32(60000.0); 4]).to_f32(), 60000.0);
    assert_eq!(one(ReduceOp::Mean, &[f16::MAX; 3]), f16::MAX);
    assert_eq!(one(ReduceOp::SquareSum, &[-3i32]), 9);
    assert_eq!(one(ReduceOp::LogicalOr, &[-8i8]), 1);
    assert_eq!(one(ReduceOp::Sum, &[f32::from_bits(1), f32::from_bits(2)]).to_bits(), 3);
}

/// All pairs of edge values, and then `random` patterns.
fn check_software_arithmetic<T: Element>(gpu: &ringfold::Gpu, ranks: usize, random: usize) {
    let edges = numbers::edges(T::TYPE);
    let paired = |rank: usize| {
        (0..edges.len().pow(2))
            .map(|index| edges[[index / edges.len(), index][rank % 2] % edges.len()])
            .collect::<Vec<_>>()
    };
    let input = |rank| {
        paired(rank)
            .into_iter()
            .chain((0..random).map(|index| numbers::wild(T::TYPE, &edges, rank, index)))
            .map(from_bits::<T>)
            .collect()
    };
    let inputs: Vec<Vec<T>> = (0..ranks).map(input).collect();
    for &op in ReduceOp::ALL.iter().filter(|&&op| op.supports(T::TYPE) && op != ReduceOp::Local) {
        let mut values = Vec::new();
        for (index, actual) in all_reduce(gpu, Algorithm::Ordered, op, &inputs).into_iter().enumerate() {
            values.splice(.., inputs.iter().map(|input| to_bits(input[index])));
            let expected = numbers::reduce(T::TYPE, op, &values);
            assert!(
                numbers::same(T::TYPE, actual, expected),
                "{} {op} of {values:x?} is {expected:x}, not {actual:x}",
                T::TYPE
            );
        }
    }
}

#[test]
fn software_floats_and_paired_integers_equal_the_host_on_a_million_patterns() {
    let gpu = baseline().open().unwrap();
    assert!(!gpu.is_native(ElementType::F64) && !gpu.is_native(ElementType::I64));
    for element in [
        ElementType::F64,
        ElementType::I64,
        ElementType::U64,
        ElementType::F32,
        ElementType::F16,
        ElementType::Bf16,
    ] {
        with_element!(element, T => {
            check_software_arithmetic::<T>(&gpu, 2, if element.size() == 8 { 1_000_000 } else { 200_000 });
            check_software_arithmetic::<T>(&gpu, 3, 20_000);
        });
    }
}

#[test]
fn ring_sums_meet_the_error_bound_and_repeat_exactly() {
    const RANKS: usize = 5;
    let value = |rank: usize, index: usize| {
        (ringfold::oracle::mix((index * RANKS + rank) as u64) as i32) as f32 / 7e3
    };
    let inputs: Vec<Vec<f32>> =
        (0..RANKS).map(|rank| (0..50_000).map(|index| value(rank, index)).collect()).collect();
    let sums = all_reduce(gpu(), Algorithm::Ring, ReduceOp::Sum, &inputs);
    assert_eq!(sums, all_reduce(gpu(), Algorithm::Ring, ReduceOp::Sum, &inputs));
    for (index, &sum) in sums.iter().enumerate() {
        let terms = (0..RANKS).map(|rank| f64::from(value(rank, index)));
        let error = (f64::from(from_bits::<f32>(sum)) - terms.clone().sum::<f64>()).abs();
        assert!(error <= RANKS as f64 * f64::from(f32::EPSILON) / 2.0 * terms.map(f64::abs).sum::<f64>());
    }
}

#[test]
fn invalid_pairs_are_errors() {
    let is_invalid = |element: ElementType, op: ReduceOp| {
        if element.is_float() { ["bit", "log"].contains(&&op.to_string()[..3]) } else { op == ReduceOp::Mean }
    };
    let pairs =
        ElementType::ALL.iter().flat_map(|&element| ReduceOp::ALL.iter().map(move |&op| (element, op)));
    let invalid: Vec<_> = pairs.filter(|&(element, op)| is_invalid(element, op)).collect();
    assert_eq!((invalid.len(), valid_pairs().count()), (28, 116));
    job().run_threads(2, |comm| {
        for &(element, op) in &invalid {
            with_element!(element, T => {
                assert_error!(comm.all_reduce(&mut [from_bits::<T>(1)], op), Error::UnsupportedOp { .. });
                assert_error!(comm.device(gpu()).all_reduce(&mut gpu().zeros::<T>(0)?, op), Error::UnsupportedOp { .. });
            });
        }
        Ok(())
    }).unwrap();
}
