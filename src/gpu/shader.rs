//! Shader variants: WGSL files joined end to end, compiled once a device.

use std::{
    collections::HashMap,
    fmt::{self, Write},
    hash::{Hash, Hasher},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use super::Gpu;
use crate::{Error, Result};

/// One level of naga's recursion takes up to 32 KiB when it is built without optimisation.
const STACK_PER_LEVEL: usize = 40 << 10;

/// One file of `shaders/`.
#[derive(Clone, Copy, Eq)]
pub(crate) struct Part {
    pub name: &'static str,
    pub text: &'static str,
}

impl PartialEq for Part {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Hash for Part {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

macro_rules! part {
    ($name:literal) => {
        $crate::gpu::shader::Part {
            name: $name,
            text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl")),
        }
    };
}
pub(crate) use part;

/// The key of one pipeline: for the cache, the labels and the tests.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    /// A caller's WGSL. It goes first, so its lines keep their numbers.
    pub custom: Option<Arc<str>>,
    parts: Vec<Part>,
    constants: Vec<(&'static str, u32)>,
}

impl Variant {
    pub(crate) fn with(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }

    pub(crate) fn constant(mut self, name: &'static str, value: impl Into<u32>) -> Self {
        self.constants.push((name, value.into()));
        self
    }

    pub(crate) fn source(&self) -> String {
        let mut source = self.custom.as_deref().unwrap_or("").to_owned();
        source.extend(self.parts.iter().flat_map(|part| ["\n", part.text]));
        for (name, value) in &self.constants {
            // Writing to a `String` cannot fail.
            let _ = writeln!(source, "const {name}: u32 = {value}u;");
        }
        source
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ringfold")?;
        self.parts.iter().try_for_each(|part| write!(f, " {}", part.name))?;
        self.constants.iter().try_for_each(|(name, value)| write!(f, " {name}={value}"))
    }
}

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub(super) raw: wgpu::ComputePipeline,
    pub(super) layout: wgpu::BindGroupLayout,
    /// The bindings that the source declares, ascending. 0 is the parameters.
    pub(super) bindings: Arc<[wgpu::BindGroupLayoutEntry]>,
    pub(super) workgroup_size: u32,
}

#[derive(Default)]
pub(super) struct Pipelines(Mutex<HashMap<Variant, Pipeline>>);

impl Gpu {
    pub(crate) fn pipeline(&self, variant: &Variant) -> Result<Pipeline> {
        let mut pipelines = self.0.pipelines.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(pipeline) = pipelines.get(variant) {
            return Ok(pipeline.clone());
        }
        let compile = || self.guard(|| compile(self.device(), variant));
        let pipeline = match &variant.custom {
            Some(source) => with_stack_for(source, compile)?,
            None => compile()?,
        };
        pipelines.insert(variant.clone(), pipeline.clone());
        Ok(pipeline)
    }
}

/// Runs `work` on a thread whose stack has room to compile a caller's `source`.
///
/// naga recurses once for each operator or `else if` in a chain, and each of those has a punctuation
/// mark. Pages that it does not reach cost only address space.
pub(crate) fn with_stack_for<R: Send>(source: &str, work: impl FnOnce() -> Result<R> + Send) -> Result<R> {
    let builder = thread::Builder::new().name("ringfold compiler".into());
    let levels = source.bytes().filter(u8::is_ascii_punctuation).count();
    let builder = builder.stack_size(STACK_PER_LEVEL.saturating_mul(levels).saturating_add(16 << 20));
    thread::scope(|scope| {
        let compiler =
            builder.spawn_scoped(scope, work).map_err(|_| Error::OutOfMemory { memory: "host" })?;
        compiler.join().map_err(|_| Error::Device { message: "the shader compiler panicked".into() })?
    })
}

fn compile(device: &wgpu::Device, variant: &Variant) -> Result<Pipeline> {
    let (name, source) = (variant.to_string(), variant.source());
    log::debug!("compiling {name}");
    let parsed = naga::front::wgsl::parse_str(&source)
        .map_err(|error| Error::Device { message: error.emit_to_string_with_path(&source, &name) })?;
    // wgpu's automatic layout would drop the bindings that a variant declares and does not use.
    let mut entries: Vec<_> =
        parsed.global_variables.iter().filter_map(|(_, global)| layout_entry(global)).collect();
    entries.sort_by_key(|entry| entry.binding);

    let label = Some(name.as_str());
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
    let workgroup_size = parsed.entry_points.first().map_or(1, |entry| entry.workgroup_size[0]);
    Ok(Pipeline { raw, layout, bindings: entries.into(), workgroup_size })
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
