//! Groups, shards and fusion.

use ringfold::{
    Algorithm, Communicator, ElementType, Error, ReduceOp, Result, ShardLayout, f16, oracle::numbers,
};

use crate::support::*;

fn members(group: &Communicator, comm: &Communicator) -> Result<Vec<usize>> {
    let mut all = vec![0; group.size()];
    group.all_gather(&[comm.rank()], &mut all)?;
    assert_eq!(all[group.rank()], comm.rank());
    Ok(all)
}

#[test]
fn strided_groups_have_the_documented_members() {
    let groups =
        |ranks, stride, size| job().run_threads(ranks, |comm| members(&comm.group(stride, size)?, comm));
    assert_eq!(groups(4, 1, 2).unwrap(), [[0, 1], [0, 1], [2, 3], [2, 3]]);
    assert_eq!(groups(4, 2, 2).unwrap(), [[0, 2], [1, 3], [0, 2], [1, 3]]);
    assert_eq!(groups(4, 2, 1).unwrap(), [[0], [1], [2], [3]]);
    let many = groups(18, 2, 3).unwrap();
    assert_eq!(
        [&many[4], &many[1], &many[8], &many[17]],
        [&[0, 2, 4], &[1, 3, 5], &[6, 8, 10], &[13, 15, 17]]
    );
    for (ranks, stride, size) in [(12, 4, 2), (4, 3, 1), (4, 0, 2), (4, 1, 0), (4, usize::MAX, 2)] {
        assert_error!(groups(ranks, stride, size), Error::InvalidGrouping { .. });
    }
}

#[test]
fn groups_split_nest_and_run_at_the_same_time() {
    let odd_ranks_done = std::sync::Barrier::new(8);
    let nested = job().run_threads(8, |comm| {
        let half = comm.split(comm.rank() % 2, 100 - comm.rank())?;
        // The even ranks wait outside any call, so the odd ones must not need them.
        let _ = (comm.rank() % 2 == 0).then(|| odd_ranks_done.wait());
        let pair = half.group(1, 2)?;
        let mut sum = gpu().upload(&[comm.rank() as u32])?;
        pair.device(gpu()).all_reduce(&mut sum, ReduceOp::Sum)?;
        let _ = (comm.rank() % 2 == 1).then(|| odd_ranks_done.wait());
        comm.barrier()?;
        Ok((members(&half, comm)?, members(&pair, comm)?, sum.to_vec()?[0]))
    });
    let nested = nested.unwrap();
    assert_eq!(
        [&nested[0], &nested[7]],
        [&(vec![6, 4, 2, 0], vec![2, 0], 2), &(vec![7, 5, 3, 1], vec![7, 5], 12)]
    );
}

#[test]
fn calls_in_different_groups_never_pair_up() {
    for outcome in outcomes(&job(), 2, |comm| [comm.group(1, 2)?, comm.group(1, 2)?][comm.rank()].barrier()) {
        assert!(outcome.unwrap_err().to_string().contains("disagree on the group"));
    }
}

#[test]
fn layouts_pad_and_link() {
    let (half, single) = (ShardLayout::new::<f16>(70, 4).unwrap(), ShardLayout::new::<f32>(70, 4).unwrap());
    assert_eq!((half.shard_len(), single.shard_len(), single.link(half).unwrap()), (32, 24, half));
    assert_eq!([0, 1, 2, 3, 4].map(|rank| half.range(rank)), [0..18, 18..36, 36..53, 53..70, 70..70]);
    assert_error!(half.link(ShardLayout::new::<f32>(71, 4).unwrap()), Error::LengthMismatch { .. });
    assert_error!(half.link(ShardLayout::new::<f32>(70, 2).unwrap()), Error::InvalidArgument { .. });
    assert_error!(ShardLayout::with_grain(1, 0, 1), Error::InvalidArgument { .. });
    assert_error!(ShardLayout::with_grain(usize::MAX, 3, 8), Error::LimitExceeded { .. });
}

#[test]
fn tensors_of_any_length_scatter_and_gather_fused() {
    for (ranks, grain, lens) in [
        (1, 4, vec![5]),
        (4, 1, vec![30]),
        (3, 1, vec![1, 0, 2, 7]),
        (4, 32, vec![3001, 0, 1, 30, 777]),
        (2, 1, vec![]),
    ] {
        small_job()
            .run_threads(ranks, |comm| {
                let gpu = every_path()[comm.rank() % 3];
                let layouts = lens
                    .iter()
                    .map(|&len| ShardLayout::with_grain(len, ranks, grain))
                    .collect::<Result<Vec<_>>>()?;
                let times = |factor: usize| -> Vec<Vec<u8>> {
                    lens.iter().map(|&len| (0..len).map(|at| ((at + len) * factor) as u8).collect()).collect()
                };
                let (mut tensors, sums) = (times(comm.rank() + 1), times(ranks * (ranks + 1) / 2));
                let mut shards: Vec<_> =
                    layouts.iter().map(|layout| vec![0xff; layout.shard_len()]).collect();
                let upload =
                    |all: &[Vec<u8>]| all.iter().map(|values| gpu.upload(values)).collect::<Result<Vec<_>>>();
                let (device, mut device_tensors, mut device_shards) =
                    (comm.device(gpu), upload(&tensors)?, upload(&shards)?);
                let each = || layouts.iter().copied();

                comm.reduce_scatter_shards(
                    each()
                        .zip(&tensors)
                        .zip(&mut shards)
                        .map(|((layout, tensor), shard)| (layout, &tensor[..], &mut shard[..])),
                    ReduceOp::Sum,
                )?;
                device.reduce_scatter_shards(
                    each()
                        .zip(&device_tensors)
                        .zip(&mut device_shards)
                        .map(|((layout, tensor), shard)| (layout, tensor, shard)),
                    ReduceOp::Sum,
                )?;
                comm.all_gather_shards(
                    each()
                        .zip(&shards)
                        .zip(&mut tensors)
                        .map(|((layout, shard), tensor)| (layout, &shard[..], &mut tensor[..])),
                )?;
                device.all_gather_shards(
                    each()
                        .zip(&device_shards)
                        .zip(&mut device_tensors)
                        .map(|((layout, shard), tensor)| (layout, shard, tensor)),
                )?;
                for (index, layout) in each().enumerate() {
                    let mut shard = sums[index][layout.range(comm.rank())].to_vec();
                    shard.resize(layout.shard_len(), 0);
                    assert_eq!([&shards[index], &device_shards[index].to_vec()?], [&shard; 2]);
                    assert_eq!([&tensors[index], &device_tensors[index].to_vec()?], [&sums[index]; 2]);

                    let (mut gathered, mut whole) = (vec![0; shard.len() * ranks], vec![0; lens[index]]);
                    comm.all_gather(&shard, &mut gathered)?;
                    let (device_gathered, mut device_whole) = (gpu.upload(&gathered)?, gpu.upload(&whole)?);
                    layout.assemble(&gathered, &mut whole)?;
                    gpu.submit(|encoder| {
                        layout.record_assemble(encoder, &device_gathered, &mut device_whole)
                    })?;
                    assert_eq!([&whole, &device_whole.to_vec()?], [&sums[index]; 2]);
                }
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn fused_and_separate_ordered_all_reduces_give_the_same_bits() {
    let edges = numbers::edges(ElementType::F32);
    small_job()
        .run_threads(3, |comm| {
            let (comm, gpu) = (comm.with_algorithm(Algorithm::Ordered), gpu());
            let value =
                |index| f32::from_bits(numbers::wild(ElementType::F32, &edges, comm.rank(), index) as u32);
            let mut separate = [1, 0, 17, 2000, 333].map(|len| (len..2 * len).map(value).collect::<Vec<_>>());
            let (mut fused, mut on_device) = (
                separate.clone(),
                separate.iter().map(|values| gpu.upload(values)).collect::<Result<Vec<_>>>()?,
            );
            separate.iter_mut().try_for_each(|values| comm.all_reduce(values, ReduceOp::Sum))?;
            comm.all_reduce_fused(fused.iter_mut().map(Vec::as_mut_slice), ReduceOp::Sum)?;
            comm.device(gpu).all_reduce_fused(&mut on_device, ReduceOp::Sum)?;
            let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
            for ((separate, fused), on_device) in separate.iter().zip(&fused).zip(&on_device) {
                assert_eq!([bits(fused), bits(&on_device.to_vec()?)], [bits(separate), bits(separate)]);
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn one_function_takes_either_communicator() {
    fn ranks<M: ringfold::Poller + ringfold::RootPasses<[u8]>>(
        comm: &ringfold::Communicator<M>,
    ) -> Result<[u8; 2]> {
        let mut all = [9; 2];
        comm.gather(&[comm.rank() as u8], (comm.rank() == 0).then_some(&mut all[..]), 0)?;
        Ok(all)
    }
    assert_eq!(job().run_threads(2, ranks).unwrap(), [[0, 1], [9, 9]]);
    std::thread::scope(|scope| {
        let shared = ringfold::local_ranks(2).unwrap().into_iter();
        let threads: Vec<_> = shared.map(|comm| scope.spawn(move || ranks(&comm).unwrap())).collect();
        assert_eq!(
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap())),
            [[0, 1], [9, 9]]
        );
    });
}

#[test]
fn a_device_handle_keeps_its_device_with_an_algorithm() {
    let sums = job().run_threads(3, |comm| {
        let peers = comm.device(gpu()).clone().with_algorithm(Algorithm::Ordered);
        let (own, mut sum) = (gpu().upload(&[[1e8f32, -1e8, 1.0][comm.rank()]])?, gpu().zeros(1)?);
        peers.reduce(&own, (comm.rank() == 0).then_some(&mut sum), ReduceOp::Sum, 0)?;
        sum.to_vec()
    });
    assert_eq!(sums.unwrap(), [[1.0], [0.0], [0.0]]);
}

#[test]
fn fused_tensors_must_match_one_by_one() {
    for outcome in outcomes(&job(), 2, |comm| {
        comm.all_reduce_fused(<[_; 2]>::from([0u8; 5].split_at_mut(2 + comm.rank())), ReduceOp::Sum)
    }) {
        assert_error!(outcome, Error::CallMismatch { field: "layout", .. });
    }
}
