//! One step of gradient descent with momentum, with the optimiser's state sharded.
//!
//! Four ranks form two groups of two. A group reduce-scatters its gradients, the ranks that hold the
//! same shard add theirs up, each updates its shard, and the group gathers the new weights.

use ringfold::{Communicator, Gpu, ReduceOp, Result, ShardLayout};

const RANKS: usize = 4;
const LEN: usize = 1001;
const RATE: f32 = 0.125;
const MOMENTUM: f32 = 0.5;

// Small multiples of powers of two, so that the sums are exact in any order.
fn weight(index: usize) -> f32 {
    (index % 17) as f32 - 8.0
}

fn velocity(index: usize) -> f32 {
    (index % 5) as f32 / 4.0
}

fn gradient(rank: usize, index: usize) -> f32 {
    ((index * (rank + 3)) % 11) as f32 - 5.0
}

fn step(comm: &Communicator) -> Result<Vec<f32>> {
    let gpu = Gpu::for_local_rank(comm.local_rank())?;
    let (group, same_shard) = (comm.group(1, 2)?, comm.group(2, 2)?);
    let (within, across) = (group.device(&gpu), same_shard.device(&gpu));
    let layout = ShardLayout::new::<f32>(LEN, group.size())?;
    let shard_of = |value: &dyn Fn(usize) -> f32| {
        let mut shard: Vec<_> = layout.range(group.rank()).map(value).collect();
        shard.resize(layout.shard_len(), 0.0);
        gpu.upload(&shard)
    };
    let (mut weights, mut velocities) = (shard_of(&weight)?, shard_of(&velocity)?);
    let gradients = gpu.upload(&(0..LEN).map(|index| gradient(comm.rank(), index)).collect::<Vec<_>>())?;

    let mut summed = gpu.zeros(layout.shard_len())?;
    within.reduce_scatter_shards([(layout, &gradients, &mut summed)], ReduceOp::Sum)?;
    across.all_reduce(&mut summed, ReduceOp::Sum)?;

    let (momentum, mut change) = (shard_of(&|_| MOMENTUM)?, shard_of(&|_| -RATE)?);
    gpu.submit(|encoder| {
        gpu.record_fold(encoder, &mut velocities, &momentum, ReduceOp::Prod)?;
        gpu.record_fold(encoder, &mut velocities, &summed, ReduceOp::Sum)?;
        gpu.record_fold(encoder, &mut change, &velocities, ReduceOp::Prod)?;
        gpu.record_fold(encoder, &mut weights, &change, ReduceOp::Sum)
    })?;

    let mut all_weights = gpu.zeros(LEN)?;
    within.all_gather_shards([(layout, &weights, &mut all_weights)])?;
    all_weights.to_vec()
}

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::default().default_filter_or("ringfold=warn"));
    let total = |index| (0..RANKS).map(|rank| gradient(rank, index)).sum::<f32>();
    let unsharded: Vec<_> =
        (0..LEN).map(|index| weight(index) - RATE * (MOMENTUM * velocity(index) + total(index))).collect();
    for weights in ringfold::run_threads(RANKS, step)? {
        assert_eq!(weights, unsharded);
    }
    println!("on all {RANKS} ranks, all {LEN} weights equal the unsharded step's");
    Ok(())
}
