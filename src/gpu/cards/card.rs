//! What tells one card from another.

use std::fmt;

use wgpu::{AdapterInfo, DeviceType};

/// An adapter, as far as choosing one goes. Only Vulkan gives the address and the UUID: on DX12, wgpu gives every
/// card of one model the same address.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Card {
    pub info: AdapterInfo,
    pub address: Option<PciAddress>,
    /// NVIDIA's driver gives CUDA the same one.
    pub uuid: Option<u128>,
}

/// The domain, the bus, the device and the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PciAddress(pub [u32; 4]);

impl Card {
    pub(crate) fn of(adapter: &wgpu::Adapter) -> Self {
        let (address, uuid) = ask_vulkan(adapter).unwrap_or_default();
        Self { info: adapter.get_info(), address, uuid }
    }

    /// Lower is better.
    pub(super) fn tier(&self) -> u8 {
        match self.info.device_type {
            DeviceType::DiscreteGpu => 0,
            DeviceType::Cpu => 2,
            _ => 1,
        }
    }

    pub(super) fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// One card shows up once for each driver file.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        if self.is_software() {
            self == other
        } else {
            self.address.is_some() && self.address == other.address
        }
    }
}

/// wgpu shows no UUID, and drops an address on bus 0, such as Azure's `0001:00:00.0`.
#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
fn ask_vulkan(adapter: &wgpu::Adapter) -> Option<(Option<PciAddress>, Option<u128>)> {
    use ash::vk;

    // SAFETY: nothing is destroyed or changed through it.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, capabilities) = (adapter.shared_instance(), adapter.physical_device_capabilities());
    if instance.instance_api_version().min(capabilities.properties().api_version) < vk::API_VERSION_1_1 {
        return None;
    }
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut bus = vk::PhysicalDevicePCIBusInfoPropertiesEXT::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
    if capabilities.supports_extension(ash::ext::pci_bus_info::NAME) {
        properties = properties.push_next(&mut bus);
    }
    // SAFETY: the device is this instance's, both have Vulkan 1.1, and the device supports each struct of the chain.
    unsafe {
        instance
            .raw_instance()
            .get_physical_device_properties2(adapter.raw_physical_device(), &mut properties);
    }
    let address = [bus.pci_domain, bus.pci_bus, bus.pci_device, bus.pci_function];
    Some(((address != [0; 4]).then_some(PciAddress(address)), Some(u128::from_be_bytes(ids.device_uuid))))
}

#[cfg(not(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd")))]
fn ask_vulkan(_: &wgpu::Adapter) -> Option<(Option<PciAddress>, Option<u128>)> {
    None
}

impl PciAddress {
    /// `[domain:]bus:device.function` in hexadecimal, as `lspci` and `nvidia-smi` print it.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (place, function) = text.split_once('.')?;
        let numbers = place.split(':').chain([function]).map(|number| u32::from_str_radix(number, 16).ok());
        match numbers.collect::<Option<Vec<_>>>()?[..] {
            [bus, device, function] => Some(Self([0, bus, device, function])),
            ref all => all.try_into().ok().map(Self),
        }
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [domain, bus, device, function] = self.0;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}
