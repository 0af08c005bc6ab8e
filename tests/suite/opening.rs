//! Devices are opened on one instance, and are opened and destroyed one at a time.

use std::{
    any::Any,
    sync::{Barrier, atomic::Ordering::SeqCst},
};

use ringfold::{
    ArrayView, Communicator, ElementType, Gpu, ReduceOp, Result, Timer,
    grow::{Alone, GrowOptions, Grower},
    oracle::scene::{Layout, Scene},
    tree::{BinMatrix, Leaves, NodeSplits, Partitioner, RowSet, Split},
    wgpu,
};

use crate::{
    loaders::{Loader, counter},
    support::*,
};

fn matrix(gpu: &Gpu) -> Result<BinMatrix> {
    Scene::new(8, &[4], 0, 1).upload(gpu, Layout::Dense, 8)
}

/// Makes something that holds the device, and has been used.
type Holder = fn(&Gpu, &Communicator) -> Result<Box<dyn Any>>;

const HOLDERS: [Holder; 10] = [
    |gpu, _| Ok(Box::new(gpu.clone())),
    |gpu, _| Ok(Box::new(gpu.upload(&[1u8])?)),
    |gpu, _| Ok(Box::new(ArrayView::new(gpu, gpu.zeros::<u8>(4)?.raw(), ElementType::U8, &[4])?)),
    |gpu, _| Ok(Box::new(Timer::new(gpu)?)),
    |gpu, _| Ok(Box::new(matrix(gpu)?)),
    |gpu, _| {
        let (mut partitioner, mut rows) = (Partitioner::stable(&matrix(gpu)?), RowSet::new(gpu, 8)?);
        partitioner
            .partition(&mut rows, NodeSplits::host(&[(0..8).into()], &[Split::numeric(0, 1, true)], &[]))?;
        Ok(Box::new(partitioner))
    },
    |gpu, _| {
        let (mut leaves, rows) = (Leaves::new(gpu), RowSet::new(gpu, 8)?);
        let (ranges, ids, mut of_row) = (gpu.upload(&[rows.root()])?, gpu.upload(&[1])?, gpu.zeros(8)?);
        gpu.submit(|encoder| leaves.record_assign(encoder, &rows, &ranges, &ids, &mut of_row))?;
        Ok(Box::new(leaves))
    },
    |gpu, _| {
        let mut grower = Grower::new(&Alone, &matrix(gpu)?, GrowOptions::default())?;
        grower.grow(&gpu.upload(&[[1.0; 2]; 8])?, &mut gpu.zeros(8)?)?;
        Ok(Box::new(grower))
    },
    |gpu, comm| {
        let device = comm.device(gpu);
        device.all_reduce(&mut gpu.upload(&[1u32; 100])?, ReduceOp::Sum)?;
        Ok(Box::new(device))
    },
    // This device opens, and is then refused.
    |_, _| Ok(Box::new(baseline().limits(wgpu::Limits::downlevel_webgl2_defaults()).open().unwrap_err())),
];

/// The scenario `open and close`. Two threads have each kind of holder, as the last thing of their device.
pub fn open_and_close() -> Result<String> {
    let all_hold = Barrier::new(2 * HOLDERS.len());
    job().run_threads(2 * HOLDERS.len(), |comm| {
        let holder = HOLDERS[comm.rank() / 2](&builder().open()?, &comm.split(comm.rank() / 2, 0)?);
        all_hold.wait();
        holder.map(drop)
    })?;
    Ok(format!("{:?}", [c"instances", c"devices", c"overlaps"].map(|name| counter(name).load(SeqCst))))
}

#[test]
fn threads_share_one_instance_and_never_open_or_destroy_at_once() {
    assert_eq!(Loader::build("lingering").outcome("open and close", &[]), "[1, 0, 0]");
}
