//! One run of a shader, worked out and checked on the host: its overrides, its grid and its buffers.

use naga::{Scalar, ScalarKind, TypeInner};
use ringfold::{Error, Gpu, Result};

use super::{
    contents::{Extent, Fill},
    inputs::{Combination, Inputs, Label, Setting},
    number::Number,
    reflection::{Binding, Shader, by_name, list},
};
use crate::bench::room;

pub struct Plan<'a> {
    pub shader: &'a Shader,
    pub label: Label,
    pub threads: usize,
    pub constants: Vec<(String, f64)>,
    pub grid: [u32; 3],
    pub workgroup: [u64; 3],
    /// For each binding: its size, and what it holds at first.
    pub buffers: Vec<(Extent<'a>, Vec<u8>)>,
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
    pub inputs: &'a Inputs,
    /// The shader whose bindings the flags name.
    pub shader: &'a Shader,
    pub fills: Vec<(&'a Binding, Fill)>,
}

/// Fields past this many in one buffer cannot be set.
const MAX_FIELDS: usize = 1 << 15;

fn check_limit(what: &str, value: u64, limit: u64, cure: &str) -> Result<()> {
    if value > limit {
        bail!("{what} is {value}, over the device's limit of {limit}{cure}");
    }
    Ok(())
}

impl<'a> Planner<'a> {
    pub fn new(gpu: &'a Gpu, inputs: &'a Inputs, shader: &'a Shader) -> Result<Self> {
        let fill =
            |(name, what): &(String, String)| Ok((shader.binding("--fill", name)?, Fill::parse(what)?));
        Ok(Self { gpu, inputs, shader, fills: inputs.fill.iter().map(fill).collect::<Result<_>>()? })
    }

    fn fill(&self, binding: &Binding) -> Option<&Fill> {
        self.fills.iter().find(|(named, _)| named.slot == binding.slot).map(|(_, fill)| fill)
    }

    pub fn plan(&self, combination: &Combination) -> Result<Plan<'a>> {
        let mut plan = self.plan_for(self.shader, combination, None)?;
        for ((binding, _), (_, what)) in self.fills.iter().zip(&self.inputs.fill) {
            plan.label.add_value(&format!("fill({})", binding.name), what.as_str().into())?;
        }
        Ok(plan)
    }

    /// Another shader, on the same threads and inputs as `timed`. Its bindings follow those in the same slots, and
    /// it need not have all that `--set` names.
    pub fn plan_beside(
        &self,
        shader: &'a Shader,
        combination: &Combination,
        timed: &Plan<'_>,
    ) -> Result<Plan<'a>> {
        self.plan_for(
            shader,
            &Combination { threads: Some(timed.threads), ..combination.clone() },
            Some(timed),
        )
    }

    fn plan_for(
        &self,
        shader: &'a Shader,
        combination: &Combination,
        timed: Option<&Plan<'_>>,
    ) -> Result<Plan<'a>> {
        let (mut label, mut constants, mut in_buffers) = (Label::default(), Vec::new(), Vec::new());
        for (name, setting) in &combination.settings {
            let by_id = shader.overrides().find(|(_, key, _)| key == name);
            let Some((name, key, item)) =
                by_id.or_else(|| by_name(shader.overrides(), |found| found.0, name))
            else {
                in_buffers.push((name, *setting));
                continue;
            };
            let number = value_of(*setting, combination.threads)?;
            if let TypeInner::Scalar(scalar) = shader.module.types[item.ty].inner
                && scalar.kind != ScalarKind::Bool
            {
                number
                    .write(scalar, &mut [0; 8])
                    .map_err(|problem| Error::other(format!("{name}: {problem}")))?;
            }
            label.add(name, *setting)?;
            constants.push((key, number.to_f64()));
        }
        let workgroup = shader.workgroup(&constants)?;
        let (threads, grid) = self.grid(workgroup, combination, timed)?;
        let extents = self.extents(shader, combination, threads, &mut label)?;

        let (mut buffers, zeros) = (Vec::new(), Fill::Repeat(vec![Number::Integer(0)]));
        for extent in extents {
            let default = if extent.binding.is_uniform { &zeros } else { &Fill::Random(None) };
            buffers.push((
                extent,
                extent.contents(self.fill(extent.binding).unwrap_or(default), self.inputs.seed)?,
            ));
        }
        let (fields, mut is_set) = (fields(&buffers), vec![false; buffers.len()]);
        for (name, setting) in in_buffers {
            let Some(field) = self.field(shader, &fields, name)? else { continue };
            (value_of(setting, Some(threads))?
                .write(field.scalar, &mut buffers[field.buffer].1[field.offset..]))
            .map_err(|problem| Error::other(format!("{}: {problem}", field.path)))?;
            label.add(&field.path, setting)?;
            is_set[field.buffer] = true;
        }
        // With a length of 0, most shaders would do nothing, and very fast.
        for (index, binding) in shader.bindings.iter().enumerate() {
            if binding.is_uniform && !is_set[index] && self.fill(binding).is_none() {
                let (name, own) = (&binding.name, fields.iter().filter(|field| field.buffer == index));
                bail!(
                    "the uniform {name} in {} has no value; give --set NAME=VALUE for some of {}, or --fill {name}=0",
                    shader.name,
                    list(own.map(|field| &field.path))
                );
            }
        }
        Ok(Plan { shader, label, threads, constants, grid, workgroup, buffers })
    }

    /// Also returns the threads that size the buffers.
    fn grid(
        &self,
        sides: [u64; 3],
        combination: &Combination,
        timed: Option<&Plan<'_>>,
    ) -> Result<(usize, [u32; 3])> {
        let (limits, workgroup) =
            (self.gpu.device().limits(), sides.into_iter().fold(1, u64::saturating_mul));
        check_limit(
            "the number of threads in a workgroup",
            workgroup,
            limits.max_compute_invocations_per_workgroup.into(),
            "",
        )?;
        let enough = [(combination.threads.unwrap_or(0) as u64).div_ceil(workgroup), 1, 1];
        let grid = match (self.inputs.grid, timed) {
            (Some(grid), Some(timed)) => {
                [0, 1, 2].map(|axis| (grid[axis] * timed.workgroup[axis]).div_ceil(sides[axis]))
            }
            (grid, _) => grid.unwrap_or(enough),
        };
        let (limit, cure) = (
            limits.max_compute_workgroups_per_dimension.into(),
            "; use larger workgroups, or more dimensions with --grid",
        );
        grid.iter().try_for_each(|&side| {
            check_limit("the number of workgroups along one side", side, limit, cure)
        })?;
        let all = grid.iter().fold(workgroup, |threads, &side| threads.saturating_mul(side));
        Ok((combination.threads.unwrap_or(all as usize), grid.map(|side| side as u32)))
    }

    fn extents(
        &self,
        shader: &'a Shader,
        combination: &Combination,
        threads: usize,
        label: &mut Label,
    ) -> Result<Vec<Extent<'a>>> {
        let mut sizes = Vec::new();
        for (name, size) in &combination.sizes {
            let binding = self.shader.binding("--len", name)?;
            if binding.layout.runtime_array().is_none() {
                bail!("--len names {}, whose size is fixed by its type", binding.name);
            }
            label.add(&format!("len({})", binding.name), Setting::Number(Number::Integer(*size as i128)))?;
            sizes.push((binding.slot, *size));
        }
        let extent = |binding: &'a Binding| {
            let given = sizes.iter().find(|(slot, _)| *slot == binding.slot).map(|(_, size)| *size);
            let of_file =
                self.fill(binding).and_then(|fill| fill.elements(binding)).filter(|_| given.is_none());
            if let Some(elements) = of_file {
                label.add_value(&format!("len({})", binding.name), elements.into())?;
            }
            let (extent, limits) = (
                Extent { binding, elements: given.or(of_file).unwrap_or(threads).max(1) },
                self.gpu.device().limits(),
            );
            let limit = if binding.is_uniform {
                limits.max_uniform_buffer_binding_size
            } else {
                limits.max_storage_buffer_binding_size
            };
            let what = format!("the size of {} in bytes", binding.name);
            check_limit(&what, extent.bytes() as u64, limit.min(limits.max_buffer_size), "").map(|()| extent)
        };
        let extents = shader.bindings.iter().map(extent).collect::<Result<Vec<_>>>()?;
        // On the host, the contents and two results. On the device, the buffers, what restores them, and a copy.
        let bytes: usize = extents.iter().map(Extent::bytes).sum();
        room::check_memory(Some(self.gpu), 3 * bytes, 3 * bytes).map(|()| extents)
    }

    /// By its whole path, or by the end of that if no other has it.
    fn field<'f>(&self, shader: &Shader, fields: &'f [Field], name: &str) -> Result<Option<&'f Field>> {
        let ending = format!(".{}", name.to_lowercase());
        let ending_so: Vec<_> =
            fields.iter().filter(|field| field.path.to_lowercase().ends_with(&ending)).collect();
        match (by_name(fields.iter(), |field| &field.path, name), &ending_so[..]) {
            (Some(field), _) | (None, &[field]) => Ok(Some(field)),
            (None, []) if !std::ptr::eq(shader, self.shader) => Ok(None),
            (None, []) => Err(Error::other(format!(
                "--set names {name:?}, which {} does not have; its overrides are {}, and its numbers are {}",
                shader.name,
                list(shader.overrides().map(|(name, ..)| name)),
                list(fields.iter().map(|field| &field.path))
            ))),
            (None, _) => Err(Error::other(format!(
                "--set {name} may mean any of {}",
                list(ending_so.iter().map(|field| &field.path))
            ))),
        }
    }
}

fn value_of(setting: Setting, threads: Option<usize>) -> Result<Number> {
    match (setting, threads) {
        (Setting::Number(number), _) => Ok(number),
        (Setting::Threads, Some(threads)) => Ok(Number::Integer(threads as i128)),
        (Setting::Threads, None) => {
            Err(Error::other("an override can be set to \"threads\" only with --threads"))
        }
    }
}

/// The numbers that lie outside runtime-sized arrays.
fn fields(buffers: &[(Extent<'_>, Vec<u8>)]) -> Vec<Field> {
    let mut fields = Vec::new();
    for (buffer, (extent, _)) in buffers.iter().enumerate() {
        let end = fields.len() + MAX_FIELDS;
        let _ = Extent { elements: 0, ..*extent }.visit(&mut |path, offset, scalar| {
            fields.push(Field { path: path.to_string(), buffer, offset, scalar });
            if fields.len() < end { Ok(()) } else { Err(()) }
        });
    }
    fields
}
