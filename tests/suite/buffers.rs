//! Devices, buffers and views.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use ringfold::{
    Error, Gpu, ReduceOp,
    wgpu::{self, BufferUsages},
};

use crate::support::*;

#[test]
fn views_read_and_write_at_any_offset() {
    let mut expected: Vec<u8> = (0..23).collect();
    let mut buffer = gpu().upload(&expected).unwrap();
    for (start, end) in (0..9).flat_map(|start| (start..=23).step_by(3).map(move |end| (start, end))) {
        expected[start..end].iter_mut().for_each(|byte| *byte = byte.wrapping_mul(5).wrapping_add(1));
        buffer.view_mut(start..end).unwrap().write(&expected[start..end]).unwrap();
        assert_eq!(buffer.view(start..end).unwrap().to_vec().unwrap(), expected[start..end]);
        assert_eq!(buffer.to_vec().unwrap(), expected);
    }
}

#[test]
fn bad_buffers_and_views_get_typed_errors() {
    let (gpu, other) = (gpu(), gpu_of(1));
    let mut buffer = gpu.zeros::<u32>(4).unwrap();
    assert_error!(buffer.view(2..5), Error::ViewOutOfRange { start: 2, end: 5, len: 4, .. });
    assert_error!(buffer.view(..=usize::MAX), Error::ViewOutOfRange { .. });
    assert_error!(
        buffer.view_mut(..).unwrap().write(&[1]),
        Error::LengthMismatch { actual: 1, expected: 4, .. }
    );
    assert_error!(gpu.zeros::<u64>(usize::MAX), Error::LimitExceeded { .. });
    assert_error!(other.adopt_buffer::<u32>(buffer.raw().clone()), Error::ForeignBuffer { .. });
    assert_error!(
        gpu.adopt_buffer::<u8>(raw_buffer(gpu, 6, BufferUsages::STORAGE)),
        Error::Misaligned { value: 6, .. }
    );
    assert_error!(gpu.adopt_buffer::<u8>(raw_buffer(gpu, 8, BufferUsages::COPY_SRC)), Error::MissingUsage { usage, .. } if usage == "STORAGE");
    let hidden = gpu.adopt_buffer::<u8>(raw_buffer(gpu, 8, BufferUsages::STORAGE)).unwrap();
    assert_error!(hidden.to_vec(), Error::MissingUsage { usage, .. } if usage == "COPY_SRC");
    assert_error!(Gpu::adopt(gpu.device().clone(), other.queue().clone()), Error::Device { .. });
    assert_error!(builder().adapter_name("no such card").open(), Error::NoAdapter { reason, .. } if reason.contains("no such card"));

    let (foreign, alias) =
        (other.zeros::<u32>(4).unwrap(), gpu.adopt_buffer::<u32>(buffer.raw().clone()).unwrap());
    assert_error!(
        gpu.submit(|encoder| gpu.record_fold(encoder, &mut buffer, &foreign, ReduceOp::Sum)),
        Error::ForeignBuffer { .. }
    );
    assert_error!(
        gpu.submit(|encoder| gpu.record_fold(
            encoder,
            buffer.view_mut(1..)?,
            alias.view(..3)?,
            ReduceOp::Sum
        )),
        Error::Overlap { offset: 4, .. }
    );
    assert_error!(
        gpu.submit(|encoder| gpu.record_fold(encoder, &mut buffer, alias.view(..3)?, ReduceOp::Sum)),
        Error::LengthMismatch { .. }
    );
}

#[test]
fn the_library_is_a_guest_on_an_adopted_device() {
    let host = fresh_gpu();
    let heard = Arc::new(AtomicUsize::new(0));
    let counter = heard.clone();
    host.device().on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Ordering::SeqCst)));
    let gpu = Gpu::adopt(host.device().clone(), host.queue().clone()).unwrap();
    let (mut kept, gone) = (gpu.upload(&[1u32]).unwrap(), gpu.upload(&[2u32]).unwrap());
    gone.raw().destroy();

    // A failed kernel leaves the caller's encoder usable.
    let mut encoder = host.device().create_command_encoder(&Default::default());
    assert_error!(gpu.record_fold(&mut encoder, &mut kept, &gone, ReduceOp::Sum), Error::Device { message, .. } if message.contains("destroyed"));
    host.queue().submit([encoder.finish()]);
    assert_error!(gone.to_vec(), Error::Device { .. });
    assert_eq!((kept.to_vec().unwrap(), heard.load(Ordering::SeqCst)), (vec![1], 0));

    raw_buffer(&gpu, 4, BufferUsages::empty());
    assert_eq!(heard.load(Ordering::SeqCst), 1, "the caller's handler is still in place");
}

#[test]
fn recordings_never_see_each_others_parameters() {
    let gpu = fresh_gpu();
    let (mut sums, steps) =
        (gpu.zeros::<u32>(900).unwrap(), gpu.upload(&(0..900).collect::<Vec<u32>>()).unwrap());
    let mut record = |indices: std::ops::Range<usize>| {
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        for index in indices {
            let len = 1 + index / 64;
            let (dst, src) =
                (sums.view_mut(index..index + len).unwrap(), steps.view(index / 2..index / 2 + len).unwrap());
            gpu.record_fold(&mut encoder, dst, src, ReduceOp::Sum).unwrap();
        }
        encoder
    };
    let (first, dropped) = (record(0..300), record(300..600));
    drop(dropped);
    let last = record(600..880);
    gpu.queue().submit([last.finish(), first.finish()]);
    let mut expected = vec![0; 900];
    for index in (0..300).chain(600..880) {
        (0..=index / 64).for_each(|k| expected[index + k] += (index / 2 + k) as u32);
    }
    assert_eq!(sums.to_vec().unwrap(), expected);
}

#[test]
fn a_buffer_longer_than_one_binding_folds() {
    let gpu = baseline().open().unwrap();
    let len = wgpu::Limits::default().max_storage_buffer_binding_size as usize / 8 + 1001;
    let (mut dst, src) = (
        gpu.upload(&(0..len as u64).collect::<Vec<_>>()).unwrap(),
        gpu.upload(&vec![1u64 << 40; len]).unwrap(),
    );
    gpu.submit(|encoder| gpu.record_fold(encoder, &mut dst, &src, ReduceOp::Sum)).unwrap();
    assert!(dst.to_vec().unwrap().into_iter().eq((1 << 40..).take(len)));
}
