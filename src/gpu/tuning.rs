//! Every choice that depends on the kind of adapter, in one table.

use wgpu::{DeviceType, Features};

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

/// The threads that count rows together before they touch global memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Team {
    /// Each thread counts for itself.
    Solo,
    /// A workgroup, which counts in workgroup memory.
    Workgroup,
    /// A workgroup, which counts with subgroup operations first.
    Subgroups,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tuning {
    pub class: AdapterClass,
    pub workgroup_size: u32,
    /// Vectors that one thread folds.
    pub fold_vectors: u32,
    /// Load 64-bit words. Software drivers pay by the word, whatever its width.
    pub wide_loads: bool,
    pub native_i64: bool,
    pub native_f64: bool,
    pub team: Team,
    /// Rows that a thread takes when a workgroup partitions a tile together: a multiple of 4. In
    /// histograms and leaves a thread takes twice as many.
    pub tile_rows: u32,
    /// Shaders read uploads where the host wrote them.
    pub bind_uploads: bool,
    /// Buffers that ringfold creates can be mapped.
    pub map_buffers: bool,
}

impl Tuning {
    /// The optional features that some row of the table uses, and those that benchmarks time with.
    pub(super) fn wanted_features(device_type: DeviceType) -> Features {
        let always =
            Features::SHADER_INT64 | Features::SHADER_F64 | Features::SUBGROUP | Features::TIMESTAMP_QUERY;
        if shares_memory(device_type) { always | Features::MAPPABLE_PRIMARY_BUFFERS } else { always }
    }

    pub(crate) fn new(class: AdapterClass, device_type: DeviceType, features: Features) -> Self {
        let native_i64 = features.contains(Features::SHADER_INT64);
        let mappable = shares_memory(device_type) && features.contains(Features::MAPPABLE_PRIMARY_BUFFERS);
        let hardware = Self {
            class,
            workgroup_size: 256,
            fold_vectors: 4,
            wide_loads: false,
            native_i64,
            // The bits of an `f64` reach a shader through `u64`.
            native_f64: native_i64 && features.contains(Features::SHADER_F64),
            team: if features.contains(Features::SUBGROUP) { Team::Subgroups } else { Team::Workgroup },
            tile_rows: 8,
            bind_uploads: mappable,
            // Mappable memory can be uncached on a GPU, even on an integrated one.
            map_buffers: false,
        };
        match class {
            AdapterClass::Hardware => hardware,
            AdapterClass::Software => Self {
                workgroup_size: 64,
                fold_vectors: 8,
                wide_loads: native_i64,
                team: Team::Solo,
                tile_rows: 16,
                map_buffers: mappable,
                ..hardware
            },
        }
    }
}

fn shares_memory(device_type: DeviceType) -> bool {
    matches!(device_type, DeviceType::Cpu | DeviceType::IntegratedGpu)
}
