//! Commands that are checked in full before any of them reaches an encoder.
//!
//! An encoder reports its errors only to its owner, at `finish`. So everything that can fail
//! happens first, inside error scopes, and a kernel that fails records nothing.

use std::{collections::HashSet, num::NonZeroU64, sync::Arc};

use bytemuck::Zeroable;
use wgpu::BufferUsages;

use super::{
    Gpu, Grid, Kernel, Params, Span, Variant,
    grid::Part,
    pieces::{Command, Dispatch},
    pipeline::Pipeline,
    pool::{Held, ParamBuffer, ParamWords, Table, pooled_size},
};
use crate::{Error, Result, error::check_limit};

/// The bindings of a kernel's parameters, and of `first_workgroup` in `shaders/shared/grid.wgsl`.
const PARAMS: u32 = 0;
const FIRST_WORKGROUP: u32 = 14;

pub(crate) struct Commands<'a> {
    pub gpu: &'a Gpu,
    pub(super) list: Vec<Command>,
    /// What is on loan from the pool until the commands have run.
    pub(super) held: Held,
    /// Some of that has been written through the queue, and needs a receipt.
    pub(super) has_written: bool,
    /// With this, a dispatch only notes its variant here.
    pub(super) wanted: Option<HashSet<Variant>>,
}

pub(crate) fn stamp() -> Kernel<()> {
    Kernel::new("stamp")
}

impl Gpu {
    fn take_table(&self, bytes: u64) -> Result<Table> {
        let size = pooled_size(bytes, self.limits());
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
        self.shared.pool.take_table(size, || self.create_buffer("ringfold table", size, usage))
    }

    /// Fails if `buffer` is destroyed or belongs to another device, which only using it can tell.
    pub(crate) fn probe(&self, what: &'static str, buffer: &wgpu::Buffer) -> Result<()> {
        let span = Span::whole(buffer).require(what, BufferUsages::STORAGE)?;
        if span.len < 4 {
            return Ok(());
        }
        let pipeline = self.pipeline(&Kernel::<()>::new("probe").variant)?;
        match self.guard(|| Ok(self.bind_group(&pipeline, &[span.part(0, 4)]))) {
            Err(Error::ForeignBuffer { .. }) => Err(Error::ForeignBuffer { what }),
            outcome => outcome.map(drop),
        }
    }

    /// Runs one workgroup of `variant` on zeros, and waits. Some drivers compile a shader only when it first runs.
    #[cfg(feature = "internals")]
    pub(crate) fn run_on_zeros(&self, variant: &Variant) -> Result<()> {
        let (own, kernel) = (self.with_own_faults()?, Kernel::<()>::of(variant.clone()));
        let pipeline = self.pipeline(variant)?;
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM;
        let buffer =
            |(name, _): &'_ (String, _)| Ok((name.clone(), self.create_buffer(name, 64 << 10, usage)?));
        let buffers = pipeline.bindings.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        let bindings: Vec<_> = buffers.iter().map(|(name, buffer)| (&**name, Span::whole(buffer))).collect();
        own.run(|encoder| {
            own.record(encoder, |commands| commands.dispatch(&kernel, (), &bindings, Grid::ONE))
        })?;
        own.synchronize()
    }

    fn filler(&self, writable: bool) -> Span<'_> {
        Span::whole(&self.shared.fillers[usize::from(writable)])
    }

    pub(super) fn bind_group(&self, pipeline: &Pipeline, spans: &[Span<'_>]) -> wgpu::BindGroup {
        debug_assert_eq!(pipeline.bindings.len(), spans.len());
        let entries: Vec<_> = (pipeline.bindings.iter().zip(spans))
            .map(|((_, entry), &Span { buffer, offset, len })| wgpu::BindGroupEntry {
                binding: entry.binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer,
                    offset,
                    size: NonZeroU64::new(len),
                }),
            })
            .collect();
        self.device().create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.layout,
            entries: &entries,
        })
    }
}

fn is_writable(entry: &wgpu::BindGroupLayoutEntry) -> bool {
    matches!(
        entry.ty,
        wgpu::BindingType::Buffer { ty: wgpu::BufferBindingType::Storage { read_only: false }, .. }
    )
}

/// wgpu would tell only the encoder's owner, at `finish`.
fn check_bindings(gpu: &Gpu, pipeline: &Pipeline, spans: &[Span<'_>]) -> Result<()> {
    let limit = gpu.limits().max_storage_buffer_binding_size;
    spans.iter().try_for_each(|span| {
        check_limit("the size of one of a kernel's buffers in bytes", span.len, limit)
    })?;
    let with_access = |writable| {
        pipeline.bindings.iter().zip(spans).filter(move |((_, entry), _)| is_writable(entry) == writable)
    };
    if with_access(true).any(|(_, written)| with_access(false).any(|(_, read)| read.buffer == written.buffer))
    {
        bail!("a kernel's input and its output are in one wgpu buffer; give each its own");
    }
    Ok(())
}

impl<'a> Commands<'a> {
    pub(super) fn new(gpu: &'a Gpu) -> Self {
        Self { gpu, list: Vec::new(), held: Default::default(), has_written: false, wanted: None }
    }

    /// Runs at least the workgroups of `grid`. `bindings` go by their names in the shader, and may have some
    /// that this variant does not declare.
    pub(crate) fn dispatch<P: Params>(
        &mut self,
        kernel: &Kernel<P>,
        params: P,
        bindings: &[(&str, Span<'_>)],
        grid: Grid,
    ) -> Result<()> {
        if grid.workgroups == 0 {
            return Ok(());
        }
        if let Some(wanted) = &mut self.wanted {
            wanted.insert(kernel.variant.clone());
            return Ok(());
        }
        let (gpu, tuning) = (self.gpu, self.gpu.tuning());
        let side = u64::from(gpu.limits().max_compute_workgroups_per_dimension);
        check_limit("the number of workgroups in one dispatch", grid.workgroups, side * side)?;
        let (pipeline, params) = (gpu.pipeline(&kernel.variant)?, self.uniform(params)?);
        for Part { first, sides, cost } in
            grid.parts(tuning.dispatch_cost.into(), side, tuning.grid_rows().into())
        {
            let first = self.uniform(first)?;
            let find = |(name, entry): &(String, wgpu::BindGroupLayoutEntry)| {
                match (entry.binding, bindings.iter().find(|(given, _)| given == name)) {
                    (PARAMS, None) => Ok(Span::whole(&params)),
                    (FIRST_WORKGROUP, None) => Ok(Span::whole(&first)),
                    // wgpu cannot bind zero bytes, so an empty window becomes a buffer that nothing depends on.
                    (_, Some((_, window))) if window.len == 0 => Ok(gpu.filler(is_writable(entry))),
                    (_, Some(&(_, window))) => Ok(window),
                    (_, None) => {
                        Err(Error::Device { message: format!("{} was given no `{name}`", kernel.variant) })
                    }
                }
            };
            let spans = pipeline.bindings.iter().map(find).collect::<Result<Vec<_>>>()?;
            check_bindings(gpu, &pipeline, &spans)?;
            self.list.push(Command::Dispatch(Dispatch {
                kernel: kernel.variant.entry_point,
                pipeline: pipeline.raw.clone(),
                group: gpu.bind_group(&pipeline, &spans),
                grid: sides,
                cost,
            }));
        }
        Ok(())
    }

    /// A uniform buffer that holds `params` for as long as these commands need it.
    fn uniform<P: Params>(&mut self, params: P) -> Result<ParamBuffer> {
        const { assert!(size_of::<P>() <= size_of::<ParamWords>()) };
        let (gpu, mut words) = (self.gpu, ParamWords::zeroed());
        bytemuck::bytes_of_mut(&mut words)[..size_of::<P>()].copy_from_slice(bytemuck::bytes_of(&params));
        let usage = BufferUsages::UNIFORM | BufferUsages::COPY_DST;
        let buffer = gpu.shared.pool.take_params(
            words,
            || gpu.create_buffer("ringfold parameters", size_of::<ParamWords>() as u64, usage),
            |buffer| self.write(buffer, bytemuck::bytes_of(&words)),
        )?;
        self.held.0.push(buffer.clone());
        Ok(buffer)
    }

    fn write(&mut self, buffer: &wgpu::Buffer, bytes: &[u8]) -> Result<()> {
        self.has_written = true;
        self.gpu.queue_write(buffer, 0, bytes)
    }

    /// A storage buffer that holds `bytes` for as long as these commands need it.
    pub(crate) fn table(&mut self, bytes: &[u8]) -> Result<Arc<Table>> {
        self.gpu.check_binding("the size of a table in bytes", bytes.len() as u64)?;
        let table = Arc::new(self.gpu.take_table(bytes.len() as u64)?);
        self.write(&table, bytes)?;
        self.held.1.push(table.clone());
        Ok(table)
    }

    /// Copies whole words between two different buffers.
    pub(crate) fn copy_words(&mut self, to: Span<'_>, from: Span<'_>) {
        debug_assert!(to.is_whole_words() && from.is_whole_words() && to.len == from.len);
        if from.len > 0 {
            let (from_offset, to_offset, len) = (from.offset, to.offset, from.len);
            self.list.push(Command::Copy {
                from: from.buffer.clone(),
                from_offset,
                to: to.buffer.clone(),
                to_offset,
                len,
            });
        }
    }

    pub(crate) fn clear_words(&mut self, span: Span<'_>) {
        if span.len > 0 {
            self.list.push(Command::Clear {
                buffer: span.buffer.clone(),
                offset: span.offset,
                len: span.len,
            });
        }
    }
}
