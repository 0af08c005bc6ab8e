//! A planned run, on the device.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use ringfold::{Error, Gpu, Result, internals, wgpu};

use super::{deadline, inputs::Shape, loop_limit, plan::Plan, reflection::Entry, resource::Resource};

/// How plans are put on the device.
pub struct Loader<'a> {
    pub gpu: &'a Gpu,
    /// For compiling and the first run together, and for each later run.
    pub timeout: Duration,
    /// Buffers that a shader both reads and writes get their first contents back before each run.
    pub restores: bool,
    /// The driver has [a limit](loop_limit) on loops.
    pub cuts_loops: bool,
}

struct Pass {
    pipeline: wgpu::ComputePipeline,
    groups: Vec<(u32, wgpu::BindGroup)>,
    /// The index of its resource.
    immediates: Option<usize>,
    grid: [u32; 3],
}

pub struct Loaded {
    pub plan: Plan,
    passes: Vec<Pass>,
    /// For each binding.
    resources: Vec<Resource>,
    /// Copies of the first contents, with the indices of their resources.
    originals: Vec<(usize, Resource)>,
    /// What creating the pipelines took, and the first run.
    pub compile_time: Duration,
    pub first_run: Duration,
    /// What to say if a run outlasts the timeout.
    stuck: String,
    gpu: Gpu,
}

impl Loader<'_> {
    /// Compiles the shader, and runs it once.
    pub fn run_once(&self, plan: Plan) -> Result<Loaded> {
        if let Some(counting) =
            self.cuts_loops.then(|| loop_limit::counting_copy(&plan.shader)).transpose()?.flatten()
        {
            let counted = self.load(plan.for_copy(counting))?;
            let report = counted.plan.shader.binding("", loop_limit::REPORT)?.slot;
            counted
                .plan
                .find(report)
                .map_or(Ok(()), |index| loop_limit::check(&plan.shader, &counted.read(index)?))?;
        }
        self.load(plan)
    }

    pub fn load(&self, plan: Plan) -> Result<Loaded> {
        let (gpu, name, timeout) = (self.gpu, plan.shader.source.name.clone(), self.timeout);
        let refused = |error: Error| Error::other(format!("{name} cannot run on this device: {error}"));
        let started = Instant::now();
        let slow = format!("{name} did not compile within {timeout:?}; raise --timeout");
        let pipelines =
            deadline::within(started.checked_add(timeout), slow, || compile(gpu, &plan)).map_err(refused)?;
        let compile_time = started.elapsed();

        let resources = plan
            .buffers
            .iter()
            .map(|(extent, _)| Resource::new(gpu, extent))
            .collect::<Result<Vec<_>>>()
            .map_err(refused)?;
        let mut originals = Vec::new();
        for (index, (extent, contents)) in plan.buffers.iter().enumerate() {
            if self.restores && extent.binding.is_read && extent.binding.is_written {
                let mut original = Resource::new(gpu, extent)?;
                original.write(gpu, contents)?;
                originals.push((index, original));
            }
        }
        let pass = |((pipeline, entry), dispatch): ((_, &Entry), &super::dispatches::Dispatch)| {
            let grid = dispatch.grid.0.map(|side| side as u32);
            internals::guard(gpu, || bind(gpu, &plan, &resources, entry, pipeline, grid)).map_err(refused)
        };
        let passes = pipelines
            .into_iter()
            .zip(&plan.shader.entries)
            .zip(&plan.dispatches)
            .map(pass)
            .collect::<Result<_>>()?;
        let cause = match loop_limit::loops(&plan.shader)[..] {
            [] => "it has no loop, so it is slow to compile or has too many threads",
            _ => "it may have a loop that never ends, or be slow to compile",
        };
        let stuck =
            format!("{name} did not finish within {timeout:?}: {cause}; for more time, raise --timeout");
        let mut loaded = Loaded {
            plan,
            passes,
            resources,
            originals,
            compile_time,
            first_run: Duration::ZERO,
            stuck,
            gpu: gpu.clone(),
        };
        loaded.write(None)?;
        // Some drivers compile only now.
        let started = Instant::now();
        deadline::within(
            started.checked_add(timeout.saturating_sub(compile_time)),
            loaded.stuck.clone(),
            || loaded.run(),
        )?;
        loaded.first_run = started.elapsed();
        Ok(loaded)
    }
}

fn compile(gpu: &Gpu, plan: &Plan) -> Result<Vec<wgpu::ComputePipeline>> {
    let (device, shader) = (gpu.device(), &plan.shader);
    let constants: Vec<_> = plan.constants.iter().map(|(key, value)| (&**key, *value)).collect();
    let source = wgpu::ShaderSource::Wgsl(shader.source.text.as_str().into());
    let descriptor = wgpu::ShaderModuleDescriptor { label: Some(&shader.source.name), source };
    let module = internals::guard(gpu, || device.create_shader_module(descriptor))?;
    let pipeline = |entry: &Entry| {
        let descriptor = wgpu::ComputePipelineDescriptor {
            label: Some(&entry.name),
            layout: None,
            module: &module,
            entry_point: Some(&entry.name),
            compilation_options: wgpu::PipelineCompilationOptions {
                constants: &constants,
                ..Default::default()
            },
            cache: None,
        };
        internals::guard(gpu, || device.create_compute_pipeline(&descriptor))
    };
    shader.entries.iter().map(pipeline).collect()
}

fn bind(
    gpu: &Gpu,
    plan: &Plan,
    resources: &[Resource],
    entry: &Entry,
    pipeline: wgpu::ComputePipeline,
    grid: [u32; 3],
) -> Pass {
    let own = || entry.slots.iter().filter_map(|&slot| Some((slot, plan.find(slot)?)));
    let bound = || own().filter_map(|(slot, index)| Some((slot, resources[index].bound()?)));
    let group = |group: u32| {
        let members = bound().filter(|(slot, _)| slot.0 == group);
        let entries = Vec::from_iter(
            members.map(|(slot, resource)| wgpu::BindGroupEntry { binding: slot.1, resource }),
        );
        let layout = pipeline.get_bind_group_layout(group);
        (
            group,
            gpu.device().create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            }),
        )
    };
    let groups = BTreeSet::from_iter(bound().map(|(slot, _)| slot.0)).into_iter().map(group).collect();
    let immediates = own().map(|(_, index)| index).find(|&index| resources[index].bound().is_none());
    Pass { pipeline, groups, immediates, grid }
}

impl Loaded {
    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor::default());
        for Pass { pipeline, groups, immediates, grid } in &self.passes {
            pass.set_pipeline(pipeline);
            groups.iter().for_each(|(index, group)| pass.set_bind_group(*index, group, &[]));
            if let Some(Resource::Immediates(bytes)) = immediates.map(|index| &self.resources[index]) {
                pass.set_immediates(0, bytes);
            }
            pass.dispatch_workgroups(grid[0], grid[1], grid[2]);
        }
    }

    /// Changes that of the first entry point.
    pub fn set_grid(&mut self, grid: Shape) {
        self.plan.dispatches[0].grid = grid;
        self.passes[0].grid = grid.0.map(|side| side as u32);
    }

    /// Gives every binding its first contents, or those of another plan with the same sizes, and waits.
    pub fn write(&mut self, other: Option<&Plan>) -> Result<()> {
        for (resource, (_, contents)) in self.resources.iter_mut().zip(&other.unwrap_or(&self.plan).buffers) {
            resource.write(&self.gpu, contents)?;
        }
        self.gpu.synchronize()
    }

    /// Runs once, and waits.
    pub fn run(&self) -> Result<()> {
        self.gpu.submit(|encoder| {
            self.record(encoder);
            Ok(())
        })?;
        self.unless_stuck(self.gpu.synchronize())
    }

    pub fn read(&self, index: usize) -> Result<Vec<u8>> {
        self.resources[index].read(&self.gpu)
    }

    /// Ends the process after a timeout.
    pub fn unless_stuck<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(Error::Timeout { .. }) = outcome {
            deadline::give_up(&self.stuck);
        }
        outcome
    }

    pub fn restore(&self) -> Result<()> {
        if self.originals.is_empty() {
            return Ok(());
        }
        self.gpu.submit(|encoder| {
            self.originals
                .iter()
                .for_each(|(index, original)| self.resources[*index].record_restore(encoder, original));
            Ok(())
        })
    }
}
