//! Criterion benchmarks, each beside its baseline. Kernels are timed by a `Timer`, and collectives by the host's clock.

use std::time::{Duration, Instant};

use criterion::{Bencher, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use ringfold::{
    Communicator, DeviceBuffer, Gpu, ReduceOp, Result, Timer,
    oracle::{
        scene::Layout,
        workload::{self, Histograms, Level},
    },
    tree::{NodeSplits, Partitioner, RowSet, Split},
    wgpu::CommandEncoder,
};

const DEPTHS: [u32; 3] = [0, 6, 10];

fn on_device<W>(
    bencher: &mut Bencher<'_>,
    gpu: &Gpu,
    work: &mut W,
    reset: fn(&mut W) -> Result<()>,
    mut record: impl FnMut(&mut W, &mut CommandEncoder) -> Result<()>,
) {
    let mut timer = Timer::new(gpu).unwrap();
    let mut once = |_| reset(work).and_then(|()| timer.time(|encoder| record(work, encoder)));
    bencher.iter_custom(|iterations| (0..iterations).map(&mut once).sum::<Result<_>>().unwrap());
}

fn copy(bencher: &mut Bencher<'_>, gpu: &Gpu, bytes: usize) {
    let mut buffers = [1u8, 2].map(|value| gpu.upload(&vec![value; bytes]).unwrap());
    on_device(
        bencher,
        gpu,
        &mut buffers,
        |_| Ok(()),
        |[from, to], encoder| {
            encoder.copy_buffer_to_buffer(from.raw(), 0, to.raw(), 0, bytes as u64);
            Ok(())
        },
    );
}

fn fold(criterion: &mut Criterion) {
    const BYTES: usize = 32 << 20;
    fn sum<T: ringfold::Element>(bencher: &mut Bencher<'_>, gpu: &Gpu, value: T) {
        let mut buffers = [(); 2].map(|()| gpu.upload(&vec![value; BYTES / size_of::<T>()]).unwrap());
        on_device(
            bencher,
            gpu,
            &mut buffers,
            |_| Ok(()),
            |[dst, src], encoder| gpu.record_fold(encoder, dst, &*src, ReduceOp::Sum),
        );
    }
    let (gpu, mut group) = (Gpu::open().unwrap(), criterion.benchmark_group("fold 32 MiB"));
    group.throughput(Throughput::Bytes(BYTES as u64)).sampling_mode(SamplingMode::Flat);
    group.bench_function("device copy", |bencher| copy(bencher, &gpu, BYTES));
    group.bench_function("i64", |bencher| sum(bencher, &gpu, 1i64));
    group.bench_function("f32", |bencher| sum(bencher, &gpu, 1f32));
}

/// `load` makes a rank's call. The time is the slower of two ranks', after one call to warm up.
fn on_two_ranks<Call: FnMut() -> Result<()>>(
    bencher: &mut Bencher<'_>,
    load: impl Fn(&Communicator) -> Result<Call> + Sync,
) {
    bencher.iter_custom(|iterations| {
        let times = ringfold::run_threads(2, |comm| {
            let mut call = load(comm)?;
            call().and_then(|()| comm.barrier())?;
            let started = Instant::now();
            (0..iterations).try_for_each(|_| call()).map(|()| started.elapsed())
        });
        times.unwrap().into_iter().max().unwrap()
    });
}

fn all_reduce(criterion: &mut Criterion) {
    let gpus = [0, 1].map(|rank| Gpu::for_local_rank(rank).unwrap());
    let on_host = |bencher: &mut Bencher<'_>, tensors: usize, bytes: usize, fused: bool| {
        on_two_ranks(bencher, |comm| {
            let (comm, mut all) = (comm.clone(), vec![vec![1i64; bytes / 8]; tensors]);
            Ok(move || match fused {
                true => comm.all_reduce_fused(all.iter_mut().map(Vec::as_mut_slice), ReduceOp::Sum),
                false => all.iter_mut().try_for_each(|one| comm.all_reduce(one, ReduceOp::Sum)),
            })
        });
    };
    let on_devices = |bencher: &mut Bencher<'_>, tensors: usize, bytes: usize, fused: bool| {
        on_two_ranks(bencher, |comm| {
            let gpu = &gpus[comm.rank()];
            let (device, mut all) = (
                comm.device(gpu),
                (0..tensors).map(|_| gpu.zeros(bytes / 8)).collect::<Result<Vec<DeviceBuffer<i64>>>>()?,
            );
            Ok(move || {
                match fused {
                    true => device.all_reduce_fused(&mut all, ReduceOp::Sum)?,
                    false => all.iter_mut().try_for_each(|one| device.all_reduce(one, ReduceOp::Sum))?,
                }
                device.synchronize()
            })
        });
    };
    let mut group = criterion.benchmark_group("all-reduce");
    for bytes in [4 << 10, 400 << 10, 32 << 20] {
        group.throughput(Throughput::Bytes(bytes as u64)).sampling_mode(SamplingMode::Flat);
        group
            .bench_function(BenchmarkId::new("device copy", bytes), |bencher| copy(bencher, &gpus[0], bytes));
        group.bench_function(BenchmarkId::new("device", bytes), |bencher| {
            on_devices(bencher, 1, bytes, false)
        });
        group.bench_function(BenchmarkId::new("host", bytes), |bencher| on_host(bencher, 1, bytes, false));
    }
    group.finish();
    let mut group = criterion.benchmark_group("fusion of 100 x 4 KiB");
    for (name, fused) in [("separate", false), ("fused", true)] {
        group.sampling_mode(SamplingMode::Flat);
        group.bench_function(BenchmarkId::new("device", name), |bencher| {
            on_devices(bencher, 100, 4096, fused)
        });
        group.bench_function(BenchmarkId::new("host", name), |bencher| on_host(bencher, 100, 4096, fused));
    }
}

fn tree(criterion: &mut Criterion) {
    let (gpu, scene) = (Gpu::open().unwrap(), workload::scene(1 << 20, 28));
    let matrix = scene.upload(&gpu, Layout::Dense, 8).unwrap();
    let mut group = criterion.benchmark_group("tree 1 Mi x 28");
    group.throughput(Throughput::Elements(scene.rows as u64)).sampling_mode(SamplingMode::Flat);
    for depth in DEPTHS {
        let mut level = Level::new(&gpu, &scene, depth, false).unwrap();
        for (name, mut partitioner) in [
            ("atomic partition", Partitioner::atomic(&matrix)),
            ("stable partition", Partitioner::stable(&matrix)),
        ] {
            group.bench_function(BenchmarkId::new(name, depth), |bencher| {
                on_device(bencher, &gpu, &mut level, Level::reset, |level, encoder| {
                    level.partition(encoder, &mut partitioner)
                });
            });
        }
        let mut histograms = Histograms::new(&level, &matrix).unwrap();
        group.bench_function(BenchmarkId::new("histogram", depth), |bencher| {
            on_device(bencher, &gpu, &mut level, Level::reset, |level, encoder| {
                histograms.build(encoder, level)
            });
        });
    }
}

/// Costs that must grow in line with the count: each pair of sizes is 10 or 8 times apart.
fn scaling(criterion: &mut Criterion) {
    let (gpu, scene) = (Gpu::open().unwrap(), workload::scene(32_000, 1));
    let matrix = scene.upload(&gpu, Layout::Dense, 8).unwrap();
    let mut work = (Partitioner::atomic(&matrix), RowSet::new(&gpu, scene.rows).unwrap());
    let mut children = gpu.zeros(2 * scene.rows).unwrap();
    let mut group = criterion.benchmark_group("scaling");
    group.sampling_mode(SamplingMode::Flat);
    for count in [1000, 10_000] {
        group.bench_function(BenchmarkId::new("partitions in one encoder", count), |bencher| {
            on_device(
                bencher,
                &gpu,
                &mut work,
                |_| Ok(()),
                |(partitioner, rows), encoder| {
                    (0..count).try_for_each(|node| {
                        let (range, split) =
                            ([(3 * node..3 * node + 3).into()], [Split::numeric(0, 99, false)]);
                        partitioner.record(
                            encoder,
                            rows,
                            NodeSplits::host(&range, &split, &[]),
                            children.view_mut(..2)?,
                        )
                    })
                },
            );
        });
    }
    for count in [4000, 32_000] {
        let ranges: Vec<_> = scene.shuffled()[..count].iter().map(|&row| (row..row + 1).into()).collect();
        let (ranges, splits) =
            (gpu.upload(&ranges).unwrap(), gpu.upload(&vec![Split::numeric(0, 99, false); count]).unwrap());
        group.bench_function(BenchmarkId::new("ranges in no order", count), |bencher| {
            on_device(
                bencher,
                &gpu,
                &mut work,
                |_| Ok(()),
                |(partitioner, rows), encoder| {
                    partitioner.record(
                        encoder,
                        rows,
                        NodeSplits::device(&ranges, &splits, None),
                        children.view_mut(..2 * count)?,
                    )
                },
            );
        });
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = fold, all_reduce, tree, scaling
}
criterion_main!(benches);
