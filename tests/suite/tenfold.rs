//! Ten times the work takes about ten times as long. The tests count, and `scripts/stress` runs those that time.

use std::time::Instant;

use ringfold::{
    ReduceOp, Result,
    grow::Alone,
    oracle::mix,
    tree::{Cuts, Floats, Forest, Node, Predictor, Tree},
};

use crate::support::*;

/// Tree t sends the rows up to t left.
fn stumps(trees: usize) -> Result<Forest> {
    let mut forest = Forest::new(1, &[0.0; 3])?;
    for tree in 0..trees {
        let root = Node::numeric(0, tree as f32 + 0.5, true, [1, 2]);
        forest.push(Tree::new(vec![root, Node::leaf(0.0), Node::leaf(1.0)]), tree % 3)?;
    }
    Ok(forest)
}

#[test]
fn each_tree_takes_one_dispatch_for_its_leaves_however_many_there_are() -> Result<()> {
    let limits = ringfold::wgpu::Limits { max_storage_buffer_binding_size: 64 << 10, ..Default::default() };
    let (gpu, values) = (builder().limits(limits).open()?, Vec::from_iter((0..1000).map(|row| row as f32)));
    for trees in [30, 300] {
        let before = gpu.stats().dispatches;
        let leaves = Predictor::new(&gpu, &stumps(trees)?).leaves(Floats::row_major(&values, 1))?;
        assert!(
            leaves
                .into_iter()
                .eq((0..trees).flat_map(|tree| (0..1000).map(move |row| 1 + u32::from(row > tree))))
        );
        assert_eq!(gpu.stats().dispatches - before, trees as u64);
    }
    Ok(())
}

/// `prepare` gives the work of a size. It prints the best of three runs.
fn time<W: FnMut() -> Result<()>>(
    name: &str,
    size: usize,
    prepare: impl Fn(usize) -> Result<W>,
) -> Result<()> {
    let seconds = |size| {
        let mut work = prepare(size)?;
        (0..3).try_fold(f64::MAX, |best, _| {
            let started = Instant::now();
            work().map(|()| best.min(started.elapsed().as_secs_f64()))
        })
    };
    let (short, long) = (seconds(size)?, seconds(10 * size)?);
    println!(
        "{name}: {size} take {short:.3} s, and ten times as many {long:.3} s: {:.1} times as long",
        long / short
    );
    Ok(())
}

#[test]
#[ignore = "a benchmark; scripts/stress runs it"]
fn times() -> Result<()> {
    time("Trees, for the leaves of 20,000 rows", 1000, |trees| {
        let (mut predictor, values) = (Predictor::new(gpu(), &stumps(trees)?), vec![500.0; 20_000]);
        Ok(move || {
            predictor.leaves(Floats::row_major(&values, 1)).map(|leaves| assert_eq!(leaves.last(), Some(&1)))
        })
    })?;
    time("CSR rows and features, for their cuts", 100_000, |size| {
        let (row_ptrs, width) = (Vec::from_iter((0..=size).map(|row| 10 * row)), size as u64 / 10);
        let columns =
            Vec::from_iter((0..10 * size as u64).map(|at| (at % 10 * width + mix(at) % width) as u32));
        let values = Vec::from_iter((0..10 * size as u64).map(|at| (mix(!at) % 1000) as f32));
        Ok(move || {
            let cuts = Cuts::quantiles(&Alone, Floats::csr(&row_ptrs, &columns, &values, size), 255, &[])?;
            assert!(cuts.values().len() > 9 * size);
            Ok(())
        })
    })?;
    time("Groups, with a pending call each", 1000, |groups| {
        let ranks = job().local_ranks(2)?;
        let splits: Vec<_> =
            ranks.iter().flat_map(|comm| (0..groups).map(|_| comm.start_split(0, 0))).collect();
        let groups = splits.into_iter().map(|split| Ok(split.wait()?)).collect::<Result<Vec<_>>>()?;
        Ok(move || {
            let calls: Vec<_> =
                groups.iter().map(|group| group.start_all_reduce([1u32], ReduceOp::Sum)).collect();
            calls.into_iter().try_for_each(|call| Ok(call.wait().map(|sum| assert_eq!(sum, [2]))?))
        })
    })
}
