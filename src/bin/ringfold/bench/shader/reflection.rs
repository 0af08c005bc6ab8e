//! A user's shader, and what it needs: its entry point, its bindings and its overrides.

use std::path::Path;

use naga::{
    AddressSpace, Module, ShaderStage,
    back::{
        PipelineConstants,
        pipeline_constants::{PipelineConstantError, process_overrides},
    },
    valid::{Capabilities, GlobalUse, ModuleInfo, ValidationFlags, Validator},
};
use ringfold::{Error, Result};

use super::layout::Layout;

pub struct Shader {
    /// The file, as the user named it.
    pub name: String,
    pub text: String,
    pub module: Module,
    info: ModuleInfo,
    pub entry: String,
    /// Those that the entry point uses.
    pub bindings: Vec<Binding>,
}

pub struct Binding {
    pub name: String,
    /// Its group, and its number in that.
    pub slot: (u32, u32),
    pub layout: Layout,
    /// Its size in bytes, with one element in any runtime-sized array.
    pub least_bytes: usize,
    pub is_uniform: bool,
    pub is_read: bool,
    pub is_written: bool,
}

pub fn list<T: ToString>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.to_string()).take(41).collect();
    match names.len() {
        0 => "none".into(),
        41 => names[..40].join(", ") + " and more",
        _ => names.join(", "),
    }
}

/// The item with exactly this name or, failing that, the only one with it in another letter case.
pub fn by_name<T>(items: impl Iterator<Item = T>, name: impl Fn(&T) -> &str, wanted: &str) -> Option<T> {
    let mut alike: Vec<_> = items.filter(|item| name(item).eq_ignore_ascii_case(wanted)).collect();
    if alike.len() > 1 {
        alike.retain(|item| name(item) == wanted);
    }
    alike.pop()
}

impl Shader {
    /// With no `entry`, the shader must have just one for compute.
    pub fn new(path: &Path, text: String, entry: Option<&str>) -> Result<Self> {
        let name = path.display().to_string();
        let refused =
            |report: String| Error::other(format!("{name} does not compile:\n{}", report.trim_end()));
        let module = naga::front::wgsl::parse_str(&text)
            .map_err(|error| refused(error.emit_to_string_with_path(&text, &name)))?;
        let info = (Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module))
            .map_err(|error| refused(error.emit_to_string_with_path(&text, &name)))?;

        let entries =
            module.entry_points.iter().enumerate().filter(|(_, point)| point.stage == ShaderStage::Compute);
        let names = list(entries.clone().map(|(_, point)| &point.name));
        let (index, point) = match entry {
            Some(entry) => by_name(entries, |(_, point)| &point.name, entry.trim())
                .ok_or_else(|| format!("{name} has no compute entry point {entry:?}; it has {names}")),
            None => match entries.collect::<Vec<_>>()[..] {
                [only] => Ok(only),
                [] => Err(format!("{name} has no @compute entry point")),
                _ => Err(format!("{name} has the entry points {names}; choose one with --entry")),
            },
        }
        .map_err(Error::other)?;

        let mut bindings = Vec::new();
        for (handle, global) in module.global_variables.iter() {
            let (used, label) =
                (info.get_entry_point(index)[handle], global.name.clone().unwrap_or_default());
            let is_uniform = global.space == AddressSpace::Uniform;
            match (global.space, global.binding, Layout::of(&module, global.ty)) {
                (AddressSpace::Private | AddressSpace::WorkGroup, ..) => {}
                _ if used.is_empty() => {}
                (AddressSpace::Uniform | AddressSpace::Storage { .. }, Some(slot), Some(layout)) => bindings
                    .push(Binding {
                        name: label,
                        slot: (slot.group, slot.binding),
                        layout,
                        least_bytes: module.types[global.ty].inner.size(module.to_ctx()) as usize,
                        is_uniform,
                        is_read: used.contains(GlobalUse::READ),
                        is_written: used.contains(GlobalUse::WRITE),
                    }),
                _ => {
                    let line = module.global_variables.get_span(handle).location(&text).line_number;
                    bail!("{name}:{line}: {label} cannot be bound; only storage and uniform buffers can");
                }
            }
        }
        let entry = point.name.clone();
        Ok(Self { name, text, module, info, entry, bindings })
    }

    /// By its name, or as `GROUP:NUMBER`. `flag` is the one that names it.
    pub fn binding(&self, flag: &str, name: &str) -> Result<&Binding> {
        let at_slot =
            self.bindings.iter().find(|binding| name == format!("{}:{}", binding.slot.0, binding.slot.1));
        at_slot.or_else(|| by_name(self.bindings.iter(), |binding| &binding.name, name)).ok_or_else(|| {
            let (entry, all) = (&self.entry, list(self.bindings.iter().map(|binding| &binding.name)));
            Error::other(format!(
                "{flag} names the binding {name:?}, which {entry} in {} does not use; it uses {all}",
                self.name
            ))
        })
    }

    /// Each override's name, and the key by which wgpu knows it.
    pub fn overrides(&self) -> impl Iterator<Item = (&str, String, &naga::Override)> {
        self.module.overrides.iter().filter_map(|(_, item)| {
            let name = item.name.as_deref()?;
            Some((name, item.id.map_or(name.into(), |id| id.to_string()), item))
        })
    }

    /// The sides of a workgroup, once the overrides have these values.
    pub fn workgroup(&self, constants: &[(String, f64)]) -> Result<[u64; 3]> {
        let constants: PipelineConstants = constants.iter().cloned().collect();
        match process_overrides(
            &self.module,
            &self.info,
            Some((ShaderStage::Compute, &self.entry)),
            &constants,
        ) {
            Ok((module, _)) => {
                let point = module.entry_points.iter().find(|point| point.name == self.entry);
                Ok(point.map_or([1; 3], |point| point.workgroup_size.map(u64::from)))
            }
            Err(PipelineConstantError::MissingValue(key)) => {
                let name =
                    self.overrides().find(|(_, known, _)| *known == key).map_or(&*key, |(name, ..)| name);
                Err(Error::other(format!(
                    "the override {name} in {} has no value; give --set {name}=VALUE",
                    self.name
                )))
            }
            Err(error) => {
                Err(Error::other(format!("{} does not compile with these overrides: {error}", self.name)))
            }
        }
    }
}
