//! Each folder of `src` uses only the layers below it; see `docs/architecture.md`.

use std::{fs, path::PathBuf};

const VOCABULARY: [&str; 6] = ["error", "element", "fault", "last_error", "op", "sync"];

/// A layer, the layers besides the vocabulary that it may use, and words that it must not contain.
const LAYERS: [(&str, &[&str], &[&str]); 17] = [
    ("error", &[], &["wgpu::"]),
    ("element", &[], &["wgpu::"]),
    ("fault", &[], &["wgpu::"]),
    ("last_error", &[], &["wgpu::"]),
    ("names", &[], &["wgpu::"]),
    ("op", &[], &["wgpu::"]),
    ("sync", &[], &["wgpu::"]),
    ("schedule", &[], &["wgpu::", "net::", "mio::", "Instant"]),
    ("transport", &[], &["wgpu::"]),
    ("gpu", &[], &["net::", "mio::"]),
    ("reduce", &["gpu"], &["net::", "mio::"]),
    ("tree", &["gpu"], &["net::", "mio::"]),
    ("grow", &["gpu", "tree", "collective"], &["net::", "mio::"]),
    ("catalogue", &["gpu", "reduce", "tree"], &[]),
    ("internals", &["gpu", "reduce", "catalogue", "transport"], &[]),
    ("engine", &["schedule", "transport", "gpu", "reduce"], &["net::", "mio::", "Instant", "thread::"]),
    ("collective", &["schedule", "transport", "gpu", "reduce", "engine"], &["net::", "mio::"]),
];

/// The code of a module, file by file, without comments.
fn code(module: &str) -> Vec<(PathBuf, String)> {
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut files) = (vec![root.join(module), root.join(format!("{module}.rs"))], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if let Ok(text) = fs::read_to_string(&path) {
            files.push((path, text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()));
        }
    }
    assert!(!files.is_empty(), "there is no module {module}");
    files
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The first segment of each path that starts with `crate::`.
fn roots(code: &str) -> Vec<&str> {
    let mut roots = Vec::new();
    for path in code.split("crate::").skip(1) {
        let mut depth = 0;
        for (at, letter) in path.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            if at == 0 || (depth == 1 && letter == ',' && !path[at + 1..].trim_start().starts_with('}')) {
                roots.extend(words(&path[at..]).next());
            }
            if depth <= 0 {
                break;
            }
        }
    }
    roots
}

#[test]
fn the_scanner_finds_every_root() {
    assert_eq!(roots("use crate::{ A, b::{C, D}, e::F, }; crate::g::h(i, j)"), ["A", "b", "e", "g"]);
}

#[test]
fn layers_use_only_those_below() {
    let lib = code("lib").remove(0).1;
    let exports: Vec<Vec<_>> = lib
        .split("pub use ")
        .skip(1)
        .map(|export| words(export.split(';').next().unwrap()).collect())
        .collect();
    for (layer, allowed, forbidden) in LAYERS {
        for (path, code) in code(layer) {
            for root in roots(&code) {
                let used =
                    exports.iter().find(|export| export.contains(&root)).map_or(root, |export| export[0]);
                assert!(
                    used == layer || VOCABULARY.contains(&used) || allowed.contains(&used),
                    "{} uses {root} of {used}",
                    path.display()
                );
            }
            assert!(
                !forbidden.iter().any(|word| code.contains(word)),
                "{} has one of {forbidden:?}",
                path.display()
            );
        }
    }
    let modules: Vec<_> = lib
        .split("mod ")
        .skip(1)
        // Only modules that have files of their own.
        .filter_map(|rest| words(rest).next().filter(|name| rest.starts_with(&format!("{name};"))))
        .filter(|name| !name.ends_with("_tests") && *name != "oracle")
        .collect();
    let mut layers = LAYERS.map(|layer| layer.0);
    layers.sort_unstable();
    assert_eq!(modules, layers, "each module needs a layer");
}

#[test]
fn the_oracle_names_only_what_users_can() {
    let lib = code("lib").remove(0).1;
    let statements = lib.split("pub ").skip(1).map(|statement| statement.split(';').next().unwrap());
    // In `pub use gpu::Gpu`, the module is private.
    let public: Vec<_> =
        statements.flat_map(|text| words(text.split_once("::").map_or(text, |parts| parts.1))).collect();
    for (path, code) in code("oracle") {
        for root in roots(&code.replace("$crate::", "")) {
            assert!(public.contains(&root), "{} uses {root}", path.display());
        }
    }
}

#[test]
fn the_examples_copies_of_their_shared_files_are_the_same() {
    for file in ["case.rs", "start.rs"] {
        let read = |example| {
            fs::read_to_string(format!("{}/examples/{example}/{file}", env!("CARGO_MANIFEST_DIR"))).unwrap()
        };
        assert!(read("boost") == read("route"), "the two copies of {file} differ");
    }
}
