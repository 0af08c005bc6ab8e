//! What a wgpu program would do without ringfold: read back, `MPI_Allreduce`, `write_buffer`.
//!
//! Arguments: the type, and then `BYTES:ITERATIONS` pairs. On one rank it times, in place of that,
//! one readback and one empty dispatch with its wait.

use std::time::Instant;

use ringfold::{
    Gpu,
    mpi::{self, collective::SystemOperation, topology::SimpleCommunicator, traits::*},
    oracle::plain_kernel,
    wgpu::{self, BufferUsages},
};

fn measure<T: bytemuck::Pod + Equivalence + From<u8> + PartialEq>(
    world: &SimpleCommunicator,
    gpu: &Gpu,
    bytes: usize,
    iterations: usize,
) {
    // `gpu` only opens the device. All that is timed is plain wgpu.
    let (device, queue, ranks) = (gpu.device(), gpu.queue(), world.size() as u8);
    let buffer = |usage| {
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes as u64,
            usage,
            mapped_at_creation: false,
        })
    };
    let data = buffer(BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
    let staging = buffer(BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let source = "@group(0) @binding(0) var<storage, read_write> word: u32; @compute @workgroup_size(256) fn main() { _ = word; }";
    let empty = plain_kernel::PlainKernel::new(device, source, &[&gpu.zeros::<u32>(1).unwrap().into_raw()]);
    let wait = || device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    let values = |factor: u8| {
        (0..bytes / size_of::<T>()).map(|index| T::from(index as u8 % 7 * factor)).collect::<Vec<_>>()
    };
    let mut sums = values(0);

    let mut call = || {
        let mut encoder = device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(&data, 0, &staging, 0, bytes as u64);
        queue.submit([encoder.finish()]);
        staging.map_async(wgpu::MapMode::Read, .., Result::unwrap);
        wait();
        let mapped = staging.get_mapped_range(..).unwrap();
        world.all_reduce_into(bytemuck::cast_slice::<u8, T>(&mapped), &mut sums[..], SystemOperation::sum());
        drop(mapped);
        staging.unmap();
        let mut encoder = device.create_command_encoder(&Default::default());
        if ranks == 1 {
            empty.record(&mut encoder, 1)
        } else {
            queue.write_buffer(&data, 0, bytemuck::cast_slice(&sums))
        }
        queue.submit([encoder.finish()]);
        wait();
    };
    let time = |_| {
        world.barrier();
        let started = Instant::now();
        call();
        started.elapsed().as_secs_f64()
    };
    let own: Vec<_> = (0..2 * iterations).map(time).collect();
    let mut times = vec![0.0f64; iterations];
    world.all_reduce_into(&own[iterations..], &mut times[..], SystemOperation::max());
    times.sort_by(f64::total_cmp);

    queue.write_buffer(&data, 0, bytemuck::cast_slice(&values(1)));
    call();
    assert!(gpu.adopt_buffer::<T>(data).unwrap().to_vec().unwrap() == values(ranks), "a wrong result");
    if world.rank() == 0 {
        println!(r#"{{"bytes": {bytes}, "time_us": {}, "wrong": 0}}"#, times[iterations / 2] * 1e6);
    }
}

fn main() {
    let (universe, gpu, arguments) =
        (mpi::initialize().unwrap(), Gpu::open().unwrap(), std::env::args().collect::<Vec<_>>());
    for (bytes, iterations) in arguments[2..].iter().map(|point| point.split_once(':').unwrap()) {
        let measure = if arguments[1] == "i64" { measure::<i64> } else { measure::<f32> };
        measure(&universe.world(), &gpu, bytes.parse().unwrap(), iterations.parse().unwrap());
    }
}
