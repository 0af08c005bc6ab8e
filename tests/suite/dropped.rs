//! Work that a driver drops is an error, wherever it is, before any result is used.

use std::sync::{Mutex, atomic::Ordering::SeqCst};

use ringfold::{
    AdapterClass, Error, Gpu, ReduceOp, Result,
    grow::{Alone, GrowOptions, Grower},
    tree::{BinMatrix, Cuts, Floats},
};

use crate::{
    loaders::{Loader, counter},
    support::*,
};

/// It panics at a wrong result, and ends by reading from all its devices.
type Program = fn() -> Result<()>;

/// Each with the distance between the command buffers to drop.
const PROGRAMS: [(&str, Program, usize); 5] = [
    ("eight rows", eight_rows, 1),
    ("own encoders", own_encoders, 1),
    ("more receipts than a page", more_receipts_than_a_page, 13),
    ("sums on the device", || sums(AdapterClass::Hardware, false), 1),
    ("sums on the host", || sums(AdapterClass::Software, true), 1),
];

/// The first program of `docs/boosting.md`.
fn eight_rows() -> Result<()> {
    let (values, labels) = ([1., 2., 3., 4., 5., 6., 7., 8.], [0., 0., 0., 0., 10., 10., 10., 10.]);
    let (gpu, floats) = (builder().open()?, Floats::row_major(&values, 1));
    let matrix = BinMatrix::from_floats(&gpu, &Cuts::quantiles(&Alone, floats, 255, &[])?, floats)?;
    let (pairs, mut margins) = (gpu.upload(&labels.map(|label: f32| [-label, 1.0]))?, gpu.zeros(8)?);
    let options = GrowOptions::default().max_depth(1).learning_rate(1.0);
    let tree = Grower::new(&Alone, &matrix, options)?.grow(&pairs, &mut margins)?;
    assert!(tree.nodes.iter().map(|node| node.hessian).eq([8.0, 4.0, 4.0]));
    assert_eq!(margins.to_vec()?, [0., 0., 0., 0., 8., 8., 8., 8.]);
    Ok(())
}

/// The caller submits, out of order, and leaves one encoder unsubmitted.
fn own_encoders() -> Result<()> {
    let gpu = builder().open()?;
    let (mut sum, term) = (gpu.upload(&[1u32])?, gpu.upload(&[2u32])?);
    let mut record = |op| {
        let mut encoder = gpu.device().create_command_encoder(&Default::default());
        gpu.record_fold(&mut encoder, &mut sum, &term, op).map(|()| encoder)
    };
    let (last, _kept, first) = (record(ReduceOp::Prod)?, record(ReduceOp::Min)?, record(ReduceOp::Sum)?);
    for encoder in [first, last] {
        gpu.queue().submit([encoder.finish()]);
    }
    assert_eq!(sum.to_vec()?, [6]);
    Ok(())
}

fn more_receipts_than_a_page() -> Result<()> {
    let gpu = builder().open()?;
    let (mut sum, term) = (gpu.upload(&[0u32])?, gpu.upload(&[1u32])?);
    for _ in 0..3 {
        gpu.submit(|encoder| {
            (0..50).try_for_each(|_| gpu.record_fold(encoder, &mut sum, &term, ReduceOp::Sum))
        })?;
    }
    assert_eq!(sum.to_vec()?, [150]);
    Ok(())
}

fn sums(class: AdapterClass, on_host: bool) -> Result<()> {
    let (gpus, errors) =
        ([builder().class(class).open()?, builder().class(class).open()?], Mutex::new(Vec::new()));
    let rank_main = |comm: &ringfold::Communicator, gpu: &Gpu| {
        let mut data = gpu.upload(&[comm.rank() as u16 + 1; 401])?;
        comm.device(gpu).fold_on_host(on_host).all_reduce(&mut data, ReduceOp::Sum)?;
        assert_eq!(data.to_vec()?, [3; 401]);
        Ok(())
    };
    let noting = |error: &Error| errors.lock().unwrap().push(error.clone());
    let outcome = small_job().run_threads(2, |comm| rank_main(comm, &gpus[comm.rank()]).inspect_err(noting));
    // The other rank hears of it second hand.
    let cause =
        errors.into_inner().unwrap().into_iter().find(|error| matches!(error, Error::DroppedWork { .. }));
    cause.map_or(outcome.map(drop), Err)
}

/// The scenario `drop each`.
pub fn drop_each() -> Result<String> {
    let mut places = Vec::new();
    for (name, program, step) in PROGRAMS {
        for (left, step) in [(counter(c"submissions_left"), 1), (counter(c"command_buffers_left"), step)] {
            let is_past_the_end = |&place: &u32| {
                left.store(place, SeqCst);
                let (outcome, was_dropped) = (program(), left.swap(0, SeqCst) == 0);
                match outcome {
                    Err(Error::DroppedWork { .. }) if was_dropped => false,
                    Ok(()) if !was_dropped => true,
                    other => panic!("{name}, at place {place}: {other:?}"),
                }
            };
            places.push((1..1000).step_by(step).find(is_past_the_end).unwrap() - 1);
        }
    }
    assert!(places.iter().all(|&count| count >= 5), "{places:?}");
    Ok("ok".into())
}

#[test]
fn any_dropped_submission_or_command_buffer_is_an_error() {
    assert_eq!(Loader::build("dropping").outcome("drop each", &[]), "ok");
}

#[test]
fn a_driver_that_runs_no_shader_is_named_at_the_first_wait() {
    let outcome = Loader::build("dropping").outcome("wait", &[("DROP_DISPATCHES", "1")]);
    assert!(outcome.contains("does not run compute shaders"), "{outcome}");
}

#[test]
fn receipts_take_bounded_memory_though_nothing_is_read_back() -> Result<()> {
    let gpu = fresh_gpu();
    let (mut sum, term) = (gpu.upload(&[0u32])?, gpu.upload(&[1u32])?);
    let mut buffers_after = |submissions| {
        for _ in 0..submissions {
            let mut encoder = gpu.device().create_command_encoder(&Default::default());
            gpu.record_fold(&mut encoder, &mut sum, &term, ReduceOp::Sum)?;
            gpu.queue().submit([encoder.finish()]);
            gpu.device().poll(ringfold::wgpu::PollType::wait_indefinitely()).map_err(Error::other)?;
        }
        Ok::<_, Error>(gpu.stats().buffers)
    };
    assert_eq!(buffers_after(1100)?, buffers_after(2000)?);
    assert_eq!(sum.to_vec()?, [3100]);
    Ok(())
}

#[test]
fn an_encoder_that_is_taken_out_of_a_submission_is_no_dropped_work() -> Result<()> {
    let gpu = fresh_gpu();
    let (mut sum, term) = (gpu.upload(&[0u32])?, gpu.upload(&[1u32])?);
    for (is_submitted, expected) in [(true, 2), (false, 3)] {
        let taken = gpu.submit(|encoder| {
            gpu.record_fold(encoder, &mut sum, &term, ReduceOp::Sum)?;
            let taken = std::mem::replace(encoder, gpu.device().create_command_encoder(&Default::default()));
            gpu.record_fold(encoder, &mut sum, &term, ReduceOp::Sum).map(|()| taken)
        })?;
        gpu.synchronize()?;
        gpu.queue().submit(is_submitted.then(|| taken.finish()));
        assert_eq!(sum.to_vec()?, [expected]);
    }
    Ok(())
}
