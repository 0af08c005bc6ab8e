//! Every shader variant validates with only the capabilities that it needs, and translates to SPIR-V,
//! MSL and HLSL with the options that wgpu-hal 31 uses. `scripts/check-shaders` gives the results to real
//! compilers.

use std::{collections::HashSet, fs, path::PathBuf};

use naga::{
    back::{hlsl, msl, spv},
    proc::{BoundsCheckPolicies, BoundsCheckPolicy},
    valid::{Capabilities, ValidationFlags, Validator},
};
use wgpu::{DeviceType, Features};

use crate::{
    AdapterClass, ElementType, ReduceOp,
    gpu::{
        Tuning,
        shader::{Variant, part},
    },
    reduce::{
        sample_custom_variant,
        variant::{Access, fold},
    },
    tree::variant::{self as tree, Bins, Tiling},
};

fn variants(tuning: &Tuning) -> Vec<Variant> {
    let mut all = vec![
        tree::reset_rows(tuning),
        tree::measure(tuning),
        tree::subtract(tuning),
        sample_custom_variant(),
    ];
    all.extend([part!("probe"), part!("write_bytes")].map(|part| Variant::default().with(part)));
    all.extend(tree::search(tuning));
    for flag in [false, true] {
        for &element in ElementType::ALL {
            for &op in ReduceOp::ALL.iter().filter(|op| op.supports(element)) {
                all.extend(
                    [Access::Vectors, Access::Bytes].map(|access| fold(tuning, element, op, flag, access)),
                );
            }
        }
        all.push(tree::leaves(tuning, flag));
        all.push(tree::plan(Tiling::partition(tuning, flag), false, true));
        all.push(tree::plan(Tiling::rows(tuning), flag, false));
        for (sparse, has_missing) in [(false, false), (false, true), (true, true)] {
            for bins in [8, 16, 32].map(|bits| Bins { bits, sparse, has_missing }) {
                all.extend([tree::atomic_partition(tuning, bins, flag), tree::histogram(tuning, bins, flag)]);
                all.extend(tree::stable_partition(tuning, bins, flag));
            }
        }
    }
    all
}

/// What a variant may use, judged by the names of its files alone.
fn capabilities(variant: &Variant) -> Capabilities {
    let needs = [
        ("u64_native", Capabilities::SHADER_INT64),
        ("float64_native", Capabilities::FLOAT64),
        ("subgroups", Capabilities::SUBGROUP),
    ];
    needs
        .into_iter()
        .filter(|(file, _)| variant.to_string().contains(file))
        .map(|(_, capability)| capability)
        .collect()
}

/// The variant in each language that can express it, by file extension.
fn translate(variant: &Variant) -> Vec<(&'static str, Vec<u8>)> {
    let source = variant.source();
    let module = naga::front::wgsl::parse_str(&source)
        .unwrap_or_else(|error| panic!("{variant}\n{}", error.emit_to_string(&source)));
    let info = (Validator::new(ValidationFlags::all(), capabilities(variant)).validate(&module))
        .unwrap_or_else(|error| panic!("{variant}\n{}", error.emit_to_string(&source)));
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

    let options = msl::Options {
        lang_version: (2, 3),
        fake_missing_bindings: true,
        bounds_check_policies: checks(BoundsCheckPolicy::Restrict),
        zero_initialize_workgroup_memory: false,
        force_loop_bounding: true,
        ..Default::default()
    };
    let (text, translation) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
    assert!(translation.entry_point_names.iter().all(Result::is_ok), "{variant}");
    outputs.push(("metal", text.into()));

    // With FXC, wgpu offers no optional feature.
    let fxc = needs.is_empty().then_some(("fxc.hlsl", hlsl::ShaderModel::V5_1));
    for (extension, shader_model) in fxc.into_iter().chain([("dxc.hlsl", hlsl::ShaderModel::V6_0)]) {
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
        outputs.push(("wgsl", format!("{directive}{source}").into()));
    }
    outputs
}

fn every_variant() -> Vec<Variant> {
    let mut all = Vec::new();
    for class in [AdapterClass::Software, AdapterClass::Hardware] {
        let plain = variants(&Tuning::new(class, DeviceType::Other, Features::empty()));
        // So each type and operator has a variant for all three languages.
        assert!(plain.iter().all(|variant| capabilities(variant).is_empty()));
        all.extend(plain);
        // Metal and DX12 have no `f64`.
        for features in [Features::all(), Features::all() - Features::SHADER_F64] {
            all.extend(variants(&Tuning::new(class, DeviceType::Other, features)));
        }
    }
    let mut seen = HashSet::new();
    all.retain(|variant| seen.insert(variant.clone()));
    all
}

#[test]
#[ignore = "`scripts/check-shaders` runs it"]
fn write_every_variant() {
    let folder =
        PathBuf::from(std::env::var_os("RINGFOLD_TEST_SHADER_FOLDER").expect("the script sets this"));
    let mut names = String::new();
    for (index, variant) in every_variant().iter().enumerate() {
        names += &format!("{index:04}\t{variant}\n");
        for (extension, bytes) in translate(variant) {
            fs::write(folder.join(format!("{index:04}.{extension}")), bytes).unwrap();
        }
    }
    fs::write(folder.join("names.tsv"), names).unwrap();
}

#[test]
fn every_variant_validates_and_translates() {
    let seen = every_variant();
    seen.iter().for_each(|variant| drop(translate(variant)));
    let used =
        |file: &str| seen.iter().any(|variant| variant.to_string().split(' ').any(|name| name == file));
    let mut folders = vec![PathBuf::from("shaders")];
    while let Some(path) = folders.pop() {
        if path.is_dir() {
            folders.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name =
                path.strip_prefix("shaders").unwrap().with_extension("").to_string_lossy().replace('\\', "/");
            assert!(used(&name), "no variant uses {name}");
        }
    }
}
