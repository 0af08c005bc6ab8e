//! Every collective gives the right answer.

use ringfold::{
    Algorithm, Communicator, ElementType, Error, Gpu, ReduceOp, Result,
    oracle::{
        loaded::Rank,
        trial::{Collective, Trial},
    },
    wgpu::BufferUsages,
};

use crate::{operators::valid_pairs, support::*};

fn check(rank: Rank<'_>, trial: Trial) -> Result<()> {
    assert_eq!(trial.wrong(rank)?, 0, "{trial:?} on {} ranks", rank.comm.size());
    Ok(())
}

/// With [`small_job`], the last length takes several segments a chunk, and an odd number of bytes.
fn lengths(ranks: usize, element: ElementType) -> [usize; 6] {
    [0, 1, ranks - 1, ranks, ranks + 1, (1100 * ranks / element.size()) | 1]
}

fn every_pair(comm: &Communicator, gpu: Option<&Gpu>) -> Result<()> {
    let (rank, ranks) = (Rank { comm, gpu }, comm.size());
    for (element, op) in valid_pairs() {
        let trial = |collective, count| Trial { margin: 1, ..Trial::new(collective, element, op, count) };
        lengths(ranks, element)
            .into_iter()
            .try_for_each(|count| check(rank, trial(Collective::AllReduce, count)))?;
        for count in [1, 601 / element.size()].into_iter().filter(|_| ranks <= 5) {
            check(rank, trial(Collective::AllReduceInto, count))?;
            check(rank, trial(Collective::ReduceScatter, count))?;
            (0..ranks)
                .try_for_each(|root| check(rank, Trial { root, ..trial(Collective::Reduce, count) }))?;
        }
    }
    Ok(())
}

fn every_move(comm: &Communicator, gpu: Option<&Gpu>) -> Result<()> {
    let rank = Rank { comm, gpu };
    for (&element, count) in ElementType::ALL
        .iter()
        .flat_map(|element| [0, 1, 3, 1301 / element.size()].map(|count| (element, count)))
    {
        let trial = |collective| Trial { margin: 1, ..Trial::new(collective, element, ReduceOp::Sum, count) };
        for collective in Collective::MOVING {
            // Moves take any type alike, so one is enough to try every root of each.
            let every_root =
                collective == Collective::Broadcast || (collective.has_root() && element.size() == 2);
            (0..if every_root { comm.size() } else { 1 })
                .try_for_each(|root| check(rank, Trial { root, ..trial(collective) }))?;
        }
    }
    Ok(())
}

/// Every collective on both paths, with every algorithm, aligned and not.
pub fn every_shape(comm: &Communicator, gpu: Option<&Gpu>, host_fold: bool, long_bytes: usize) -> Result<()> {
    let pairs = [
        (ElementType::U8, ReduceOp::Sum),
        (ElementType::I64, ReduceOp::SquareSum),
        (ElementType::F32, ReduceOp::Mean),
    ];
    for (algorithm, margin) in
        [(Algorithm::Ring, 0), (Algorithm::Ring, 3), (Algorithm::Ordered, 1), (Algorithm::Halving, 2)]
    {
        let rank = Rank { comm: &comm.with_algorithm(algorithm).fold_on_host(host_fold), gpu };
        for (collective, (element, op)) in Collective::REDUCING
            .into_iter()
            .chain(Collective::MOVING)
            .filter(|collective| {
                algorithm != Algorithm::Halving
                    || matches!(collective, Collective::AllReduce | Collective::AllReduceInto)
            })
            .flat_map(|collective| pairs.map(|pair| (collective, pair)))
        {
            for count in [5, long_bytes / element.size()] {
                let wild_floats = algorithm == Algorithm::Ordered;
                check(
                    rank,
                    Trial {
                        root: comm.size() / 2,
                        margin,
                        wild_floats,
                        ..Trial::new(collective, element, op, count)
                    },
                )?;
            }
        }
    }
    Ok(())
}

/// The tests that also run on every transport, in a job with [`small_job`]'s sizes.
pub fn on_any_transport(comm: &Communicator, gpu: &Gpu) -> Result<()> {
    every_pair(comm, None)?;
    every_move(comm, None)?;
    every_shape(comm, None, false, 100_003)?;
    every_shape(comm, Some(gpu), false, 3001)?;
    every_shape(&comm.split(comm.rank() % 2, 0)?, None, false, 3001)?;
    comm.barrier()
}

/// Segments long enough for a transport's shortcuts: zero-copy messages, shared memory, and receiving in place.
pub fn with_long_segments(comm: &Communicator, gpu: &Gpu) -> Result<()> {
    every_shape(comm, None, false, 200_003)?;
    every_shape(comm, Some(gpu).filter(|_| comm.rank() == 1), false, 70_001)
}

#[test]
fn long_segments_pass_between_threads() {
    for ranks in sweep([3], [2, 5]) {
        long_job().run_threads(ranks, |comm| with_long_segments(comm, gpu())).unwrap();
    }
}

#[test]
fn a_source_is_the_callers_again_once_the_call_returns() {
    long_job()
        .run_threads(3, |comm| {
            let mut data = vec![0u32; 20_000];
            for call in 1..500 {
                data.fill(if comm.rank() == 0 { call } else { 0 });
                comm.broadcast(&mut data, 0)?;
                assert!(comm.rank() == 0 || data.iter().all(|&value| value == call));
            }
            Ok(())
        })
        .unwrap();
}

#[test]
fn the_set_for_every_transport_passes_on_threads() {
    small_job().run_threads(4, |comm| on_any_transport(comm, gpu_of(comm.rank()))).unwrap();
}

#[test]
fn every_operator_and_type_on_the_host() {
    for ranks in [1, 2, 3, 4, 5, 7] {
        small_job().run_threads(ranks, |comm| every_pair(comm, None).and(every_move(comm, None))).unwrap();
    }
}

#[test]
fn every_operator_and_type_on_the_device() {
    for ranks in sweep([1, 3], [2, 4, 5, 7]) {
        small_job().run_threads(ranks, |comm| every_pair(comm, Some(gpu()))).unwrap();
    }
}

#[test]
fn every_type_moves_between_devices() {
    for ranks in sweep([1, 3], [2, 4, 5]) {
        small_job().run_threads(ranks, |comm| every_move(comm, Some(gpu_of(comm.rank())))).unwrap();
    }
}

#[test]
fn ranks_may_mix_memories_folds_and_tunings() {
    let [software, hardware, plain] = every_path();
    let kinds = [
        (None, false),
        (Some(software), true),
        (Some(hardware), false),
        (Some(plain), false),
        (Some(plain), true),
    ];
    job()
        .run_threads(kinds.len(), |comm| {
            every_shape(comm, kinds[comm.rank()].0, kinds[comm.rank()].1, 300_001)
        })
        .unwrap();
}

#[test]
fn many_ranks() {
    for ranks in sweep([19], [64]) {
        small_job().run_threads(ranks, |comm| every_shape(comm, None, false, 2501)).unwrap();
    }
}

#[test]
fn a_repeated_call_creates_no_buffer_and_staging_is_bounded() {
    job()
        .run_threads(2, |comm| {
            let gpu = fresh_gpu();
            let (mut data, device) = (gpu.upload(&vec![1u64; 5 << 20])?, comm.device(&gpu));
            let mut calls = || {
                device.all_reduce(&mut data, ReduceOp::Sum)?;
                device.all_reduce(data.view_mut(1..100)?, ReduceOp::Max)?;
                device.synchronize().map(|()| gpu.stats())
            };
            let (before, first, second) = (gpu.stats(), calls()?, calls()?);
            assert!(first.buffer_bytes - before.buffer_bytes < 16 << 20, "{first:?}");
            assert_eq!(second.buffers, first.buffers);
            assert!(data.to_vec()?.iter().all(|&value| value == 4));
            Ok(())
        })
        .unwrap();
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "measures the whole process, so it runs alone; scripts/stress runs it"]
fn peak_memory_of_a_256_mib_all_reduce() {
    const PART: usize = 1 << 17;
    let mebibytes = |field: &str| {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split(field).nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
    };
    let figures = job().run_threads(2, |comm| {
        let gpu = fresh_gpu();
        let (mut data, device) = (gpu.zeros::<u64>(256 * PART)?, comm.device(&gpu));
        for start in (0..data.len()).step_by(PART) {
            data.view_mut(start..start + PART)?.write(&vec![start as u64; PART])?;
            // This also compiles the shader, whose memory is not staging.
            comm.device(&gpu).all_reduce(data.view_mut(start..start + 4)?, ReduceOp::Sum)?;
        }
        device.synchronize().and_then(|()| comm.barrier())?;
        let before = mebibytes("VmRSS:");
        comm.barrier()?;
        device.all_reduce(&mut data, ReduceOp::Sum)?;
        device.synchronize().and_then(|()| comm.barrier())?;
        let peak = mebibytes("VmHWM:");
        comm.barrier()?;
        let expected = |index: usize| (index / PART * PART * if index % PART < 4 { 4 } else { 2 }) as u64;
        assert!(data.to_vec()?.into_iter().eq((0..data.len()).map(expected)));
        Ok((before, peak))
    });
    let (before, peak) = figures.unwrap()[0];
    println!("two ranks: {before} MiB before the call, {peak} MiB at its peak");
    assert!(peak - before < 2 * 32);
}

#[test]
fn a_collective_is_ordered_with_the_queue() {
    for (len, host_fold) in [(3, false), (100_000, false), (100_000, true)] {
        job()
            .run_threads(2, |comm| {
                let gpu = gpu_of(comm.rank());
                let (mut data, three) = (gpu.upload(&vec![1u32; len])?, gpu.upload(&vec![3; len])?);
                gpu.submit(|encoder| gpu.record_fold(encoder, &mut data, &three, ReduceOp::Sum))?;
                comm.device(gpu).fold_on_host(host_fold).all_reduce(&mut data, ReduceOp::Sum)?;
                gpu.submit(|encoder| gpu.record_fold(encoder, &mut data, &three, ReduceOp::Prod))?;
                assert_eq!(data.to_vec()?, vec![24; len]);
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn a_gather_that_does_not_fit_fails_everywhere_before_any_write() {
    job()
        .run_threads(3, |comm| {
            let gpu = gpu_of(comm.rank());
            let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let mut all = if comm.rank() == 1 {
                gpu.adopt_buffer::<u8>(raw_buffer(gpu, 8, usage))?
            } else {
                gpu.zeros(8)?
            };
            let (own, device) = (gpu.upload(&[comm.rank() as u8 + 1; 3])?, comm.device(gpu));
            assert_error!(
                device.all_gather_v(&own, &mut all),
                Error::LimitExceeded { value: 9, limit: 8, .. }
            );
            assert_eq!(all.to_vec()?, [0; 8]);
            assert_eq!(device.all_gather_v(own.view(comm.rank()..)?, &mut all)?, [3, 2, 1]);
            assert_eq!(all.to_vec()?, [1, 1, 1, 2, 2, 3]);
            Ok(())
        })
        .unwrap();
}

#[test]
fn a_barrier_waits_for_every_rank() {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    let entered = AtomicUsize::new(0);
    let seen = job().run_threads(5, |comm| {
        std::thread::sleep(std::time::Duration::from_millis(10 * comm.rank() as u64));
        entered.fetch_add(1, SeqCst);
        comm.barrier().map(|()| entered.load(SeqCst))
    });
    assert_eq!(seen.unwrap(), [5; 5]);
}
