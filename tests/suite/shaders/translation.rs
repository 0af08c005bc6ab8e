//! Every shader variant validates with only the capabilities that it needs, and translates to SPIR-V,
//! MSL and HLSL with the options that wgpu-hal 31 uses. `scripts/check-shaders` gives the results to real
//! compilers.

use std::{collections::HashSet, fs, path::PathBuf};

use naga::{
    back::{hlsl, msl, spv},
    proc::{BoundsCheckPolicies, BoundsCheckPolicy},
    valid::Capabilities,
};
use ringfold::{
    AdapterClass, bytemuck,
    internals::{self, Entry, Variant},
    wgpu::{AdapterInfo, Backend, DeviceType, Features, Limits},
};

use super::validate;

/// What a variant may use, judged by its flags alone.
fn capabilities(variant: &Variant) -> Capabilities {
    let has = |name| variant.defines.contains(&(name, None));
    let native_64 = has("NATIVE") && variant.defines.contains(&("BITS", Some(64)));
    let atomics_64 = has("ATOMICS_64") || has("WINDOW_ATOMICS_64");
    let needs = [
        (has("WIDE_LOADS") || native_64 || atomics_64, Capabilities::SHADER_INT64),
        (atomics_64, Capabilities::SHADER_INT64_ATOMIC_ALL_OPS),
        (native_64 && has("FLOAT"), Capabilities::FLOAT64),
        (has("SUBGROUPS"), Capabilities::SUBGROUP),
    ];
    needs.into_iter().filter_map(|(needed, capability)| needed.then_some(capability)).collect()
}

/// The variant in each language that can express it, by file extension.
fn translate(variant: &Variant) -> Vec<(&'static str, Vec<u8>)> {
    let source = variant.source().unwrap();
    let (module, info) = validate(&variant.to_string(), &source.text, capabilities(variant));
    let storage = module
        .global_variables
        .iter()
        .filter(|(_, global)| matches!(global.space, naga::AddressSpace::Storage { .. }));
    assert!(storage.count() <= 8, "{variant} has more storage bindings than wgpu's default limit");

    let needs = capabilities(variant);
    let checks =
        |buffer| BoundsCheckPolicies { index: BoundsCheckPolicy::Restrict, buffer, ..Default::default() };
    let options = spv::Options {
        lang_version: (1, 5),
        flags: spv::WriterFlags::empty(),
        // As on a driver that checks buffers' bounds itself.
        bounds_check_policies: checks(BoundsCheckPolicy::Unchecked),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: true,
        emit_int_div_checks: true,
        ..Default::default()
    };
    let words = spv::write_vec(&module, &info, &options, None).unwrap();
    let mut outputs = vec![("spv", bytemuck::cast_slice(&words).to_vec())];
    // wgpu offers `f64` on Vulkan only.
    if needs.contains(Capabilities::FLOAT64) {
        return outputs;
    }

    // Nor does it offer 64-bit sums on Metal.
    let atomics_64 = needs.contains(Capabilities::SHADER_INT64_ATOMIC_ALL_OPS);
    let options = msl::Options {
        lang_version: (2, 3),
        fake_missing_bindings: true,
        bounds_check_policies: checks(BoundsCheckPolicy::Restrict),
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: true,
        ..Default::default()
    };
    if !atomics_64 {
        let (text, translation) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(translation.entry_point_names.iter().all(Result::is_ok), "{variant}");
        outputs.push(("metal", text.into()));
    }

    // With FXC, wgpu offers no optional feature.
    let fxc = needs.is_empty().then_some(("fxc.hlsl", hlsl::ShaderModel::V5_1));
    let dxc = ("dxc.hlsl", if atomics_64 { hlsl::ShaderModel::V6_6 } else { hlsl::ShaderModel::V6_0 });
    for (extension, shader_model) in fxc.into_iter().chain([dxc]) {
        let options = hlsl::Options {
            shader_model,
            fake_missing_bindings: true,
            special_constants_binding: Some(hlsl::BindTarget { register: 13, ..Default::default() }),
            zero_initialize_workgroup_memory: false,
            restrict_indexing: true,
            force_loop_bounding: true,
            ..Default::default()
        };
        let mut text = String::new();
        let reflection =
            hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None).unwrap();
        assert!(reflection.entry_point_names.iter().all(Result::is_ok), "{variant}");
        outputs.push((extension, text.into()));
    }

    // 64-bit types are an extension of wgpu's, and standard WGSL must ask for subgroups.
    if (needs - Capabilities::SUBGROUP).is_empty() {
        let directive = if needs.is_empty() { "" } else { "enable subgroups;" };
        outputs.push(("wgsl", format!("{directive}{}", source.text).into()));
    }
    outputs
}

/// For a device with wgpu's default limits and no features, and for the kinds that offer more.
fn variants_for(device_types: &[DeviceType]) -> Vec<Entry> {
    let large = |memory_kib: u32| Limits {
        max_compute_workgroup_storage_size: memory_kib << 10,
        max_compute_invocations_per_workgroup: 1024,
        max_compute_workgroup_size_x: 1024,
        ..Limits::default()
    };
    let entries = |class, vendor, features, limits: &Limits| -> Vec<_> {
        let infos = device_types
            .iter()
            .map(|&kind| AdapterInfo { vendor, ..AdapterInfo::new(kind, Backend::Vulkan) });
        infos.flat_map(|info| internals::variants(class, &info, features, limits)).collect()
    };
    let mut all = Vec::new();
    for class in [AdapterClass::Software, AdapterClass::Hardware] {
        let plain = entries(class, 0, Features::empty(), &Limits::default());
        // So each type and operator has a variant for all three languages.
        assert!(plain.iter().all(|entry| capabilities(&entry.variant).is_empty()));
        all.extend(plain);
        // DX12 with FXC, Metal, and an AMD GPU. HLSL allows 32 KiB of workgroup memory.
        let metal = Features::SHADER_INT64 | Features::SUBGROUP;
        for (vendor, features) in [(0, Features::empty()), (0, metal), (0x1002, Features::all())] {
            all.extend(entries(class, vendor, features, &large(32)));
        }
    }
    let mut seen = HashSet::new();
    all.retain(|entry| seen.insert(entry.variant.clone()));
    all
}

pub fn every_variant() -> Vec<Entry> {
    variants_for(&[DeviceType::DiscreteGpu, DeviceType::Cpu])
}

#[test]
#[ignore = "`scripts/check-shaders` runs it"]
fn write_every_variant() {
    let folder =
        PathBuf::from(std::env::var_os("RINGFOLD_TEST_SHADER_FOLDER").expect("the script sets this"));
    let for_gpus: HashSet<_> =
        variants_for(&[DeviceType::DiscreteGpu]).into_iter().map(|entry| entry.variant).collect();
    let mut names = String::new();
    // Otherwise a compiler gets only the variants that have a line of a kernel which it has not seen.
    let wants_all = std::env::var_os("RINGFOLD_TEST_ALL_VARIANTS").is_some();
    let mut seen = HashSet::new();
    for (index, Entry { variant, .. }) in every_variant().iter().enumerate() {
        names += &format!("{index:04}\t{variant}\n");
        let origins = variant.source().unwrap().origins;
        // The SPIR-V goes to a compiler for GPUs.
        for (extension, bytes) in
            translate(variant).into_iter().filter(|output| output.0 != "spv" || for_gpus.contains(variant))
        {
            let before = seen.len();
            seen.extend(
                origins
                    .iter()
                    .flatten()
                    .map(|(file, line)| (extension, variant.entry_point, file.path, *line)),
            );
            // `scripts/check-shaders` counts the instructions of these.
            let is_counted = extension == "spv"
                && ["LEAN", "WHOLE_WORDS"].iter().all(|&flag| variant.defines.contains(&(flag, None)));
            if wants_all || is_counted || seen.len() > before {
                fs::write(folder.join(format!("{index:04}.{extension}")), bytes).unwrap();
            }
        }
    }
    fs::write(folder.join("names.tsv"), names).unwrap();
}

#[test]
fn every_variant_validates_and_translates() {
    let all = every_variant();
    all.iter().for_each(|entry| drop(translate(&entry.variant)));
    assert!(all.len() < 500, "{} variants; can a flag be a uniform?", all.len());
}
