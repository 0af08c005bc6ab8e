//! Refusing a size that does not fit, before the system ends the process for it.

use ringfold::{Gpu, Result, wgpu::DeviceType};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

pub fn check_buffer(gpu: &Gpu, bytes: usize) -> Result<()> {
    let limit = gpu.device().limits().max_buffer_size;
    if bytes as u64 > limit {
        bail!("a buffer's size in bytes is {bytes}, over the limit of {limit}");
    }
    Ok(())
}

/// The bytes are those that this machine's ranks hold at once. Most adapters keep theirs in host memory too.
pub fn check_memory(gpu: Option<&Gpu>, host_bytes: usize, device_bytes: usize) -> Result<()> {
    let shares_memory =
        gpu.is_some_and(|gpu| gpu.device().adapter_info().device_type != DeviceType::DiscreteGpu);
    let needed = host_bytes.saturating_add(if shares_memory { device_bytes } else { 0 });
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::everything()));
    let limit =
        system.cgroup_limits().map_or(u64::MAX, |group| group.total_memory).min(system.available_memory());
    if needed as u64 > limit {
        let [needed, limit] = [needed as u64 >> 20, limit >> 20];
        bail!("out of host memory: this size needs about {needed} MiB, and {limit} MiB are available");
    }
    Ok(())
}
