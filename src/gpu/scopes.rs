//! wgpu's errors, as values.

use wgpu::wgc::{binding_model::CreateBindGroupError, device::DeviceError};

use super::version::is_lost_in_silence;
use crate::{Error, Result};

/// Runs `work` inside error scopes.
pub(super) fn guard<R>(device: &wgpu::Device, work: impl FnOnce() -> Result<R>) -> Result<R> {
    // Three variables, because scopes must end in reverse order, also when `work` unwinds.
    let internal = device.push_error_scope(wgpu::ErrorFilter::Internal);
    let validation = device.push_error_scope(wgpu::ErrorFilter::Validation);
    let memory = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let value = work();
    let caught = [memory, validation, internal].map(|scope| pollster::block_on(scope.pop()));
    match caught.into_iter().flatten().next() {
        None => value,
        Some(wgpu::Error::OutOfMemory { .. }) => Err(Error::OutOfMemory { memory: "device" }),
        Some(_) if is_lost_in_silence(device) => Err(Error::DeviceLost),
        Some(error) if binds_foreign_buffer(&error) => Err(Error::ForeignBuffer { what: "a buffer" }),
        Some(error) => {
            Err(Error::Device { message: error.to_string().split_whitespace().collect::<Vec<_>>().join(" ") })
        }
    }
}

fn binds_foreign_buffer(error: &(dyn std::error::Error + 'static)) -> bool {
    matches!(error.downcast_ref(), Some(CreateBindGroupError::Device(DeviceError::DeviceMismatch(_))))
        || error.source().is_some_and(binds_foreign_buffer)
}
