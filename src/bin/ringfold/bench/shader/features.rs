//! The optional features that a user's shader may need.

use naga::valid::{Capabilities as Needs, ValidationFlags, Validator};
use ringfold::{Gpu, Result, wgpu::Features};

use super::reflection::Shader;

/// What a shader has, what that takes to validate, and wgpu's feature for it.
const OPTIONAL: [(&str, Needs, Features); 13] = [
    ("f16", Needs::SHADER_FLOAT16, Features::SHADER_F16),
    ("f64", Needs::FLOAT64, Features::SHADER_F64),
    ("16-bit integers", Needs::SHADER_INT16, Features::SHADER_I16),
    ("64-bit integers", Needs::SHADER_INT64, Features::SHADER_INT64),
    (
        "64-bit atomics",
        Needs::SHADER_INT64_ATOMIC_MIN_MAX.union(Needs::SHADER_INT64_ATOMIC_ALL_OPS),
        Features::SHADER_INT64_ATOMIC_MIN_MAX,
    ),
    (
        "64-bit atomics besides min and max",
        Needs::SHADER_INT64_ATOMIC_ALL_OPS,
        Features::SHADER_INT64_ATOMIC_ALL_OPS,
    ),
    ("f32 atomics", Needs::SHADER_FLOAT32_ATOMIC, Features::SHADER_FLOAT32_ATOMIC),
    ("subgroups", Needs::SUBGROUP, Features::SUBGROUP),
    ("subgroup barriers", Needs::SUBGROUP_BARRIER, Features::SUBGROUP_BARRIER),
    ("immediates", Needs::IMMEDIATES, Features::IMMEDIATES),
    ("texture atomics", Needs::TEXTURE_ATOMIC, Features::TEXTURE_ATOMIC),
    (
        "16-bit normalised textures",
        Needs::STORAGE_TEXTURE_16BIT_NORM_FORMATS,
        Features::TEXTURE_FORMAT_16BIT_NORM,
    ),
    ("@coherent", Needs::MEMORY_DECORATION_COHERENT, Features::MEMORY_DECORATION_COHERENT),
];

pub fn wanted() -> Features {
    let for_textures = Features::TEXTURE_ADAPTER_SPECIFIC_FORMAT_FEATURES | Features::BGRA8UNORM_STORAGE;
    OPTIONAL.iter().fold(for_textures, |all, &(.., feature)| all | feature)
}

/// Names the first that the shader needs and the device lacks.
pub fn check(gpu: &Gpu, shader: &Shader) -> Result<()> {
    for (what, needs, feature) in
        OPTIONAL.into_iter().filter(|&(.., feature)| !gpu.device().features().contains(feature))
    {
        if Validator::new(ValidationFlags::all(), Needs::all() - needs).validate(&shader.module).is_err() {
            let feature: String = feature.iter_names().map(|(name, _)| name).collect();
            bail!(
                "{} uses {what}, and {} lacks the feature {feature}",
                shader.source.name,
                gpu.device().adapter_info().name
            );
        }
    }
    Ok(())
}
