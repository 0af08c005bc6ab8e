//! Every choice that depends on the kind of adapter, in one table.

use std::num::NonZero;

use wgpu::{AdapterInfo, DeviceType, Features, Limits};

use crate::{Error, Result};

const AMD: u32 = 0x1002;
/// The vendor of lavapipe.
const MESA: u32 = 0x10005;

/// The family of kernel shapes that suits an adapter. Any class gives right results on any adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AdapterClass {
    /// lavapipe, SwiftShader and WARP: many items a thread, and no barriers in hot kernels.
    Software,
    /// GPUs: coalesced access, workgroup memory, and subgroup operations where the device has them.
    Hardware,
}

impl AdapterClass {
    pub(super) fn of(device_type: DeviceType) -> Self {
        match device_type {
            DeviceType::Cpu => Self::Software,
            _ => Self::Hardware,
        }
    }
}

/// What a device has that the table's values depend on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offers {
    pub native_i64: bool,
    pub native_f64: bool,
    pub atomics_64: bool,
    subgroups: bool,
    mappable: bool,
    is_cpu: bool,
    is_amd: bool,
    pub is_lavapipe: bool,
    threads: u32,
    /// The entries of a histogram that workgroup memory holds, which is also a quarter of its words.
    pub entries: u32,
    pub cores: u32,
}

/// One row of the table, as it stands for a device.
#[cfg(feature = "internals")]
#[derive(Clone, Debug)]
pub struct Setting {
    /// The part of ringfold that it changes: "all", "partition", "histogram", "search" or "transfer".
    pub scope: &'static str,
    /// The name that `--tune` takes.
    pub name: &'static str,
    /// What it is.
    pub meaning: &'static str,
    /// The value in use. A flag is 0 or 1.
    pub value: u32,
    /// The values that the device allows.
    pub allowed: Vec<u32>,
}

/// Each row is `scope name: type = [value for software, value for hardware], allowed values`.
macro_rules! table {
    ($offers:ident; $(#[doc = $meaning:literal] $scope:ident $name:ident: $type:ty = $defaults:expr, $allowed:expr;)*) => {
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct Tuning {
            pub class: AdapterClass,
            pub offers: Offers,
            $(#[doc = $meaning] pub $name: $type,)*
        }

        impl Tuning {
            fn defaults(class: AdapterClass, $offers: Offers) -> Self {
                let column = usize::from(class == AdapterClass::Hardware);
                Self { class, offers: $offers, $($name: $defaults[column],)* }
            }

            #[cfg(feature = "internals")]
            pub(crate) fn settings(&self) -> Vec<Setting> {
                let $offers = self.offers;
                vec![$(Setting {
                    scope: stringify!($scope),
                    name: stringify!($name),
                    meaning: $meaning.trim(),
                    value: self.$name.into(),
                    allowed: $allowed.into_iter().map(Into::into).collect(),
                },)*]
            }

            /// Changes one value. Any allowed values give the same results.
            pub(crate) fn set(&mut self, name: &str, value: u32) -> Result<()> {
                let $offers = self.offers;
                match name {
                    $(stringify!($name) => self.$name = choose(name, value, $allowed)?,)*
                    _ => {
                        let names = [$(stringify!($name)),*].join(", ");
                        bail!("there is no setting {name:?}; there are {names}");
                    }
                }
                Ok(())
            }
        }
    };
}

table! { offers;
    /// Threads in a workgroup of the kernels that loop through memory. A CPU runs 8 of them at a time.
    all stream_workgroup_size: u32 = [8, 256], powers(8, offers.threads);
    /// Items that a thread takes in those kernels, the partitions apart.
    all stream_items: u32 = [128, 8], powers(1, 256);
    /// Load 64-bit words. Software drivers pay by the word, whatever its width.
    all wide_loads: bool = [offers.native_i64, false], flag(offers.native_i64);
    /// The most values that one dispatch or pass goes through. A GPU's watchdog kills long ones.
    all dispatch_cost: u32 = [if offers.is_cpu { 1 << 31 } else { 1 << 28 }; 2], [1u32 << 12, 1 << 20, 1 << 28, 1 << 31];

    /// On a GPU, a workgroup of the atomic partition counts its rows with subgroup operations.
    partition subgroups: bool = [offers.subgroups; 2], flag(offers.subgroups);
    /// Rows that a thread of the atomic partition takes. On a GPU that is at most 32, and what fits in workgroup memory.
    partition team_rows: u32 = [128, 8], powers(4, 256);

    /// On a software driver, the most quads of columns that a thread sums.
    histogram slice_quads: u32 = [most_quads(offers); 2], 1..=most_quads(offers);
    /// On a GPU, the bins that a workgroup sums in its own memory: a window.
    histogram window_bins: u32 = [offers.entries; 2], with(offers.entries, powers(32, offers.entries));
    /// Threads that share a window.
    histogram window_workgroup_size: u32 = [window_threads(offers); 2], powers(32, offers.threads);
    /// The most rows in a window's tile.
    histogram window_rows: u32 = [16_384; 2], powers(256, 32_768);
    /// Add to a window with 64-bit atomics. Only AMD's GPUs are known to have that as one instruction.
    histogram window_atomics_64: bool = [offers.atomics_64 && offers.is_amd; 2], flag(offers.atomics_64);

    /// Bins that a thread of the split search takes at a time.
    search segment_bins: u32 = [256, 4], powers(1, 1024);

    /// Shaders read uploads where the host wrote them.
    transfer bind_uploads: bool = [offers.mappable; 2], flag(offers.mappable);
}

impl Tuning {
    /// The optional features that some row of the table uses, and those that benchmarks time with.
    pub(super) fn wanted_features(device_type: DeviceType) -> Features {
        let always = Features::SHADER_INT64
            | Features::SHADER_INT64_ATOMIC_ALL_OPS
            | Features::SHADER_F64
            | Features::SUBGROUP
            | Features::TIMESTAMP_QUERY;
        if shares_memory(device_type) { always | Features::MAPPABLE_PRIMARY_BUFFERS } else { always }
    }

    pub(crate) fn new(class: AdapterClass, info: &AdapterInfo, features: Features, limits: &Limits) -> Self {
        let native_i64 = features.contains(Features::SHADER_INT64);
        let offers = Offers {
            native_i64,
            // The bits of an `f64` reach a shader through `u64`.
            native_f64: native_i64 && features.contains(Features::SHADER_F64),
            atomics_64: native_i64 && features.contains(Features::SHADER_INT64_ATOMIC_ALL_OPS),
            subgroups: features.contains(Features::SUBGROUP),
            mappable: shares_memory(info.device_type)
                && features.contains(Features::MAPPABLE_PRIMARY_BUFFERS),
            is_cpu: info.device_type == DeviceType::Cpu,
            is_lavapipe: info.vendor == MESA,
            is_amd: info.vendor == AMD,
            threads: limits
                .max_compute_invocations_per_workgroup
                .min(limits.max_compute_workgroup_size_x)
                .min(1024),
            entries: (limits.max_compute_workgroup_storage_size / 16).clamp(32, 8192) / 32 * 32,
            cores: std::thread::available_parallelism().map_or(1, NonZero::get).min(256) as u32,
        };
        Self::defaults(class, offers)
    }

    pub(crate) fn is_software(&self) -> bool {
        self.class == AdapterClass::Software
    }

    /// Threads in a workgroup of the kernels whose threads take one item each.
    pub(crate) fn workgroup_size(&self) -> u32 {
        if self.is_software() { 64 } else { 256 }
    }

    /// Rows in a dispatch's grid. Software drivers give each core a run of the grid.
    pub(super) fn grid_rows(&self) -> u32 {
        if self.is_software() { self.offers.cores } else { 1 }
    }

    /// Whether buffers that ringfold creates can be mapped. On a GPU, even an integrated one, they might then be uncached.
    pub(super) fn maps_buffers(&self) -> bool {
        self.is_software() && self.offers.mappable
    }
}

/// A large window leaves room for few workgroups, so each needs more threads. Metal may refuse over 512.
fn window_threads(offers: Offers) -> u32 {
    if offers.entries >= 2048 && offers.threads >= 512 { 512 } else { 256 }
}

/// With more, a GPU runs out of registers, and SwiftShader takes several times as long to compile each further one.
fn most_quads(offers: Offers) -> u32 {
    if offers.is_lavapipe { 8 } else { 4 }
}

fn powers(least: u32, most: u32) -> Vec<u32> {
    (0..32).map(|power| 1 << power).filter(|value| (least..=most).contains(value)).collect()
}

fn with(value: u32, mut values: Vec<u32>) -> Vec<u32> {
    if let Err(place) = values.binary_search(&value) {
        values.insert(place, value);
    }
    values
}

fn flag(possible: bool) -> Vec<bool> {
    if possible { vec![false, true] } else { vec![false] }
}

fn choose<T: Copy + Into<u32>>(name: &str, value: u32, allowed: impl IntoIterator<Item = T>) -> Result<T> {
    let allowed: Vec<T> = allowed.into_iter().collect();
    allowed.iter().copied().find(|&known| known.into() == value).ok_or_else(|| {
        let allowed: Vec<u32> = allowed.into_iter().map(Into::into).collect();
        Error::invalid(format!("{name} is {value}, and on this device must be one of {allowed:?}"))
    })
}

fn shares_memory(device_type: DeviceType) -> bool {
    matches!(device_type, DeviceType::Cpu | DeviceType::IntegratedGpu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swiftshader_never_gets_a_histogram_that_it_takes_minutes_to_compile() {
        let info = AdapterInfo { vendor: 0x1ae0, ..AdapterInfo::new(DeviceType::Cpu, wgpu::Backend::Vulkan) };
        let mut tuning = Tuning::new(AdapterClass::Software, &info, Features::empty(), &Limits::default());
        assert!(tuning.slice_quads == 4 && tuning.set("slice_quads", 5).is_err());
    }
}
