//! Each folder of `src` uses only the layers below it, and no files import each other in a circle.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{UseTree, visit::Visit};

const VOCABULARY: [&str; 7] = ["element", "error", "fault", "last_error", "names", "op", "sync"];

/// A layer, the layers besides the vocabulary that it may use, and names that must be in none of its paths.
const LAYERS: [(&str, &[&str], &[&str]); 11] = [
    ("schedule", &[], &["wgpu", "net", "mio", "Instant"]),
    ("transport", &[], &["wgpu"]),
    ("gpu", &[], &["net", "mio"]),
    ("reduce", &["gpu"], &["net", "mio"]),
    ("tree", &["gpu"], &["net", "mio"]),
    ("engine", &["schedule", "transport", "gpu", "reduce"], &["net", "mio", "Instant", "thread"]),
    ("collective", &["schedule", "transport", "gpu", "reduce", "engine"], &["net", "mio"]),
    ("grow", &["gpu", "tree", "collective"], &["net", "mio"]),
    ("boost", &["gpu", "tree", "collective", "grow"], &["net", "mio"]),
    ("catalogue", &["gpu", "reduce", "tree", "grow"], &[]),
    ("internals", &["gpu", "reduce", "catalogue", "transport"], &[]),
];

type Name = Vec<String>;

/// What one file names, outside its tests.
#[derive(Default)]
struct File {
    imports: Vec<Name>,
    /// The imports, and all other paths of several segments.
    paths: Vec<Name>,
    /// The names that it makes public, as modules or by `pub use`.
    exports: BTreeSet<String>,
}

fn leaves(tree: &UseTree, mut path: Name) -> Vec<Name> {
    match tree {
        UseTree::Path(inner) => {
            path.push(inner.ident.to_string());
            leaves(&inner.tree, path)
        }
        UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
            vec![[path, vec![ident.to_string()]].concat()]
        }
        UseTree::Glob(_) => vec![path],
        UseTree::Group(group) => group.items.iter().flat_map(|item| leaves(item, path.clone())).collect(),
    }
}

impl Visit<'_> for File {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let found = leaves(&item.tree, Vec::new());
        if matches!(item.vis, syn::Visibility::Public(_)) {
            self.exports.extend(found.iter().filter_map(|path| path.last().cloned()));
        }
        self.paths.extend(found.clone());
        self.imports.extend(found);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }

    /// The only modules without files of their own are tests, and a macro's.
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if matches!(item.vis, syn::Visibility::Public(_)) {
            self.exports.insert(item.ident.to_string());
        }
    }

    /// `pub(in path)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

impl File {
    fn parse(text: &str) -> Self {
        let mut file = Self::default();
        file.visit_file(&syn::parse_file(text).unwrap());
        file
    }
}

/// The files, by their modules.
struct Crate(BTreeMap<Name, File>);

impl Crate {
    fn read(root: &str) -> Self {
        let mut files = BTreeMap::new();
        let mut folders = vec![(Path::new(env!("CARGO_MANIFEST_DIR")).join(root), Name::new())];
        while let Some((folder, module)) = folders.pop() {
            for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
                let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
                let child = [&module[..], std::slice::from_ref(&stem)].concat();
                if path.is_dir() && stem != "bin" {
                    folders.push((path, child));
                } else if path.is_file() && !stem.ends_with("tests") {
                    let is_root = ["lib", "main", "mod"].contains(&&*stem);
                    files.insert(
                        if is_root { module.clone() } else { child },
                        File::parse(&fs::read_to_string(path).unwrap()),
                    );
                }
            }
        }
        assert!(files.len() > 10);
        Self(files)
    }

    /// The file that defines what `path` names, followed through every `use`.
    fn resolve(&self, from: &[String], path: &[String]) -> Name {
        let mut module = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                // Another crate's, or a type's own item.
                _ if index == 0 => break,
                _ => {
                    let import = self.0[&module].imports.iter().find(|import| import.last() == Some(name));
                    return import.map_or(module.clone(), |import| self.resolve(&module, import));
                }
            }
        }
        module
    }

    fn used_by(&self, module: &Name) -> BTreeSet<Name> {
        self.0[module]
            .paths
            .iter()
            .map(|path| self.resolve(module, path))
            .filter(|used| used != module)
            .collect()
    }

    /// The files that are in a circle, or between two.
    fn tangled(&self) -> Vec<String> {
        let mut left: BTreeMap<_, _> = self.0.keys().map(|module| (module, self.used_by(module))).collect();
        while let Some(&end) = left.keys().find(|module| {
            left[*module].iter().all(|used| !left.contains_key(used))
                || left.values().all(|used| !used.contains(**module))
        }) {
            left.remove(end);
        }
        left.into_keys().map(|module| module.join("::")).collect()
    }
}

#[test]
fn layers_use_only_those_below() {
    let library = Crate::read("src");
    for (module, file) in library.0.iter().filter(|(module, _)| !module.is_empty() && module[0] != "oracle") {
        let layer = &*module[0];
        let (_, allowed, forbidden) = match VOCABULARY.contains(&layer) {
            true => (layer, &[][..], &["wgpu"][..]),
            false => LAYERS.into_iter().find(|known| known.0 == layer).expect("each module has a layer"),
        };
        for used in library.used_by(module).iter().filter_map(|used| used.first()).map(String::as_str) {
            assert!(
                used == layer || VOCABULARY.contains(&used) || allowed.contains(&used),
                "{module:?} uses {used}"
            );
        }
        let named = file.paths.iter().flatten().find(|name| forbidden.contains(&name.as_str()));
        assert_eq!(named, None, "in {module:?}");
    }
}

#[test]
fn the_oracle_and_the_booster_name_only_what_users_can() {
    let library = Crate::read("src");
    let is_user = |module: &Name| module.first().is_some_and(|layer| ["oracle", "boost"].contains(&&**layer));
    for (module, file) in library.0.iter().filter(|(module, _)| is_user(module)) {
        // The booster shares the helpers that make errors.
        let is_own = |path: &Name| module[0] == "boost" && ["boost", "error"].contains(&&*path[1]);
        for path in file.paths.iter().filter(|path| path[0] == "crate" && !is_own(path)) {
            let is_exported = |end: usize| {
                let parent = library.0.get(&path[1..end]);
                path[end] == "self" || parent.is_none_or(|parent| parent.exports.contains(&path[end]))
            };
            assert!((1..path.len()).all(is_exported), "{module:?} uses {path:?}");
        }
    }
}

#[test]
fn the_library_and_the_command_have_no_circles() {
    assert_eq!(["src", "src/bin/ringfold"].map(|root| Crate::read(root).tangled()), [[""; 0]; 2]);
}

#[test]
fn a_circle_is_found_through_exports_and_braces() {
    let tangled = |last: &str| {
        let files = [
            ("", "pub use a::{A, B};"),
            ("a", "pub use x::A; pub use y::B;"),
            ("a x", "use crate::{b::{self, C}};"),
            ("a y", ""),
            ("b", last),
        ];
        let parse = |(module, text): (&str, &str)| {
            (module.split_whitespace().map(String::from).collect(), File::parse(text))
        };
        Crate(files.map(parse).into()).tangled()
    };
    assert_eq!(tangled("fn f(_: crate::A) {}"), ["a::x", "b"]);
    assert_eq!(tangled("use super::B; // crate::A"), [""; 0]);
}
