//! The shaders' files say all that they depend on, and agree with the host.

use std::collections::{BTreeSet, HashMap, HashSet};

use ringfold::internals::{ENTRY_POINTS, File, MODULES, Variant, active_lines};

use super::translation::every_variant;

fn words_of(
    module: &naga::Module,
    ty: naga::Handle<naga::Type>,
    path: &str,
    offset: usize,
) -> Vec<(String, usize)> {
    match &module.types[ty].inner {
        naga::TypeInner::Struct { members, .. } => (members.iter())
            .flat_map(|member| {
                let path = format!("{path}.{}", member.name.as_ref().unwrap());
                words_of(module, member.ty, &path, offset + member.offset as usize)
            })
            .collect(),
        other => {
            assert_eq!(other, &naga::TypeInner::Scalar(naga::Scalar::U32), "{path}");
            vec![(path.into(), offset)]
        }
    }
}

#[test]
fn parameters_have_the_shaders_fields_and_offsets() {
    let mut seen = HashSet::new();
    for entry in every_variant().iter().filter(|entry| seen.insert(entry.variant.entry_point)) {
        let module = naga::front::wgsl::parse_str(&entry.variant.source().unwrap().text).unwrap();
        let params = module.global_variables.iter().map(|(_, global)| global).find(|global| {
            global.space == naga::AddressSpace::Uniform
                && global.binding.is_some_and(|place| place.binding == 0)
        });
        let words = params.map_or(Vec::new(), |params| words_of(&module, params.ty, "", 0));
        assert_eq!(entry.params, words, "{}", entry.variant);
    }
}

/// The variant's files, each with the lines that its conditions leave.
fn files_of(variant: &Variant) -> Vec<(&'static File, Vec<(usize, &'static str)>)> {
    let mut files: Vec<_> =
        variant.source().unwrap().origins.into_iter().flatten().map(|origin| origin.0).collect();
    files.sort_by_key(|file| file.path);
    files.dedup_by_key(|file| file.path);
    files.into_iter().map(|file| (file, active_lines(file, &variant.defines).unwrap())).collect()
}

#[test]
fn some_variant_has_each_line_of_each_file() {
    let mut unused = BTreeSet::new();
    for (folder, files) in [("shaders", ENTRY_POINTS), ("shaders/shared", MODULES)] {
        let on_disk =
            std::fs::read_dir(folder).unwrap().filter(|file| file.as_ref().unwrap().path().is_file());
        assert_eq!(on_disk.count(), files.len(), "`sources.rs` lacks a file of {folder}");
        for file in files {
            let code = (1..).zip(file.text.lines()).filter(|(_, line)| !line.starts_with('#'));
            unused.extend(code.map(|(number, _)| (file.path, number)));
        }
    }
    for (file, lines) in every_variant().iter().flat_map(|entry| files_of(&entry.variant)) {
        for (number, _) in lines {
            unused.remove(&(file.path, number));
        }
    }
    assert!(unused.is_empty(), "{unused:?}");
}

/// The names on a line, each with whether it is being declared there. Members are left out.
fn names(line: &str) -> Vec<(&str, bool)> {
    let code = line.split("//").next().unwrap();
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut found = Vec::new();
    for word in code.split(|letter| !is_letter(letter)).filter(|word| !word.is_empty()) {
        let (before, after) = code.split_at(word.as_ptr().addr() - code.as_ptr().addr());
        let keyword =
            ["fn ", "const ", "struct ", "alias ", "let ", "var "].iter().any(|key| before.ends_with(key));
        if !before.ends_with('.') {
            found.push((word, keyword || after[word.len()..].starts_with(':')));
        }
    }
    found
}

#[test]
fn a_file_uses_only_what_it_imports_or_says_that_it_needs() {
    let mut problems = BTreeSet::new();
    for entry in every_variant() {
        let files = files_of(&entry.variant);
        let mut homes: HashMap<_, _> = entry
            .variant
            .defines
            .iter()
            .filter(|define| define.1.is_some())
            .map(|define| (define.0, ""))
            .collect();
        for (file, lines) in &files {
            let top_level = lines.iter().filter(|(_, line)| !line.starts_with([' ', '#']));
            let declared = top_level.filter_map(|(_, line)| names(line).into_iter().find(|name| name.1));
            homes.extend(declared.map(|(name, _)| (name, file.name)));
        }
        for (file, lines) in &files {
            let listed = |directive| -> Vec<&str> {
                lines
                    .iter()
                    .filter_map(|(_, line)| line.strip_prefix(directive))
                    .flat_map(|list| list.split(", "))
                    .collect()
            };
            let (imports, needs) = (listed("#import "), listed("#needs "));
            let code: Vec<_> = lines
                .iter()
                .filter(|(_, line)| !line.starts_with('#'))
                .flat_map(|(_, line)| names(line))
                .collect();
            for &(name, _) in &code {
                let imported = homes.get(name).is_none_or(|home| imports.contains(home));
                if !imported && !needs.contains(&name) && !code.contains(&(name, true)) {
                    problems.insert(format!("{} uses {name} of {:?}", file.path, homes[name]));
                }
            }
        }
    }
    assert!(problems.is_empty(), "{problems:#?}");
}
