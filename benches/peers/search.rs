//! Times the search of 256 full nodes. It uses only the released API, so that `scripts/compare` can build
//! it against the release too.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Instant,
};

use ringfold::{
    Gpu, Result, bytemuck,
    tree::{
        BinLayout, BinMatrix, Gradients, HistogramBuilder, NodeRange, RowSet, Split, SplitOptions,
        SplitSearch,
    },
};

const NODES: u32 = 256;
const NODE_ROWS: u32 = 4096;
const FEATURES: u32 = 28;
const ITERATIONS: usize = 7;

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn main() -> Result<()> {
    let (gpu, rows) = (Gpu::open()?, NODES * NODE_ROWS);
    let bins: Vec<_> = (0..rows * FEATURES).map(|index| hash(index) as u8).collect();
    let cut_ptrs: Vec<_> = (0..=FEATURES).map(|feature| 256 * feature).collect();
    let pairs: Vec<_> = (0..rows).map(|row| [f32::from(hash([row; 2]) as i16) / 32768.0, 1.0]).collect();
    let ranges: Vec<NodeRange> =
        (0..NODES).map(|node| (node * NODE_ROWS..(node + 1) * NODE_ROWS).into()).collect();

    let matrix =
        BinMatrix::upload(&gpu, BinLayout::Dense { missing: None }, rows as usize, &cut_ptrs, &bins)?;
    let (rows, ranges) = (RowSet::new(&gpu, rows as usize)?, gpu.upload(&ranges)?);
    let (mut builder, mut gradients) =
        (HistogramBuilder::new(&matrix)?, Gradients::new(gpu.upload(&pairs)?)?);
    let mut histograms = gpu.zeros(ranges.len() * builder.node_len())?;
    gpu.submit(|encoder| {
        gradients.record_local_scale(encoder)?;
        builder.record(encoder, &rows, &gradients, &ranges, &mut histograms)
    })?;
    gpu.synchronize()?;

    let mut search = SplitSearch::new(&matrix, SplitOptions::default())?;
    let (mut splits, mut weights) = (gpu.zeros::<Split>(ranges.len())?, gpu.zeros(2 * ranges.len())?);
    let mut times = Vec::new();
    for _ in 0..ITERATIONS {
        let started = Instant::now();
        gpu.submit(|encoder| {
            search.record(encoder, &gradients, &histograms, None, &mut splits, &mut weights)
        })?;
        gpu.synchronize()?;
        times.push(started.elapsed());
    }
    times.sort();

    let splits = splits.to_vec()?;
    let unsplit = splits.iter().filter(|split| split.is_none()).count();
    let (time_us, digest) = (times[ITERATIONS / 2].as_micros(), hash(bytemuck::cast_slice::<_, u8>(&splits)));
    println!(r#"{{"time_us": {time_us}, "wrong": {unsplit}, "digest": {digest}}}"#);
    Ok(())
}
