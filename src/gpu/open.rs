//! Opening or adopting a device.

use std::time::Duration;

use super::{
    AdapterClass, Gpu, Tuning,
    cards::{Card, Cards, Wishes},
    instance,
    receipts::GRID_SIDE,
};
use crate::{Error, Result};

/// Options for opening or adopting a device, from [`Gpu::builder`].
///
/// ```
/// use ringfold::{Gpu, wgpu};
/// // What the weakest supported device offers.
/// let gpu = Gpu::builder().features(wgpu::Features::empty()).limits(wgpu::Limits::default()).open()?;
/// assert!(!gpu.is_native(ringfold::ElementType::I64));
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone, Debug, Default, derive_setters::Setters)]
#[must_use]
#[setters(strip_option)]
pub struct GpuBuilder {
    /// Picks among the [devices](Self::devices), wrapping round. The default is 0.
    local_rank: usize,
    /// Considers only adapters whose name contains `name`, in any letter case. The default is
    /// `WGPU_ADAPTER_NAME`. This is how to ask for a software adapter beside a GPU.
    #[setters(into)]
    adapter_name: Option<String>,
    /// Sets the cards that local ranks get in turn, such as `"2,3"` or `"0000:41:00.0"`. `ringfold info` shows
    /// each card's index and PCI address.
    ///
    /// The default is `RINGFOLD_DEVICES`, or else the cards that a variable such as `CUDA_VISIBLE_DEVICES` lists, or
    /// else all of the best adapters of one backend. Opening fails if it is not certain which cards such a list means.
    #[setters(into)]
    devices: Option<String>,
    /// Requests exactly these features, in place of those of the adapter that ringfold can use.
    features: Option<wgpu::Features>,
    /// Requests these limits, in place of the adapter's best.
    limits: Option<wgpu::Limits>,
    /// Uses the kernel shapes of `class`, whatever the adapter is.
    class: Option<AdapterClass>,
    /// Sets how long a readback or [`Gpu::synchronize`] waits. The default is 300 s.
    timeout: Option<Duration>,
    /// Features to request too where the adapter has them, for benchmarks of other shaders.
    #[setters(skip)]
    pub(crate) optional_features: wgpu::Features,
    /// Changes to the tuning table, for benchmarks and tests.
    #[setters(skip)]
    pub(crate) settings: Vec<(String, u32)>,
}

impl Gpu {
    /// Opens the best adapter. wgpu's variables `WGPU_BACKEND` and `WGPU_ADAPTER_NAME` apply.
    pub fn open() -> Result<Self> {
        Self::builder().open()
    }

    /// Opens the GPU for one of this machine's ranks: see [`GpuBuilder::local_rank`].
    pub fn for_local_rank(local_rank: usize) -> Result<Self> {
        Self::builder().local_rank(local_rank).open()
    }

    /// Works on the caller's device, which needs no features and no limits above wgpu's defaults.
    /// Adopt a device once and clone the result: buffers of two `Gpu`s do not mix.
    pub fn adopt(device: wgpu::Device, queue: wgpu::Queue) -> Result<Self> {
        Self::builder().adopt(device, queue)
    }

    /// Options for opening or adopting.
    pub fn builder() -> GpuBuilder {
        GpuBuilder::default()
    }
}

impl GpuBuilder {
    /// Opens a device.
    pub fn open(self) -> Result<Gpu> {
        let (device, queue) = instance::with_adapters(|adapters| {
            let turns = self.cards(adapters)?.1.turns;
            self.request_device(&adapters[turns[self.local_rank % turns.len()]])
        })
        .inspect_err(crate::last_error::note)?;
        // If adopting fails, this handle is the last.
        let gpu = self.adopt(device.clone(), queue);
        instance::release(device);
        gpu
    }

    /// The adapters that local ranks get in turn, without opening any.
    pub fn adapters(&self) -> Result<Vec<wgpu::AdapterInfo>> {
        instance::with_adapters(|adapters| {
            Ok(self.cards(adapters)?.1.turns.into_iter().map(|at| adapters[at].get_info()).collect())
        })
    }

    fn request_device(&self, adapter: &wgpu::Adapter) -> Result<(wgpu::Device, wgpu::Queue)> {
        let info = adapter.get_info();
        log::info!("local rank {} opens {} on {}", self.local_rank, info.name, info.backend);
        let wanted =
            (Tuning::wanted_features(info.device_type) | self.optional_features) & adapter.features();
        let request = wgpu::DeviceDescriptor {
            label: Some("ringfold"),
            required_features: self.features.unwrap_or(wanted),
            required_limits: self.limits.clone().unwrap_or_else(|| adapter.limits()),
            // By default wgpu reserves memory in blocks of 64 MiB and more, however little is used.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        pollster::block_on(adapter.request_device(&request))
            .map_err(|error| Error::NoAdapter { reason: format!("{} did not open: {error}", info.name) })
    }

    /// Each adapter's card, and the choice among them.
    pub(crate) fn cards(&self, adapters: &[wgpu::Adapter]) -> Result<(Vec<Card>, Cards)> {
        let found: Vec<_> = adapters.iter().map(Card::of).collect();
        let (name, devices) = (self.adapter_name.as_deref(), self.devices.as_deref());
        let cards =
            Cards::new(&found, &Wishes { name, devices, variable: &|name| std::env::var(name).ok() })?;
        Ok((found, cards))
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
        (
            "max_compute_workgroups_per_dimension",
            limits.max_compute_workgroups_per_dimension.into(),
            GRID_SIDE as u64,
        ),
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
