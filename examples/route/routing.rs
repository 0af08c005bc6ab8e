//! Sending sharded rows down trees, a level at a time.

use std::time::{Duration, Instant};

use ringfold::{
    Communicator, Gpu, ReduceOp, Result,
    tree::{Bin, BinMatrix, Leaves, NodeSplits, Partitioner, RowSet},
};

use crate::{
    case::{Case, Stored, shard},
    forest::Forest,
};

/// The results for the whole case, which every rank holds.
pub struct Routed {
    /// Each row's leaf, tree after tree.
    pub leaf: Vec<u16>,
    pub node_rows: Vec<u64>,
    pub stages: [(&'static str, Duration); 5],
}

pub fn route(comm: &Communicator, gpu: &Gpu, case: &Case, forest: &Forest, stable: bool) -> Result<Routed> {
    let mut stages = ["upload", "partition", "assign leaves", "all-reduce", "all-gather-v"]
        .map(|name| (name, Duration::ZERO));
    let mut clock = Instant::now();
    let mut lap = |stage: usize| {
        gpu.synchronize().map(|()| stages[stage].1 += std::mem::replace(&mut clock, Instant::now()).elapsed())
    };

    let matrix = match case.bin_bytes() {
        1 => upload::<u8>(comm, gpu, case)?,
        2 => upload::<u16>(comm, gpu, case)?,
        _ => upload::<u32>(comm, gpu, case)?,
    };
    let mut partitioner = if stable { Partitioner::stable(&matrix) } else { Partitioner::atomic(&matrix) };
    let (device, mut leaves, mut rows) =
        (comm.device(gpu), Leaves::new(gpu), RowSet::new(gpu, matrix.rows())?);
    let (mut own_leaves, mut all_leaves) = (gpu.zeros::<u32>(matrix.rows())?, gpu.zeros(0)?);
    let (mut leaf, mut node_rows) = (Vec::new(), Vec::new());
    lap(0)?;

    for tree in &forest.trees {
        gpu.submit(|encoder| rows.record_reset(encoder))?;
        let mut counts = vec![0u64; tree.len()];
        let (mut level, mut finished) = (vec![(0, rows.root())], Vec::new());
        while !level.is_empty() {
            level.iter().for_each(|&(node, range)| counts[node] = range.len() as u64);
            finished.extend(level.extract_if(.., |&mut (node, _)| tree[node].children.is_none()));
            let (ranges, splits): (Vec<_>, Vec<_>) =
                level.iter().map(|&(node, range)| (range, tree[node].split)).unzip();
            let children = partitioner
                .partition(&mut rows, NodeSplits::host(&ranges, &splits, &forest.category_words))?;
            level =
                level.iter().filter_map(|&(node, _)| tree[node].children).flatten().zip(children).collect();
        }
        lap(1)?;

        let (ids, ranges): (Vec<_>, Vec<_>) =
            finished.iter().map(|&(node, range)| (node as u32, range)).unzip();
        let (ids, ranges) = (gpu.upload(&ids)?, gpu.upload(&ranges)?);
        gpu.submit(|encoder| leaves.record_assign(encoder, &rows, &ranges, &ids, &mut own_leaves))?;
        lap(2)?;

        let mut counts = gpu.upload(&counts)?;
        device.all_reduce(&mut counts, ReduceOp::Sum)?;
        node_rows.extend(counts.to_vec()?);
        lap(3)?;

        device.all_gather_v(&own_leaves, &mut all_leaves)?;
        leaf.extend(all_leaves.to_vec()?.into_iter().map(|node| node as u16));
        lap(4)?;
    }
    Ok(Routed { leaf, node_rows, stages })
}

/// This rank's rows.
fn upload<B: Bin + Stored>(comm: &Communicator, gpu: &Gpu, case: &Case) -> Result<BinMatrix> {
    let (layout, rows, bins) = (case.layout()?, shard(case.rows, comm), case.tensor::<B>("bins", None)?);
    let stride = bins.len() / case.rows.max(1);
    let own = &bins[rows.start * stride..rows.end * stride];
    BinMatrix::upload(gpu, layout, rows.len(), &case.tensor("cut_ptrs", None)?, own)
}
