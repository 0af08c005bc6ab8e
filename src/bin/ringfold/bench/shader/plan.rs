//! One run of a shader, worked out and checked on the host: its settings, its dispatches and its bindings' contents.

use std::rc::Rc;

use naga::{Scalar, ScalarKind, TypeInner};
use ringfold::{Error, Gpu, Result};

use super::{
    binding::{Binding, Kind, Slot},
    contents::{Extent, Fill},
    dispatches::{self, Dispatch, check_limit},
    features,
    inputs::{Combination, Inputs, Label, Pass, Setting, Shape},
    number::Number,
    reflection::{Shader, by_name, list},
    source::Source,
};
use crate::bench::room;

#[derive(Clone)]
pub struct Plan {
    pub shader: Rc<Shader>,
    pub label: Label,
    pub threads: Shape,
    pub constants: Vec<(String, f64)>,
    /// For each entry point.
    pub dispatches: Vec<Dispatch>,
    /// For each binding: its size, and what it holds at first.
    pub buffers: Vec<(Extent, Vec<u8>)>,
    /// The parameters that were left at 0.
    pub unset: Vec<String>,
    /// The bindings that `--fill` names, and what it says of each.
    fills: Vec<(Slot, usize)>,
}

impl Plan {
    pub fn find(&self, slot: Slot) -> Option<usize> {
        self.buffers.iter().position(|(extent, _)| extent.binding.slot == slot)
    }

    /// Whether `--len` or a file has sized it.
    pub fn has_len(&self, binding: &Binding) -> bool {
        self.label.0.contains_key(&len_label(binding))
    }

    /// Whether a run's work may depend on the run before it.
    pub fn is_in_place(&self) -> bool {
        self.shader.bindings.iter().any(|binding| binding.is_read && binding.is_written)
    }

    /// Each storage buffer or texture counts once if the shader reads it, and once if it writes it.
    pub fn moved_bytes(&self) -> usize {
        let data =
            self.buffers.iter().map(|(extent, _)| extent).filter(|extent| !extent.binding.is_parameters());
        data.map(|extent| {
            extent.bytes() * (usize::from(extent.binding.is_read) + usize::from(extent.binding.is_written))
        })
        .sum()
    }

    /// The storage bindings that look like parameters, and have not been given a value.
    pub fn random_parameters(&self) -> Vec<&str> {
        let is_given = |own: &Binding| {
            let is_own = |path: &String| path.split(['.', '[']).next() == Some(&own.name);
            self.fills.iter().any(|fill| fill.0 == own.slot) || self.label.0.keys().any(is_own)
        };
        let is_small = |own: &Binding| own.layout.runtime_array().is_none() && own.least_bytes <= 64;
        let inputs = self.shader.bindings.iter().filter(|own| own.kind == Kind::Storage && !own.is_written);
        inputs.filter(|own| is_small(own) && !is_given(own)).map(|own| &*own.name).collect()
    }

    /// The same run of a copy of the shader that has more bindings, which start at 0.
    pub fn for_copy(&self, shader: Shader) -> Self {
        let own = |binding: &Binding| match self.find(binding.slot) {
            Some(index) => self.buffers[index].clone(),
            None => {
                (Extent { binding: binding.clone(), shape: Shape::line(1) }, vec![0; binding.least_bytes])
            }
        };
        Self { buffers: shader.bindings.iter().map(own).collect(), shader: Rc::new(shader), ..self.clone() }
    }
}

/// A shader, and the entry points to run.
pub struct Program {
    pub source: Source,
    pub passes: Vec<Pass>,
}

/// A number that `--set` can name.
struct Field {
    path: String,
    buffer: usize,
    offset: usize,
    scalar: Scalar,
}

pub struct Planner<'a> {
    pub gpu: &'a Gpu,
    inputs: &'a Inputs,
    /// For each `--fill`.
    fills: Vec<Fill>,
}

/// Fields past this many in one buffer cannot be set.
const MAX_FIELDS: usize = 1 << 15;

impl<'a> Planner<'a> {
    pub fn new(gpu: &'a Gpu, inputs: &'a Inputs) -> Result<Self> {
        Ok(Self {
            gpu,
            inputs,
            fills: inputs.fill.iter().map(|(_, what)| Fill::parse(what)).collect::<Result<_>>()?,
        })
    }

    /// `default` is for data that `--fill` does not name. A shader that runs `beside` another gets the bytes of that one's bindings, and
    /// need not have all that `--set` names.
    pub fn plan(
        &self,
        program: &Program,
        combination: &Combination,
        default: &Fill,
        beside: Option<&Plan>,
    ) -> Result<Plan> {
        let mut label = Label::default();
        let mut settings =
            Vec::from_iter(combination.settings.iter().map(|(name, setting)| (&**name, *setting)));
        let source = with_constants(&program.source, &mut settings, combination.threads, &mut label)?;
        let shader =
            Rc::new(Shader::new(source, &Vec::from_iter(program.passes.iter().map(|pass| &*pass.entry)))?);
        features::check(self.gpu, &shader)?;
        let constants = overrides(&shader, &mut settings, combination.threads, &mut label)?;
        let (threads, dispatches) =
            dispatches::plan(self.gpu, (&shader, &program.passes), &constants, combination)?;
        if let Some(shape) = combination.threads.filter(|shape| !shape.is_line()) {
            label.add_value("threads", shape.json())?;
        }
        let mut fills = beside.map(|other| other.fills.clone()).unwrap_or_default();
        for (index, (name, what)) in self.inputs.fill.iter().enumerate().filter(|_| beside.is_none()) {
            let binding = shader.binding("--fill", name)?;
            label.add_value(&format!("fill({})", binding.name), what.as_str().into())?;
            fills.push((binding.slot, index));
        }
        let mut plan = Plan {
            shader,
            label,
            threads,
            constants,
            dispatches,
            buffers: Vec::new(),
            unset: Vec::new(),
            fills,
        };
        let zeros = Fill::Repeat(vec![Number::Integer(0)]);
        for extent in self.extents(&mut plan, combination, beside)? {
            let binding = &extent.binding;
            let given = beside.and_then(|other| Some(&other.buffers[other.find(binding.slot)?].1));
            let contents =
                match given.filter(|given| !binding.is_parameters() && given.len() == extent.bytes()) {
                    Some(given) => given.clone(),
                    None => {
                        let fill = self.fill(&plan, binding).unwrap_or(if binding.is_parameters() {
                            &zeros
                        } else {
                            default
                        });
                        extent.contents(fill, self.inputs.seed)?
                    }
                };
            plan.buffers.push((extent, contents));
        }
        self.set_fields(&mut plan, &settings, beside.is_some()).map(|()| plan)
    }

    fn fill(&self, plan: &Plan, binding: &Binding) -> Option<&Fill> {
        plan.fills.iter().find(|(slot, _)| *slot == binding.slot).map(|&(_, index)| &self.fills[index])
    }

    fn extents(
        &self,
        plan: &mut Plan,
        combination: &Combination,
        beside: Option<&Plan>,
    ) -> Result<Vec<Extent>> {
        let mut sizes = Vec::new();
        for (name, size) in combination.sizes.iter().filter(|_| beside.is_none()) {
            let binding = plan.shader.binding("--len", name)?;
            if binding.layout.runtime_array().is_none() {
                bail!("--len names {}, whose size is fixed by its type", binding.name);
            }
            plan.label.add_value(&len_label(binding), size.json())?;
            sizes.push((binding.slot, *size));
        }
        let mut extents = Vec::new();
        for binding in &plan.shader.bindings {
            let other = beside.and_then(|other| Some(&other.buffers[other.find(binding.slot)?].0));
            let given = match (other, binding.layout.runtime_array()) {
                (Some(other), Some((start, stride))) if binding.kind == Kind::Storage => {
                    Some(Shape::line(other.exact_bytes().saturating_sub(start) / stride))
                }
                (Some(other), _) => Some(other.shape),
                (None, _) => sizes.iter().find(|(slot, _)| *slot == binding.slot).map(|(_, size)| *size),
            };
            let of_file =
                self.fill(plan, binding).and_then(|fill| fill.elements(binding)).filter(|_| given.is_none());
            let is_sized = other.zip(beside).is_some_and(|(own, other)| other.has_len(&own.binding));
            if let Some(elements) = of_file.or(given.filter(|_| is_sized).map(Shape::len)) {
                plan.label.add_value(&len_label(binding), elements.into())?;
            }
            extents.push(Extent {
                binding: binding.clone(),
                shape: given.or(of_file.map(Shape::line)).unwrap_or(plan.threads),
            });
        }
        extents.iter().try_for_each(|extent| self.check_size(extent))?;
        // On the host, the contents and two results. On the device, the buffers, what restores them, and a copy.
        let bytes: usize = extents.iter().map(Extent::bytes).sum();
        room::check_memory(Some(self.gpu), 3 * bytes, 3 * bytes).map(|()| extents)
    }

    fn check_size(&self, extent: &Extent) -> Result<()> {
        let (limits, name) = (self.gpu.device().limits(), &extent.binding.name);
        let limit = match extent.binding.kind {
            Kind::Uniform => limits.max_uniform_buffer_binding_size,
            Kind::Immediates => limits.max_immediate_size.into(),
            Kind::Storage | Kind::Sampler => limits.max_storage_buffer_binding_size,
            Kind::Texture(..) => {
                let [width, height, depth] = extent.shape.0;
                let cure = format!("; give its size, as in --threads 512x512 or --len {name}=512x512");
                check_limit(
                    &format!("a side of {name}"),
                    width.max(height),
                    limits.max_texture_dimension_2d,
                    &cure,
                )?;
                check_limit(&format!("the depth of {name}"), depth, 1u32, &cure)?;
                limits.max_buffer_size
            }
        };
        check_limit(
            &format!("the size of {name} in bytes"),
            extent.bytes(),
            limit.min(limits.max_buffer_size),
            "",
        )
    }

    fn set_fields(&self, plan: &mut Plan, settings: &[(&str, Setting)], may_lack: bool) -> Result<()> {
        let fields = fields(&plan.buffers);
        let mut unset = Vec::from_iter(fields.iter().filter(|field| {
            let binding = &plan.buffers[field.buffer].0.binding;
            binding.is_parameters() && self.fill(plan, binding).is_none()
        }));
        for &(name, setting) in settings {
            let Some(field) = field(&plan.shader, &fields, name, may_lack)? else { continue };
            (value_of(setting, Some(plan.threads))?
                .write(field.scalar, &mut plan.buffers[field.buffer].1[field.offset..]))
            .map_err(|problem| Error::other(format!("{}: {problem}", field.path)))?;
            plan.label.add(&field.path, setting)?;
            unset.retain(|own| !std::ptr::eq(*own, field));
        }
        // With a length of 0, most shaders would do nothing, and very fast.
        for (index, (Extent { binding: Binding { name, kind, .. }, .. }, _)) in
            plan.buffers.iter().enumerate()
        {
            let own = || fields.iter().filter(|field| field.buffer == index);
            if own().count() > 0
                && unset.iter().filter(|field| field.buffer == index).count() == own().count()
            {
                bail!(
                    "the {} {name} in {} has no value; give --set NAME=VALUE for some of {}, or --fill {name}=0",
                    if *kind == Kind::Uniform { "uniform" } else { "immediate" },
                    plan.shader.source.name,
                    list(own().map(|field| &field.path))
                );
            }
        }
        plan.unset = unset.into_iter().map(|field| field.path.clone()).collect();
        Ok(())
    }
}

fn len_label(binding: &Binding) -> String {
    format!("len({})", binding.name)
}

/// Takes the settings that name a `const` out of `settings`.
fn with_constants(
    source: &Source,
    settings: &mut Vec<(&str, Setting)>,
    threads: Option<Shape>,
    label: &mut Label,
) -> Result<Source> {
    let mut source = source.clone();
    for (name, setting) in std::mem::take(settings) {
        // Only the exact name counts, since a const `N` and a field `n` often go together.
        match source.constants().into_iter().find(|constant| constant.name == name) {
            Some(constant) => {
                source.set(&constant, value_of(setting, threads)?);
                label.add(name, setting)?;
            }
            None => settings.push((name, setting)),
        }
    }
    Ok(source)
}

/// Likewise for overrides. Returns them as wgpu takes them.
fn overrides(
    shader: &Shader,
    settings: &mut Vec<(&str, Setting)>,
    threads: Option<Shape>,
    label: &mut Label,
) -> Result<Vec<(String, f64)>> {
    let mut constants = Vec::new();
    for (name, setting) in std::mem::take(settings) {
        let by_id = shader.overrides().find(|(_, key, _)| key == name);
        let Some((name, key, item)) = by_id.or_else(|| by_name(shader.overrides(), |found| found.0, name))
        else {
            settings.push((name, setting));
            continue;
        };
        let number = value_of(setting, threads)?;
        if let TypeInner::Scalar(scalar) = shader.module.types[item.ty].inner
            && scalar.kind != ScalarKind::Bool
        {
            number
                .write(scalar, &mut [0; 8])
                .map_err(|problem| Error::other(format!("{name}: {problem}")))?;
        }
        label.add(name, setting)?;
        constants.push((key, number.to_f64()));
    }
    Ok(constants)
}

/// By its whole path, or by the end of that if no other has it.
fn field<'f>(shader: &Shader, fields: &'f [Field], name: &str, may_lack: bool) -> Result<Option<&'f Field>> {
    let ending = format!(".{}", name.to_lowercase());
    let ending_so: Vec<_> =
        fields.iter().filter(|field| field.path.to_lowercase().ends_with(&ending)).collect();
    match (by_name(fields.iter(), |field| &field.path, name), &ending_so[..]) {
        (Some(field), _) | (None, &[field]) => Ok(Some(field)),
        (None, []) if may_lack => Ok(None),
        (None, []) => bail!(
            "--set names {name:?}, which {} does not have; its overrides are {}, its consts are {}, and its numbers are {}",
            shader.source.name,
            list(shader.overrides().map(|(name, ..)| name)),
            list(shader.source.constants().into_iter().map(|constant| constant.name)),
            list(fields.iter().map(|field| &field.path))
        ),
        (None, _) => {
            bail!("--set {name} may mean any of {}", list(ending_so.iter().map(|field| &field.path)))
        }
    }
}

fn value_of(setting: Setting, threads: Option<Shape>) -> Result<Number> {
    match (setting, threads) {
        (Setting::Number(number), _) => Ok(number),
        (Setting::Threads(axis), Some(threads)) => {
            Ok(Number::Integer(axis.map_or(threads.len(), |axis| threads.0[axis]) as i128))
        }
        (Setting::Threads(_), None) => {
            bail!("an override or a const can be set to \"threads\" only with --threads")
        }
    }
}

/// The numbers that lie outside runtime-sized arrays.
fn fields(buffers: &[(Extent, Vec<u8>)]) -> Vec<Field> {
    let mut fields = Vec::new();
    for (buffer, (Extent { binding, .. }, _)) in buffers.iter().enumerate() {
        let end = fields.len() + MAX_FIELDS;
        let _ = binding.layout.visit(
            super::layout::Path::Binding(&binding.name),
            0,
            0,
            &mut |path, offset, scalar| {
                fields.push(Field { path: path.to_string(), buffer, offset, scalar });
                if fields.len() < end { Ok(()) } else { Err(()) }
            },
        );
    }
    fields
}
