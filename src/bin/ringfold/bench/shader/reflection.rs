//! A user's shader, and what it needs: its entry points, its bindings and its overrides.

use naga::{
    AddressSpace, BuiltIn, Module, ShaderStage, TypeInner,
    back::{
        PipelineConstants,
        pipeline_constants::{PipelineConstantError, process_overrides},
    },
    valid::{Capabilities, ModuleInfo, ValidationFlags, Validator},
};
use ringfold::{Error, Result};

use super::{
    binding::{Binding, Slot},
    source::Source,
};

pub struct Shader {
    pub source: Source,
    pub module: Module,
    pub info: ModuleInfo,
    /// In the order in which they run.
    pub entries: Vec<Entry>,
    /// Those that any of them uses.
    pub bindings: Vec<Binding>,
}

pub struct Entry {
    pub name: String,
    /// Among the module's entry points.
    pub index: usize,
    pub slots: Vec<Slot>,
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
    /// With no `entries`, the shader must have just one for compute.
    pub fn new(source: Source, entries: &[&str]) -> Result<Self> {
        let Source { name, text } = &source;
        let module = naga::front::wgsl::parse_str(text)
            .map_err(|error| source.refused(&error.emit_to_string_with_path(text, name)))?;
        let info = (Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module))
            .map_err(|error| source.refused(&error.emit_to_string_with_path(text, name)))?;

        let points =
            module.entry_points.iter().enumerate().filter(|(_, point)| point.stage == ShaderStage::Compute);
        let names = list(points.clone().map(|(_, point)| &point.name));
        let named = |entry: &&str| {
            let found =
                by_name(points.clone(), |(_, point)| &point.name, entry.trim()).map(|(index, _)| index);
            found.ok_or_else(|| format!("{name} has no compute entry point {entry:?}; it has {names}"))
        };
        let indices = match (entries, &Vec::from_iter(points.clone())[..]) {
            ([], &[(only, _)]) => Ok(vec![only]),
            ([], []) => Err(format!("{name} has no @compute entry point")),
            ([], _) => {
                Err(format!("{name} has the entry points {names}; choose one with --entry, or list several"))
            }
            _ => entries.iter().map(named).collect(),
        };
        let mut this = Self { source, module, info, entries: Vec::new(), bindings: Vec::new() };
        indices.map_err(Error::other)?.into_iter().try_for_each(|index| this.add_entry(index))?;
        Ok(this)
    }

    fn add_entry(&mut self, index: usize) -> Result<()> {
        let mut slots = Vec::new();
        for (handle, global) in self.module.global_variables.iter() {
            let used = self.info.get_entry_point(index)[handle];
            if used.is_empty() || matches!(global.space, AddressSpace::Private | AddressSpace::WorkGroup) {
                continue;
            }
            let Some(binding) = Binding::of(&self.module, global, used) else {
                let line =
                    self.module.global_variables.get_span(handle).location(&self.source.text).line_number;
                bail!(
                    "{}:{line}: {} cannot be bound; only buffers, immediates, plain 2-D textures and plain samplers can",
                    self.source.name,
                    global.name.as_deref().unwrap_or("")
                );
            };
            slots.push(binding.slot);
            // Entry points may see one buffer under different names and types.
            match self.bindings.iter_mut().find(|known| known.slot == binding.slot) {
                None => self.bindings.push(binding),
                Some(known) if known.kind != binding.kind => {
                    bail!("{} and {} share a binding, and are of different kinds", known.name, binding.name)
                }
                Some(known) => {
                    known.is_read |= binding.is_read;
                    known.is_written |= binding.is_written;
                }
            }
        }
        self.entries.push(Entry { name: self.module.entry_points[index].name.clone(), index, slots });
        Ok(())
    }

    pub fn entry_names(&self) -> String {
        Vec::from_iter(self.entries.iter().map(|entry| &*entry.name)).join(",")
    }

    /// Whether an entry point has this input.
    pub fn takes(&self, entry: &Entry, input: BuiltIn) -> bool {
        let is_input = |binding: &Option<naga::Binding>| *binding == Some(naga::Binding::BuiltIn(input));
        self.module.entry_points[entry.index].function.arguments.iter().any(|argument| {
            match &self.module.types[argument.ty].inner {
                TypeInner::Struct { members, .. } => members.iter().any(|member| is_input(&member.binding)),
                _ => is_input(&argument.binding),
            }
        })
    }

    /// By its name, or as `GROUP:NUMBER`. `flag` is the one that names it.
    pub fn binding(&self, flag: &str, name: &str) -> Result<&Binding> {
        let at_slot =
            self.bindings.iter().find(|binding| name == format!("{}:{}", binding.slot.0, binding.slot.1));
        at_slot.or_else(|| by_name(self.bindings.iter(), |binding| &binding.name, name)).ok_or_else(|| {
            let (entry, all) = (self.entry_names(), list(self.bindings.iter().map(|binding| &binding.name)));
            Error::other(format!(
                "{flag} names the binding {name:?}, which {entry} in {} does not use; it uses {all}",
                self.source.name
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
    pub fn workgroup(&self, entry: &Entry, constants: &[(String, f64)]) -> Result<[u64; 3]> {
        let constants: PipelineConstants = constants.iter().cloned().collect();
        match process_overrides(
            &self.module,
            &self.info,
            Some((ShaderStage::Compute, &entry.name)),
            &constants,
        ) {
            Ok((module, _)) => {
                let point = module.entry_points.iter().find(|point| point.name == entry.name);
                Ok(point.map_or([1; 3], |point| point.workgroup_size.map(u64::from)))
            }
            Err(PipelineConstantError::MissingValue(key)) => {
                let name =
                    self.overrides().find(|(_, known, _)| *known == key).map_or(&*key, |(name, ..)| name);
                Err(Error::other(format!(
                    "the override {name} in {} has no value; give --set {name}=VALUE",
                    self.source.name
                )))
            }
            Err(error) => Err(Error::other(format!(
                "{} does not compile with these overrides: {error}",
                self.source.name
            ))),
        }
    }
}
