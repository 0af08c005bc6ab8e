//! Commands that are checked in full before any of them reaches an encoder.
//!
//! An encoder reports its errors only to its owner, at `finish`. So everything that can fail
//! happens first, inside error scopes, and a kernel that fails records nothing.

use std::{num::NonZeroU64, sync::Arc};

use wgpu::BufferUsages;

use super::{
    Gpu, Kernel, Params, Span,
    download::Download,
    pipeline::Pipeline,
    pool::{ParamBuffer, ParamWords, Table, pooled_size},
};
use crate::{Error, Result, error::check_limit, sync::lock};

enum Command {
    Dispatch { kernel: &'static str, pipeline: wgpu::ComputePipeline, group: wgpu::BindGroup, grid: [u32; 2] },
    Copy { from: wgpu::Buffer, from_offset: u64, to: wgpu::Buffer, to_offset: u64, len: u64 },
    Clear { buffer: wgpu::Buffer, offset: u64, len: u64 },
}

pub(crate) struct Commands<'a> {
    pub gpu: &'a Gpu,
    list: Vec<Command>,
    params: Vec<ParamBuffer>,
    tables: Vec<Arc<Table>>,
}

impl Gpu {
    fn take_table(&self, bytes: u64) -> Result<Table> {
        let size = pooled_size(bytes, self.limits());
        let usage = wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_DST;
        self.shared.pool.take_table(size, || self.create_buffer("ringfold table", size, usage))
    }

    fn take_params(&self, params: ParamWords) -> Result<ParamBuffer> {
        let usage = wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST;
        self.shared.pool.take_params(
            params,
            || self.create_buffer("ringfold parameters", size_of::<ParamWords>() as u64, usage),
            |buffer| self.queue_write(buffer, 0, bytemuck::bytes_of(&params)),
        )
    }

    /// Records what `build` asks for, or nothing at all.
    pub(crate) fn record<R>(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        build: impl FnOnce(&mut Commands<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut commands = Commands { gpu: self, list: Vec::new(), params: Vec::new(), tables: Vec::new() };
        let value = self.guard(|| build(&mut commands))?;
        commands.encode(encoder);
        Ok(value)
    }

    /// Fails if `buffer` is destroyed or belongs to another device, which only using it can tell.
    pub(crate) fn probe(&self, what: &'static str, buffer: &wgpu::Buffer) -> Result<()> {
        let span = Span::whole(buffer).require(what, BufferUsages::STORAGE)?;
        if span.len < 4 {
            return Ok(());
        }
        let pipeline = self.pipeline(&Kernel::<()>::new("probe").variant)?;
        self.guard(|| Ok(self.bind_group(&pipeline, &[span.part(0, 4)]))).map(drop).map_err(|error| {
            match error {
                Error::Device { message } if message.contains("doesn't match Device") => {
                    Error::ForeignBuffer { what }
                }
                other => other,
            }
        })
    }

    /// Runs one workgroup of `variant` on zeros, and waits. Some drivers compile a shader only when it first runs.
    #[cfg(feature = "cli")]
    pub(crate) fn run_on_zeros(&self, variant: &super::Variant) -> Result<()> {
        let (own, kernel) = (self.with_own_faults()?, Kernel::<()>::of(variant.clone()));
        let pipeline = self.pipeline(variant)?;
        let usage = BufferUsages::STORAGE | BufferUsages::UNIFORM;
        let buffer = |(name, _): &'_ (String, _)| Ok((name.clone(), self.create_buffer(name, 256, usage)?));
        let buffers = pipeline.bindings.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        let bindings: Vec<_> = buffers.iter().map(|(name, buffer)| (&**name, Span::whole(buffer))).collect();
        own.submit(|encoder| own.record(encoder, |commands| commands.dispatch(&kernel, (), &bindings, 1)))?;
        own.synchronize()
    }

    fn filler(&self, writable: bool) -> Span<'_> {
        Span::whole(&self.shared.fillers[usize::from(writable)])
    }

    fn bind_group(&self, pipeline: &Pipeline, spans: &[Span<'_>]) -> wgpu::BindGroup {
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

impl Commands<'_> {
    /// Runs at least `workgroups` workgroups. `bindings` go by their names in the shader, and may have some
    /// that this variant does not declare.
    pub(crate) fn dispatch<P: Params>(
        &mut self,
        kernel: &Kernel<P>,
        params: P,
        bindings: &[(&str, Span<'_>)],
        workgroups: u64,
    ) -> Result<()> {
        if workgroups == 0 {
            return Ok(());
        }
        let (gpu, limits) = (self.gpu, self.gpu.limits());
        let pipeline = gpu.pipeline(&kernel.variant)?;
        const { assert!(size_of::<P>() <= size_of::<ParamWords>()) };
        let mut words = ParamWords::default();
        bytemuck::bytes_of_mut(&mut words)[..size_of::<P>()].copy_from_slice(bytemuck::bytes_of(&params));
        let uniform = gpu.take_params(words)?;
        let find = |(name, entry): &(String, wgpu::BindGroupLayoutEntry)| {
            match bindings.iter().find(|(given, _)| given == name) {
                _ if entry.binding == 0 => Ok(Span::whole(&uniform)),
                // wgpu cannot bind zero bytes, so an empty window becomes a buffer that nothing depends on.
                Some((_, window)) if window.len == 0 => Ok(gpu.filler(is_writable(entry))),
                Some(&(_, window)) => {
                    let limit = limits.max_storage_buffer_binding_size;
                    check_limit("the size of one of a kernel's buffers in bytes", window.len, limit)
                        .map(|()| window)
                }
                None => Err(Error::Device { message: format!("{} was given no `{name}`", kernel.variant) }),
            }
        };
        let spans = pipeline.bindings.iter().map(find).collect::<Result<Vec<_>>>()?;
        let with_access = |writable| {
            pipeline.bindings.iter().zip(&spans).filter(move |((_, entry), _)| is_writable(entry) == writable)
        };
        // wgpu would tell only the encoder's owner, at `finish`.
        if with_access(true)
            .any(|(_, written)| with_access(false).any(|(_, read)| read.buffer == written.buffer))
        {
            return Err(Error::invalid(
                "a kernel's input and its output are in one wgpu buffer; give each its own",
            ));
        }
        let group = gpu.bind_group(&pipeline, &spans);

        let side = u64::from(limits.max_compute_workgroups_per_dimension);
        check_limit("the number of workgroups in one dispatch", workgroups, side * side)?;
        // See `shaders/shared/grid.wgsl`.
        let rows = workgroups.div_ceil(side).max(u64::from(gpu.tuning().grid_rows).min(workgroups).min(side));
        let grid = [workgroups.div_ceil(rows) as u32, rows as u32];
        self.list.push(Command::Dispatch {
            kernel: kernel.variant.entry_point,
            pipeline: pipeline.raw,
            group,
            grid,
        });
        self.params.push(uniform);
        Ok(())
    }

    /// This must be the last command of a submission that fills `download`.
    pub(super) fn copy_receipt(&mut self, download: &mut Download) {
        let gpu = self.gpu;
        let (dst, src) = download.next_receipt(&gpu.shared.receipts);
        self.copy_words(dst, src);
    }

    /// A storage buffer that holds `bytes` for as long as these commands need it.
    pub(crate) fn table(&mut self, bytes: &[u8]) -> Result<Arc<Table>> {
        self.gpu.check_binding("the size of a table in bytes", bytes.len() as u64)?;
        let table = Arc::new(self.gpu.take_table(bytes.len() as u64)?);
        self.gpu.queue_write(&table, 0, bytes)?;
        self.tables.push(table.clone());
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

    fn encode(self, encoder: &mut wgpu::CommandEncoder) {
        let kernel = |command: &Command| {
            if let Command::Dispatch { kernel, .. } = command { Some(*kernel) } else { None }
        };
        self.gpu.count().dispatches += self.list.iter().filter_map(kernel).count() as u64;
        // A pass for each kernel, so that debuggers and profilers can tell them apart.
        for run in self.list.chunk_by(|a, b| kernel(a).is_some() && kernel(a) == kernel(b)) {
            match &run[0] {
                Command::Copy { from, from_offset, to, to_offset, len } => {
                    encoder.copy_buffer_to_buffer(from, *from_offset, to, *to_offset, *len);
                }
                Command::Clear { buffer, offset, len } => encoder.clear_buffer(buffer, *offset, Some(*len)),
                Command::Dispatch { kernel, .. } => {
                    let mut profile = lock(&self.gpu.shared.profile);
                    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                        label: Some(&format!("ringfold {kernel}")),
                        timestamp_writes: profile.as_mut().and_then(|profile| profile.next_pass(kernel)),
                    });
                    for command in run {
                        if let Command::Dispatch { pipeline, group, grid, .. } = command {
                            pass.set_pipeline(pipeline);
                            pass.set_bind_group(0, group, &[]);
                            pass.dispatch_workgroups(grid[0], grid[1], 1);
                        }
                    }
                }
            }
        }
        if !(self.params.is_empty() && self.tables.is_empty()) {
            // The closure is dropped with the encoder if that is never submitted.
            let taken = (self.params, self.tables);
            encoder.on_submitted_work_done(move || drop(taken));
        }
    }
}
