//! Choosing an adapter and opening or adopting a device.

use std::time::Duration;

use wgpu::{AdapterInfo, DeviceType};

use super::{AdapterClass, Gpu, Tuning};
use crate::{Error, Result};

const INSTALL_HINT: &str = if cfg!(target_vendor = "apple") {
    "Metal found no GPU; a virtual machine needs GPU support switched on"
} else if cfg!(windows) {
    "install your GPU's driver, or a version of Windows that has DX12 and WARP"
} else {
    "install your GPU's Vulkan driver, or lavapipe to run on the CPU \
     (Debian and Ubuntu: apt-get install mesa-vulkan-drivers libvulkan1)"
};

/// Options for opening or adopting a device, from [`Gpu::builder`].
///
/// ```
/// use ringfold::{Gpu, wgpu};
/// // What the weakest supported device offers.
/// let gpu = Gpu::builder().features(wgpu::Features::empty()).limits(wgpu::Limits::default()).open()?;
/// assert!(!gpu.is_native(ringfold::ElementType::I64));
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct GpuBuilder {
    local_rank: usize,
    adapter_name: Option<String>,
    features: Option<wgpu::Features>,
    limits: Option<wgpu::Limits>,
    class: Option<AdapterClass>,
    timeout: Option<Duration>,
    /// Changes to the tuning table, for benchmarks and tests.
    pub(crate) settings: Vec<(String, u32)>,
}

impl GpuBuilder {
    /// Picks among the best adapters of one backend, wrapping round. The default is 0.
    pub fn local_rank(mut self, local_rank: usize) -> Self {
        self.local_rank = local_rank;
        self
    }

    /// Considers only adapters whose name contains `name`, in any letter case. The default is
    /// `WGPU_ADAPTER_NAME`. This is how to ask for a software adapter beside a GPU.
    pub fn adapter_name(mut self, name: impl Into<String>) -> Self {
        self.adapter_name = Some(name.into());
        self
    }

    /// Requests exactly these features, in place of those of the adapter that ringfold can use.
    pub fn features(mut self, features: wgpu::Features) -> Self {
        self.features = Some(features);
        self
    }

    /// Requests these limits, in place of the adapter's best.
    pub fn limits(mut self, limits: wgpu::Limits) -> Self {
        self.limits = Some(limits);
        self
    }

    /// Uses the kernel shapes of `class`, whatever the adapter is.
    pub fn class(mut self, class: AdapterClass) -> Self {
        self.class = Some(class);
        self
    }

    /// Sets how long a readback or [`Gpu::synchronize`] waits. The default is 300 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Opens a device.
    ///
    /// # Errors
    /// [`Error::NoAdapter`], which says what to install, or which adapters there are.
    pub fn open(self) -> Result<Gpu> {
        pollster::block_on(self.open_async())
    }

    /// Opens a device, as a future.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub async fn open_async(self) -> Result<Gpu> {
        let mut descriptor = wgpu::InstanceDescriptor::new_without_display_handle();
        // A debug build of the caller is no reason to slow every shader down.
        descriptor.flags = wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL;
        let descriptor = descriptor.with_env();
        let backends = descriptor.backends;
        let adapters = wgpu::Instance::new(descriptor).enumerate_adapters(backends).await;
        let infos: Vec<_> = adapters.iter().map(wgpu::Adapter::get_info).collect();
        let name = self.adapter_name.clone().or_else(|| std::env::var("WGPU_ADAPTER_NAME").ok());
        let chosen = choose(&infos, name.as_deref().unwrap_or(""), self.local_rank)?;
        let (adapter, info) = (&adapters[chosen], &infos[chosen]);
        log::info!("local rank {} opens {} on {}", self.local_rank, info.name, info.backend);

        let wanted = Tuning::wanted_features(info.device_type) & adapter.features();
        let request = wgpu::DeviceDescriptor {
            label: Some("ringfold"),
            required_features: self.features.unwrap_or(wanted),
            required_limits: self.limits.clone().unwrap_or_else(|| adapter.limits()),
            // By default wgpu reserves memory in blocks of 64 MiB and more, however little is used.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (device, queue) = adapter
            .request_device(&request)
            .await
            .map_err(|error| Error::NoAdapter { reason: format!("{} did not open: {error}", info.name) })?;
        self.adopt(device, queue)
    }

    /// Works on the caller's device, with whatever features and limits it has. Of the options, only
    /// [`class`](Self::class) and [`timeout`](Self::timeout) apply.
    ///
    /// # Errors
    /// [`Error::Device`] if the queue is not the device's; [`Error::NoAdapter`] if its limits rule out
    /// compute shaders, as WebGL2's do.
    pub fn adopt(self, device: wgpu::Device, queue: wgpu::Queue) -> Result<Gpu> {
        check_limits(&device.limits())?;
        let info = device.adapter_info();
        let class = self.class.unwrap_or(AdapterClass::of(info.device_type));
        let mut tuning = Tuning::new(class, &info, device.features(), &device.limits());
        self.settings.iter().try_for_each(|(name, value)| tuning.set(name, *value))?;
        Gpu::from_parts(device, queue, tuning, self.timeout.unwrap_or(Duration::from_secs(300)))
    }
}

/// What the simplest kernels need. A kernel that needs more says so when it is used.
fn check_limits(limits: &wgpu::Limits) -> Result<()> {
    let binding = 4 * u64::from(limits.min_storage_buffer_offset_alignment.max(256));
    let needs = [
        ("max_storage_buffers_per_shader_stage", limits.max_storage_buffers_per_shader_stage.into(), 2),
        ("max_compute_workgroups_per_dimension", limits.max_compute_workgroups_per_dimension.into(), 1),
        ("max_compute_invocations_per_workgroup", limits.max_compute_invocations_per_workgroup.into(), 64),
        ("max_storage_buffer_binding_size", limits.max_storage_buffer_binding_size, binding),
        ("max_buffer_size", limits.max_buffer_size, binding),
    ];
    match needs.into_iter().find(|(_, value, least)| value < least) {
        Some((name, value, least)) => Err(Error::NoAdapter {
            reason: format!(
                "the device's limit {name} is {value}, and ringfold needs at least {least}; ask for `wgpu::Limits::default()`"
            ),
        }),
        None => Ok(()),
    }
}

/// One GPU shows up once for each backend, so ranks are spread over a single backend's adapters.
fn choose(adapters: &[AdapterInfo], name: &str, local_rank: usize) -> Result<usize> {
    let wanted = name.trim().to_lowercase();
    let named = || (0..adapters.len()).filter(|&i| adapters[i].name.to_lowercase().contains(&wanted));
    let tier = |i: usize| match adapters[i].device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::Cpu => 2,
        _ => 1,
    };
    let Some(best) = named().min_by_key(|&i| tier(i)) else {
        let names: Vec<_> = adapters.iter().map(|adapter| &adapter.name).collect();
        let reason = match (names.is_empty(), std::env::var("WGPU_BACKEND")) {
            (true, Ok(backend)) => format!("WGPU_BACKEND is {backend:?}; unset it, or {INSTALL_HINT}"),
            (true, Err(_)) => INSTALL_HINT.to_owned(),
            (false, _) => format!("no adapter's name contains {name:?}; there are {names:?}"),
        };
        return Err(Error::NoAdapter { reason });
    };
    let peers: Vec<_> =
        named().filter(|&i| tier(i) == tier(best) && adapters[i].backend == adapters[best].backend).collect();
    Ok(peers[local_rank % peers.len()])
}

#[cfg(test)]
mod tests {
    use wgpu::Backend::{Dx12, Vulkan};

    use super::*;

    fn machine() -> Vec<AdapterInfo> {
        let adapter =
            |name: &str, kind, backend| AdapterInfo { name: name.into(), ..AdapterInfo::new(kind, backend) };
        vec![
            adapter("llvmpipe", DeviceType::Cpu, Vulkan),
            adapter("Iris", DeviceType::IntegratedGpu, Vulkan),
            adapter("Card A", DeviceType::DiscreteGpu, Vulkan),
            adapter("Card B", DeviceType::DiscreteGpu, Vulkan),
            adapter("Card A", DeviceType::DiscreteGpu, Dx12),
        ]
    }

    #[test]
    fn ranks_spread_over_the_gpus_of_one_backend() {
        let chosen: Vec<_> = (0..4).map(|rank| choose(&machine(), "", rank).unwrap()).collect();
        assert_eq!(chosen, [2, 3, 2, 3]);
    }

    #[test]
    fn software_is_chosen_by_name_or_as_the_last_resort() {
        assert_eq!(choose(&machine(), " LLVMpipe ", 1).unwrap(), 0);
        assert_eq!(choose(&machine()[..2], "", 0).unwrap(), 1);
        assert_eq!(choose(&machine()[..1], "", 3).unwrap(), 0);
    }

    #[test]
    fn errors_say_what_to_do() {
        assert!(choose(&[], "", 0).unwrap_err().to_string().contains(INSTALL_HINT));
        assert!(choose(&machine(), "radeon", 0).unwrap_err().to_string().contains("Card B"));
    }
}
