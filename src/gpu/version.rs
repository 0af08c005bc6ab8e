//! All that differs between wgpu 31 and wgpu 30, for which the package `ringfold-wgpu30` builds this source.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::span::new_buffer;

/// Whether a wait for the device may time out while another thread polls it. In wgpu 30, that panics if the work
/// finishes just then, and the other thread sees it first.
pub(super) const HAS_SAFE_TIMEOUTS: bool = !cfg!(wgpu30);

/// wgpu 30 has `f64` without being asked, and does not know this directive.
pub(super) fn knows_directive(line: &str) -> bool {
    !cfg!(wgpu30) || line != "enable wgpu_f64;"
}

/// Returns `None` if wgpu says that the submission failed.
pub(super) fn submit(queue: &wgpu::Queue, commands: wgpu::CommandBuffer) -> Option<wgpu::SubmissionIndex> {
    let index = queue.submit([commands]);
    #[cfg(wgpu30)]
    let index = Some(index);
    index
}

pub(super) fn is_queue_of(device: &wgpu::Device, queue: &wgpu::Queue) -> bool {
    // This panics if the device's queue has been dropped, and then `queue` is not it either.
    #[cfg(not(wgpu30))]
    let check = || device.queue() == *queue;
    // Only trying can tell. The error goes to the queue's own device, which by default panics.
    #[cfg(wgpu30)]
    let check = || {
        queue.write_buffer(&new_buffer(device, "ringfold probe", 4, wgpu::BufferUsages::COPY_DST), 0, &[]);
        true
    };
    catch_unwind(AssertUnwindSafe(check)).unwrap_or(false)
}

/// On a lost device, wgpu 30 makes invalid objects in silence, and then refuses to use them.
pub(super) fn is_lost_in_silence(device: &wgpu::Device) -> bool {
    if !cfg!(wgpu30) {
        return false;
    }
    let scope = device.push_error_scope(wgpu::ErrorFilter::Validation);
    new_buffer(device, "ringfold probe", 4, wgpu::BufferUsages::MAP_READ).map_async(
        wgpu::MapMode::Read,
        ..,
        drop,
    );
    pollster::block_on(scope.pop()).is_some()
}
