//! `ringfold info`.

use ringfold::{ElementType, Gpu, Result};

use crate::say;

pub fn adapter_line(gpu: &Gpu) -> String {
    let info = gpu.device().adapter_info();
    format!(
        "{} ({}, {:?}), driver {} {}",
        info.name, info.backend, info.device_type, info.driver, info.driver_info
    )
    .trim_end()
    .into()
}

pub fn describe(gpu: &Gpu) -> Result<()> {
    let types = |native| {
        ElementType::ALL
            .iter()
            .filter(|&&element| gpu.is_native(element) == native)
            .map(ElementType::to_string)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let (limits, features) = (gpu.device().limits(), gpu.device().features());
    let features: Vec<_> = features.iter_names().map(|(name, _)| name).collect();
    let lines = [
        (
            "ringfold",
            format!("{} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH),
        ),
        ("adapter", adapter_line(gpu)),
        ("kernel shapes", format!("{:?}", gpu.class())),
        ("features", if features.is_empty() { "none".into() } else { features.join(" ") }),
        ("native types", types(true)),
        ("on u32 words", types(false)),
        ("largest binding", format!("{} MiB", limits.max_storage_buffer_binding_size >> 20)),
        ("largest buffer", format!("{} MiB", limits.max_buffer_size >> 20)),
        ("transports", if cfg!(feature = "mpi") { "threads tcp mpi" } else { "threads tcp" }.into()),
    ];
    lines.iter().try_for_each(|(name, value)| say(format!("{name:<16} {value}")))
}

pub fn run() -> Result<()> {
    describe(&Gpu::open()?)
}
