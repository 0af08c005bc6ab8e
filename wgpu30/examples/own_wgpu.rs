//! A program that depends on wgpu itself, and hands ringfold its devices. `scripts/check-release` builds it.

use ringfold::{
    Communicator, Error, Gpu, Result,
    grow::{GrowOptions, Grower},
    tree::{BinMatrix, Cuts, Floats, Tree},
};

fn train(comm: &Communicator, adapter: &wgpu::Adapter) -> Result<Vec<Tree>> {
    let (device, queue) =
        pollster::block_on(adapter.request_device(&Default::default())).map_err(Error::other)?;
    let gpu = Gpu::adopt(device, queue)?;
    let rows = 1000 * comm.rank() / comm.size()..1000 * (comm.rank() + 1) / comm.size();
    let values: Vec<_> = rows.flat_map(|row| [(row % 40) as f32, (row / 40) as f32]).collect();
    let floats = Floats::row_major(&values, 2);
    let matrix = BinMatrix::from_floats(&gpu, &Cuts::quantiles(comm, floats, 255, &[])?, floats)?;
    let (mut grower, mut margins) =
        (Grower::new(comm, &matrix, GrowOptions::default())?, gpu.zeros(values.len() / 2)?);
    let round = |_| {
        let errors =
            margins.to_vec()?.into_iter().zip(values.chunks(2)).map(|(margin, row)| margin - row[0] * row[1]);
        grower.grow(&gpu.upload(&errors.map(|error| [error, 1.0]).collect::<Vec<_>>())?, &mut margins)
    };
    (0..5).map(round).collect()
}

fn main() -> Result<()> {
    let adapter = pollster::block_on(wgpu::Instance::default().request_adapter(&Default::default()))
        .map_err(Error::other)?;
    let [one, two] = [1, 2].map(|ranks| ringfold::run_threads(ranks, |comm| train(comm, &adapter)));
    let (one, two) = (one?, two?);
    assert!(one[0][0].nodes.len() > 9 && two.iter().all(|trees| *trees == one[0]));
    println!("two ranks grew the same {} trees as one", one[0].len());
    Ok(())
}
