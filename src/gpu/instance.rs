//! The process's one wgpu instance, on which devices are opened and destroyed one at a time.
//!
//! NVIDIA's driver crashes if several threads create or destroy instances or devices at once. And in wgpu 30, an
//! object of one instance can be taken for one of another, with no error.

use std::sync::Mutex;

use crate::sync::lock;

static INSTANCE: Mutex<Option<wgpu::Instance>> = Mutex::new(None);

/// Shows `work` the machine's adapters, while no other thread opens or destroys a device.
pub(crate) fn with_adapters<R>(work: impl FnOnce(&[wgpu::Adapter]) -> R) -> R {
    let mut instance = lock(&INSTANCE);
    let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
    // A debug build of the caller is no reason to slow every shader down.
    descriptor.flags = wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL;
    let descriptor = descriptor.with_env();
    let backends = descriptor.backends;
    let instance = instance.get_or_insert_with(|| wgpu::Instance::new(descriptor));
    work(&pollster::block_on(instance.enumerate_adapters(backends)))
}

/// Drops a handle, which destroys the device if no other object of it is left.
///
/// So that this is where it happens, a type that holds both a `Gpu` and wgpu objects has the `Gpu` as its last field.
pub(super) fn release(device: wgpu::Device) {
    let _instance = lock(&INSTANCE);
    drop(device);
}
