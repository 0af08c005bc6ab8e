//! Devices that are too weak or hang, and hosts that are short of memory.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    sync::{
        atomic::{AtomicIsize, Ordering},
        mpsc,
    },
    time::Duration,
};

use ringfold::{
    Error, Gpu, ReduceOp,
    oracle::plain_kernel::PlainKernel,
    wgpu::{self, BufferUsages},
};

use crate::support::*;

#[test]
fn dropping_a_gpu_after_a_timeout_does_not_wait_for_the_shader() {
    const SPIN: &str = "@group(0) @binding(0) var<storage, read_write> word: u32;
        @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) {
            var x = id.x;
            for (var i = 0u; i < 20000u; i++) { x = (x ^ (x >> 7u)) * 747796405u + i; }
            if x == 1u { word = x; }
        }";
    let patient = fresh_gpu();
    let gpu = Gpu::builder()
        .timeout(Duration::from_millis(100))
        .adopt(patient.device().clone(), patient.queue().clone())
        .unwrap();
    let kernel = PlainKernel::new(gpu.device(), SPIN, &[gpu.zeros::<u32>(1).unwrap().raw()]);
    let spin = |threads, times| {
        gpu.submit(|encoder| {
            (0..times).for_each(|_| kernel.record(encoder, threads));
            Ok(())
        })
    };
    // Finds how much work outlasts the timeout on this device, once the shader is compiled.
    spin(1, 1).and_then(|()| patient.synchronize()).unwrap();
    let outlasts = |&threads: &usize| {
        (0..2).all(|_| {
            let timed_out = spin(threads, 1).and_then(|()| gpu.synchronize()).is_err();
            patient.synchronize().unwrap();
            timed_out
        })
    };
    let threads = (12..32).map(|bits| 1 << bits).find(outlasts).unwrap();
    drop(patient);

    spin(threads, 30).unwrap();
    let (sender, finished) = mpsc::channel();
    gpu.queue().on_submitted_work_done(move || _ = sender.send(()));
    assert_error!(gpu.synchronize(), Error::Timeout { .. });
    drop((kernel, gpu));
    assert!(finished.try_recv().is_err(), "the drop waited for the shader");
    finished.recv_timeout(Duration::from_secs(120)).expect("the device is closed in the end");
}

#[test]
fn limits_that_rule_out_compute_shaders_are_an_error() {
    let defaults = wgpu::Limits::default;
    for (limits, expected) in [
        (wgpu::Limits::downlevel_webgl2_defaults(), "max_storage_buffers_per_shader_stage is 0"),
        (wgpu::Limits { max_compute_workgroups_per_dimension: 0, ..defaults() }, "per_dimension is 0"),
        (
            wgpu::Limits { max_storage_buffer_binding_size: 512, ..defaults() },
            "is 512, and ringfold needs at least 1024",
        ),
        (wgpu::Limits { max_buffer_size: 100, ..defaults() }, "max_buffer_size is 100"),
    ] {
        assert_error!(baseline().limits(limits).open(), Error::NoAdapter { reason, .. } if reason.contains(expected));
    }
    let least = wgpu::Limits {
        max_storage_buffers_per_shader_stage: 2,
        max_storage_buffer_binding_size: 1024,
        max_buffer_size: 1024,
        ..defaults()
    };
    let gpu = baseline().limits(least).open().unwrap();
    let (mut sums, ones) = (gpu.upload(&[2u32; 256]).unwrap(), gpu.upload(&[1; 256]).unwrap());
    gpu.submit(|encoder| gpu.record_fold(encoder, &mut sums, &ones, ReduceOp::Sum)).unwrap();
    assert_eq!(sums.to_vec().unwrap(), [3; 256]);
}

/// Refuses allocations of one odd size, once as many as are allowed have been made.
struct Rationed;

const RATIONED_BYTES: usize = 3_000_017;
static RATIONS: AtomicIsize = AtomicIsize::new(0);

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

// SAFETY: every call goes to the system's allocator, or fails by returning null.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() == RATIONED_BYTES && RATIONS.fetch_sub(1, Ordering::SeqCst) <= 0 {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises pass on unchanged.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `System` made this allocation.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn a_readback_needs_room_for_one_copy_and_says_if_there_is_none() {
    let buffer = gpu().zeros::<u8>(RATIONED_BYTES).unwrap();
    RATIONS.store(1, Ordering::SeqCst);
    assert_eq!(buffer.to_vec().unwrap().len(), RATIONED_BYTES);
    assert_error!(buffer.to_vec(), Error::OutOfMemory { memory: "host", .. });
}

#[test]
fn folding_a_mapped_buffer_on_the_host_names_the_cause_and_harms_nothing() {
    job()
        .run_threads(2, |comm| {
            let gpu = fresh_gpu();
            let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
            let mappable = gpu.device().features().contains(wgpu::Features::MAPPABLE_PRIMARY_BUFFERS);
            usage.set(BufferUsages::MAP_READ | BufferUsages::MAP_WRITE, mappable);
            let descriptor =
                wgpu::BufferDescriptor { label: None, size: 16, usage, mapped_at_creation: true };
            let raw = gpu.device().create_buffer(&descriptor);
            raw.get_mapped_range_mut(..).unwrap().copy_from_slice(&[1; 16]);
            let mut data = gpu.adopt_buffer::<u8>(raw.clone())?;
            if comm.rank() == 1 {
                raw.unmap();
            }
            let device = comm.device(&gpu).fold_on_host(true);
            let error = device.all_reduce(&mut data, ReduceOp::Sum).unwrap_err();
            assert!(error.to_string().contains("still mapped"), "{error}");
            if comm.rank() == 0 {
                assert!(raw.get_mapped_range_mut(..).is_ok(), "the caller's mapping is left alone");
                raw.unmap();
            }
            // Without mappable buffers, wgpu tells only once the call is under way, and that ends the job.
            if mappable {
                device.all_reduce(&mut data, ReduceOp::Sum)?;
                assert_eq!(data.to_vec()?, [2; 16]);
            }
            Ok(())
        })
        .unwrap();
}

/// Metal has no allocator of wgpu's to ask.
#[cfg(not(target_vendor = "apple"))]
#[test]
fn a_short_all_reduce_reserves_at_most_32_mib() {
    job()
        .run_threads(2, |comm| {
            let gpu = fresh_gpu();
            let (mut data, device) = (gpu.upload(&[1u32; 4])?, comm.device(&gpu));
            device.all_reduce(&mut data, ReduceOp::Sum)?;
            assert_eq!(data.to_vec()?, [2; 4]);
            let reserved = gpu.device().generate_allocator_report().unwrap().total_reserved_bytes;
            assert!(reserved <= 32 << 20, "{reserved} bytes");
            Ok(())
        })
        .unwrap();
}
