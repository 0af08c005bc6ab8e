//! What the command and the tests see of the kernels and of the tuning table.
//!
//! This is not part of the API, and may change in any release.

#![allow(clippy::missing_errors_doc, reason = "not API")]

pub use crate::gpu::tuning::Setting;
use crate::{
    Error, Gpu, GpuBuilder, Result, catalogue,
    gpu::{
        resolver,
        sources::{ENTRY_POINTS, MODULES},
    },
};

/// The tuning table, as it stands for `gpu`.
pub fn settings(gpu: &Gpu) -> Vec<Setting> {
    gpu.tuning().settings()
}

/// Changes one value of the table. It is checked when the device opens.
pub fn tune(mut builder: GpuBuilder, name: &str, value: u32) -> GpuBuilder {
    builder.settings.push((name.into(), value));
    builder
}

/// The names of the variants that `gpu` can need.
pub fn kernel_names(gpu: &Gpu) -> Vec<String> {
    catalogue::entries(gpu.tuning()).iter().map(|entry| entry.variant.to_string()).collect()
}

/// The WGSL of a variant, from its name: a kernel, and then flags and constants.
pub fn kernel_source(name: &str) -> Result<String> {
    let name = name.to_uppercase();
    let mut words = name.split_whitespace().skip_while(|&word| word == "RINGFOLD");
    let entry_point = words.next().unwrap_or("").to_lowercase().replace('-', "_");
    let defines = words.map(|word| match word.split_once('=') {
        None => Ok((word, None)),
        Some((name, value)) => (value.parse().map(|value| (name, Some(value))))
            .map_err(|_| Error::invalid(format!("{name} is {value:?}, and must be a whole number"))),
    });
    let defines = defines.collect::<Result<Vec<_>>>()?;
    let is_word = |text: &str, name: &str| {
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
    };
    if let Some((name, _)) = defines
        .iter()
        .find(|(name, _)| !ENTRY_POINTS.iter().chain(MODULES).any(|file| is_word(file.text, name)))
    {
        return Err(Error::invalid(format!("no shader has the flag or constant {name}")));
    }
    let sample = crate::reduce::kernels::custom(catalogue::SAMPLE_OPERATOR, "u32").variant;
    let preamble = sample.custom.as_deref().filter(|_| sample.entry_point == entry_point);
    let source = resolver::assemble(preamble.unwrap_or(""), &entry_point, &defines)?;
    source.validate(&source.parse()?, naga::valid::Capabilities::all())?;
    Ok(source.text)
}
