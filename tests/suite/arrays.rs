//! Arrays whose type is known only at run time.

use ringfold::{
    ArrayView,
    ElementType::{I16, I32},
    Error, ReduceOp,
};

use crate::support::*;

#[test]
fn arrays_work_in_every_collective() {
    job()
        .run_threads(2, |comm| {
            let (gpu, me) = (gpu_of(comm.rank()), comm.rank() as i16);
            let (device, storage) = (comm.device(gpu), gpu.upload(&[9, me, 1, 2, 3, 0, 0, 0, 0, 9])?);
            let array = |first: u64, shape: &[usize]| {
                ArrayView::new(gpu, storage.raw(), I16, shape).map(|array| array.byte_offset(2 * first))
            };
            let source = array(1, &[2, 2])?.byte_strides(&[4, 2]).read_only(true);

            device.all_reduce_into(&source, &mut array(5, &[4])?, ReduceOp::Sum)?;
            assert_eq!(storage.to_vec()?, [9, me, 1, 2, 3, 1, 2, 4, 6, 9]);
            device.reduce_scatter(&source, &mut array(5, &[2, 1])?.byte_strides(&[2, -77]), ReduceOp::Max)?;
            assert_eq!(storage.view(5..7)?.to_vec()?, [[1, 1], [2, 3]][comm.rank()]);
            device.all_gather(&array(1, &[2])?, &mut array(5, &[2, 2])?)?;
            assert_eq!(storage.view(5..)?.to_vec()?, [0, 1, 1, 1, 9]);
            let mut result = array(5, &[4])?;
            device.reduce(&source, (me == 1).then_some(&mut result), ReduceOp::Prod, 1)?;
            device.broadcast(&mut result.read_only(me == 1), 1)?;
            device.all_reduce(&mut array(5, &[2, 2])?.byte_strides(&[2, 4]), ReduceOp::Sum)?;
            device.all_reduce(&mut array(9, &[])?, ReduceOp::Sum)?;
            assert_eq!(storage.to_vec()?, [9, me, 1, 2, 3, 0, 2, 8, 18, 18]);
            Ok(())
        })
        .unwrap();
}

#[test]
fn each_bad_array_has_its_own_error() {
    job()
        .run_threads(2, |comm| {
            let gpu = gpu_of(comm.rank());
            let (device, buffers) = (comm.device(gpu), [gpu.upload(&[1i32; 8])?, gpu.upload(&[1i32; 8])?]);
            let array = |which: usize, element, shape: &[usize]| {
                ArrayView::new(gpu, buffers[which].raw(), element, shape).unwrap()
            };
            let (good, sum) = (|shape: &[usize]| array(0, I32, shape), ReduceOp::Sum);
            assert_error!(
                device.all_gather(&array(1, I32, &[3]), &mut good(&[5])),
                Error::LengthMismatch { actual: 5, expected: 6, .. }
            );
            assert_error!(
                device.all_reduce_into(&array(1, I16, &[4]), &mut good(&[4]), sum),
                Error::TypeMismatch { from: I16, to: I32, .. }
            );
            assert_error!(
                device.all_reduce(&mut good(&[4]).byte_offset(2), sum),
                Error::Misaligned { value: 2, alignment: 4, .. }
            );
            for strides in [[16, 4], [0, 4], [-8, 4]] {
                assert_error!(
                    device.all_reduce(&mut good(&[2, 2]).byte_strides(&strides), sum),
                    Error::NonContiguous { .. }
                );
            }
            assert_error!(device.all_reduce(&mut good(&[4]).read_only(true), sum), Error::ReadOnly { .. });
            assert_error!(
                device.all_reduce(&mut good(&[0]).byte_offset(36), sum),
                Error::ViewOutOfRange { start: 36, len: 32, .. }
            );
            assert_error!(
                device.all_reduce(&mut good(&[1 << 40, 1 << 40]), sum),
                Error::ShapeOverflow { .. }
            );
            let (columns, mut rows) = (array(1, I32, &[2, 3]).byte_strides(&[4, 8]), good(&[2, 3]));
            assert_error!(device.all_reduce_into(&columns, &mut rows, sum), Error::InvalidArgument { .. });
            assert_error!(
                gpu.submit(|encoder| gpu.record_fold(encoder, &mut rows, &columns, sum)),
                Error::InvalidArgument { .. }
            );
            assert_error!(
                device.broadcast(&mut good(&[4]), 2),
                Error::RootOutOfRange { root: 2, ranks: 2, .. }
            );
            assert_error!(
                device.all_reduce_into(&good(&[4]), &mut good(&[4]).byte_offset(8), sum),
                Error::Overlap { .. }
            );
            assert_error!(
                device.all_reduce(&mut good(&[2, 2]).byte_strides(&[[8, 4], [4, 8]][comm.rank()]), sum),
                Error::CallMismatch { field: "layout", .. }
            );
            assert_eq!(buffers[0].to_vec()?, [1; 8]);
            Ok(())
        })
        .unwrap();
}

#[test]
fn gathers_and_scatters_refuse_to_transpose() {
    job()
        .run_threads(2, |comm| {
            let (gpu, device) = (gpu(), comm.device(gpu()));
            let (part, whole) = (gpu.upload(&[1, 2, 3, 4])?, gpu.zeros::<i32>(8)?);
            let array = |buffer: &ringfold::DeviceBuffer<i32>, shape: &[usize]| {
                ArrayView::new(gpu, buffer.raw(), I32, shape)
            };
            let (mut columns, mut rows) =
                (array(&part, &[2, 2])?.byte_strides(&[4, 8]), array(&whole, &[4, 2])?);
            let expected =
                device.all_reduce_into(&columns, &mut array(&whole, &[2, 2])?, ReduceOp::Sum).unwrap_err();
            for outcome in [
                device.all_gather(&columns, &mut rows),
                device.reduce_scatter(&rows, &mut columns, ReduceOp::Sum),
            ] {
                assert_eq!(outcome.unwrap_err().to_string(), expected.to_string());
            }
            assert_eq!((part.to_vec()?, whole.to_vec()?), (vec![1, 2, 3, 4], vec![0; 8]));

            // A flat list has no order to differ in.
            for shape in [[8, 1], [1, 8]] {
                device.all_gather(&columns, &mut array(&whole, &shape)?)?;
            }
            assert_eq!(whole.to_vec()?, [1, 2, 3, 4, 1, 2, 3, 4]);
            Ok(())
        })
        .unwrap();
}
