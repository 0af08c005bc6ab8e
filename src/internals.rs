//! What the command and the tests see of the kernels and of the tuning table.
//!
//! This is not part of the API, and may change in any release.

#![allow(missing_docs, reason = "not API")]

use crate::{
    Error, Gpu, GpuBuilder, Result, catalogue,
    gpu::{Tuning, instance, resolver},
    transport::launcher::{Environment, process_environment},
};
pub use crate::{
    catalogue::Entry,
    gpu::{
        kernel::Variant,
        pipeline::with_stack_for,
        resolver::active_lines,
        sources::{ENTRY_POINTS, File, MODULES},
        tuning::Setting,
    },
};

#[derive(Debug)]
pub struct Card {
    pub info: wgpu::AdapterInfo,
    pub pci_address: Option<String>,
    /// Those that get it before the ranks wrap round.
    pub local_ranks: Vec<usize>,
}

/// The machine's cards, in the order of their indices.
pub fn cards() -> Result<Vec<Card>> {
    let (adapters, cards) = instance::with_adapters(|adapters| Gpu::builder().cards(adapters))?;
    let card = |&at: &usize| {
        let local_ranks = (0..cards.turns.len()).filter(|&rank| cards.turns[rank] == at).collect();
        let pci_address = adapters[at].address.map(|address| address.to_string());
        Card { info: adapters[at].info.clone(), pci_address, local_ranks }
    };
    Ok(cards.all.iter().map(card).collect())
}

/// Whether a launcher has started this process as one of several ranks.
pub fn is_launched() -> Result<bool> {
    Environment(&process_environment).is_one_of_several()
}

/// The tuning table, as it stands for `gpu`.
pub fn settings(gpu: &Gpu) -> Vec<Setting> {
    gpu.tuning().settings()
}

/// Changes one value of the table. It is checked when the device opens.
pub fn tune(mut builder: GpuBuilder, name: &str, value: u32) -> GpuBuilder {
    builder.settings.push((name.into(), value));
    builder
}

/// Also requests those of `features` that the adapter has.
pub fn with_optional_features(mut builder: GpuBuilder, features: wgpu::Features) -> GpuBuilder {
    builder.optional_features = features;
    builder
}

/// The kernel and the time of each pass that `work` submits. The device must have timestamps.
pub fn time_passes(
    gpu: &Gpu,
    work: impl FnOnce() -> Result<()>,
) -> Result<Vec<(&'static str, std::time::Duration)>> {
    gpu.time_passes(work)
}

/// Runs `work` with wgpu's errors as values.
pub fn guard<R>(gpu: &Gpu, work: impl FnOnce() -> R) -> Result<R> {
    gpu.guard(|| Ok(work()))
}

/// The variants that such a device can need.
pub fn variants(
    class: crate::AdapterClass,
    info: &wgpu::AdapterInfo,
    features: wgpu::Features,
    limits: &wgpu::Limits,
) -> Vec<Entry> {
    catalogue::entries(&Tuning::new(class, info, features, limits))
}

/// The names of the variants that `gpu` can need.
pub fn kernel_names(gpu: &Gpu) -> Vec<String> {
    catalogue::entries(gpu.tuning()).iter().map(|entry| entry.variant.to_string()).collect()
}

/// Compiles each variant whose name begins with `start`, runs it once on nothing, and reports how long that took.
pub fn time_compilation(
    gpu: &Gpu,
    start: &str,
    mut report: impl FnMut(&str, std::time::Duration) -> Result<()>,
) -> Result<()> {
    for Entry { variant, .. } in catalogue::entries(gpu.tuning()) {
        let (name, started) = (variant.to_string(), std::time::Instant::now());
        if name.to_lowercase().starts_with(start) {
            gpu.run_on_zeros(&variant)?;
            report(&name, started.elapsed())?;
        }
    }
    Ok(())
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
        bail!("no shader has the flag or constant {name}");
    }
    let sample = crate::reduce::kernels::custom(catalogue::SAMPLE_OPERATOR, "u32").variant;
    let preamble = sample.custom.as_deref().filter(|_| sample.entry_point == entry_point);
    let is_own_objective = entry_point == "objective" && defines.contains(&("CUSTOM", None));
    let preamble = preamble.or(is_own_objective.then_some(catalogue::SAMPLE_OBJECTIVE));
    let source = resolver::assemble(preamble.unwrap_or(""), &entry_point, &defines)?;
    source.validate(&source.parse()?, naga::valid::Capabilities::all())?;
    Ok(source.text)
}
