//! Compiling variants, once a device.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    thread,
};

use super::{Variant, scopes::guard};
use crate::{Error, Result, sync::lock};

/// One level of naga's recursion takes up to 32 KiB when it is built without optimisation.
const STACK_PER_LEVEL: usize = 40 << 10;

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub(super) raw: wgpu::ComputePipeline,
    pub(super) layout: wgpu::BindGroupLayout,
    /// The bindings that the source declares, with their names.
    pub(super) bindings: Arc<[(String, wgpu::BindGroupLayoutEntry)]>,
}

/// Each variant has a lock of its own, so that different ones compile at once.
#[derive(Default)]
pub(super) struct Pipelines(Mutex<HashMap<Variant, Arc<Mutex<Option<Pipeline>>>>>);

impl Pipelines {
    fn place(&self, variant: &Variant) -> Arc<Mutex<Option<Pipeline>>> {
        let mut places = lock(&self.0);
        places.get(variant).cloned().unwrap_or_else(|| places.entry(variant.clone()).or_default().clone())
    }

    pub(super) fn has(&self, variant: &Variant) -> bool {
        lock(&self.place(variant)).is_some()
    }

    pub(super) fn get(&self, device: &wgpu::Device, variant: &Variant) -> Result<Pipeline> {
        let place = self.place(variant);
        let mut place = lock(&place);
        let compile = || compile(device, variant);
        let pipeline = match (&*place, &variant.custom) {
            (Some(pipeline), _) => return Ok(pipeline.clone()),
            (None, Some(source)) => with_stack_for(source, compile)?,
            (None, None) => compile()?,
        };
        Ok(place.insert(pipeline).clone())
    }
}

/// Runs `work` on a thread whose stack has room to compile a caller's `source`.
///
/// naga recurses once for each operator or `else if` in a chain, and each of those has a punctuation
/// mark. Pages that it does not reach cost only address space.
pub fn with_stack_for<R: Send>(source: &str, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    let levels = source.bytes().filter(u8::is_ascii_punctuation).count();
    thread::scope(|scope| join_compiler(spawn_compiler(scope, levels, work)?))
}

/// Starts `work` on a thread that has room for any of ringfold's own kernels, and for `levels` more of naga's recursion.
pub(super) fn spawn_compiler<'scope, R: Send + 'scope>(
    scope: &'scope thread::Scope<'scope, '_>,
    levels: usize,
    work: impl FnOnce() -> Result<R> + Send + 'scope,
) -> Result<thread::ScopedJoinHandle<'scope, Result<R>>> {
    let builder = thread::Builder::new().name("ringfold compiler".into());
    let builder = builder.stack_size(STACK_PER_LEVEL.saturating_mul(levels).saturating_add(16 << 20));
    builder.spawn_scoped(scope, work).map_err(|_| Error::OutOfMemory { memory: "host" })
}

pub(super) fn join_compiler<R>(compiler: thread::ScopedJoinHandle<'_, Result<R>>) -> Result<R> {
    compiler.join().map_err(|_| Error::Device { message: "the shader compiler panicked".into() })?
}

fn compile(device: &wgpu::Device, variant: &Variant) -> Result<Pipeline> {
    log::debug!("compiling {variant}");
    let source = variant.source()?;
    let module = source.parse()?;
    // wgpu's automatic layout would drop the bindings that a variant declares and does not use.
    let globals = module.global_variables.iter();
    let bindings = globals.filter_map(|(_, global)| global.name.clone().zip(layout_entry(global))).collect();
    guard(device, || Ok(create(device, &format!("ringfold {variant}"), &source.text, bindings)))
        // wgpu's message has the lines of the assembled text, and not those of the files.
        .map_err(|error| source.validate(&module, naga::valid::Capabilities::all()).err().unwrap_or(error))
}

fn create(
    device: &wgpu::Device,
    name: &str,
    source: &str,
    bindings: Arc<[(String, wgpu::BindGroupLayoutEntry)]>,
) -> Pipeline {
    let entries: Vec<_> = bindings.iter().map(|&(_, entry)| entry).collect();
    let label = Some(name);
    let layout =
        device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries: &entries });
    let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label,
        bind_group_layouts: &[Some(&layout)],
        immediate_size: 0,
    });
    let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
        label,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    });
    let raw = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&pipeline_layout),
        module: &module,
        entry_point: None,
        // Kernels write workgroup memory before they read it.
        compilation_options: wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        },
        cache: None,
    });
    Pipeline { raw, layout, bindings }
}

fn layout_entry(global: &naga::GlobalVariable) -> Option<wgpu::BindGroupLayoutEntry> {
    let ty = match global.space {
        naga::AddressSpace::Storage { access } => {
            wgpu::BufferBindingType::Storage { read_only: !access.contains(naga::StorageAccess::STORE) }
        }
        _ => wgpu::BufferBindingType::Uniform,
    };
    Some(wgpu::BindGroupLayoutEntry {
        binding: global.binding?.binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    })
}
