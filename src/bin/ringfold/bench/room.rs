//! Refusing a size that does not fit, before the system ends the process for it.

use ringfold::{Error, Gpu, Result, wgpu::DeviceType};
use sysinfo::System;

pub fn check_buffer(gpu: &Gpu, bytes: usize) -> Result<()> {
    let limit = gpu.device().limits().max_buffer_size;
    if bytes as u64 > limit {
        return Err(Error::other(format!("a buffer's size in bytes is {bytes}, over the limit of {limit}")));
    }
    Ok(())
}

/// The bytes are those that this machine's ranks hold at once. Most adapters keep theirs in host memory too.
pub fn check_memory(gpu: Option<&Gpu>, host_bytes: usize, device_bytes: usize) -> Result<()> {
    let shares_memory =
        gpu.is_some_and(|gpu| gpu.device().adapter_info().device_type != DeviceType::DiscreteGpu);
    let needed = host_bytes.saturating_add(if shares_memory { device_bytes } else { 0 });
    let mut system = System::new();
    system.refresh_memory();
    let limit =
        system.cgroup_limits().map_or(u64::MAX, |group| group.total_memory).min(system.available_memory());
    let shortage = |cause: String| {
        Error::other(format!("out of host memory: this size needs about {} MiB, {cause}", needed >> 20))
    };
    if needed as u64 > limit {
        return Err(shortage(format!("over the limit of {} MiB that is available", limit >> 20)));
    }
    Vec::<u8>::new()
        .try_reserve_exact(needed)
        .map_err(|_| shortage("more than this process may allocate".into()))
}
