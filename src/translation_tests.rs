//! Every shader variant validates with only the capabilities that it needs, and translates to
//! SPIR-V, MSL and HLSL. Translating is not running: `ringfold check` does that on a real device.

use std::collections::HashSet;

use naga::{
    back::{hlsl, msl, spv},
    valid::{Capabilities, ValidationFlags, Validator},
};
use wgpu::{DeviceType, Features};

use crate::{
    AdapterClass, ElementType, ReduceOp,
    gpu::{
        Tuning,
        shader::{Variant, part},
    },
    reduce::variant::{Access, fold},
    tree::variant::{self as tree, Bins, Tiling},
};

fn variants(tuning: &Tuning) -> Vec<Variant> {
    let mut all = vec![tree::reset_rows(tuning), tree::measure(tuning), tree::subtract(tuning)];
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
        all.extend(tree::plan(tuning, Tiling::partition(tuning, flag), false, true));
        all.extend(tree::plan(tuning, Tiling::rows(tuning), flag, false));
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

fn translate(variant: &Variant) {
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

    spv::write_vec(&module, &info, &spv::Options { lang_version: (1, 3), ..Default::default() }, None)
        .unwrap();
    // wgpu offers `f64` on Vulkan only.
    if !capabilities(variant).contains(Capabilities::FLOAT64) {
        let options =
            msl::Options { lang_version: (2, 3), fake_missing_bindings: true, ..Default::default() };
        let (_, translation) = msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        assert!(translation.entry_point_names.iter().all(Result::is_ok), "{variant}");
        let shader_model =
            if capabilities(variant).is_empty() { hlsl::ShaderModel::V5_1 } else { hlsl::ShaderModel::V6_0 };
        let options = hlsl::Options { shader_model, fake_missing_bindings: true, ..Default::default() };
        let reflection = hlsl::Writer::new(String::new(), &options, &Default::default())
            .write(&module, &info, None)
            .unwrap();
        assert!(reflection.entry_point_names.iter().all(Result::is_ok), "{variant}");
    }
}

#[test]
fn every_variant_validates_and_translates() {
    let mut seen = HashSet::new();
    for class in [AdapterClass::Software, AdapterClass::Hardware] {
        let plain = variants(&Tuning::new(class, DeviceType::Other, Features::empty()));
        // So each type and operator has a variant for all three languages.
        assert!(plain.iter().all(|variant| capabilities(variant).is_empty()));
        let rich = variants(&Tuning::new(class, DeviceType::Other, Features::all()));
        plain
            .into_iter()
            .chain(rich)
            .filter(|variant| seen.insert(variant.clone()))
            .for_each(|variant| translate(&variant));
    }
    let used =
        |file: &str| seen.iter().any(|variant| variant.to_string().split(' ').any(|name| name == file));
    let mut folders = vec![std::path::PathBuf::from("shaders")];
    while let Some(path) = folders.pop() {
        if path.is_dir() {
            folders.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name =
                path.strip_prefix("shaders").unwrap().with_extension("").to_string_lossy().replace('\\', "/");
            assert!(used(&name) || name == "reduce/fold_custom", "no variant uses {name}");
        }
    }
}
