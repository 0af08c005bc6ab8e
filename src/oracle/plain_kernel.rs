//! A compute shader of one thread an item, in plain wgpu.

use crate::wgpu;

pub struct PlainKernel {
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
}

impl PlainKernel {
    /// `source` has workgroups of 256, and binds `buffers` in order.
    pub fn new(device: &wgpu::Device, source: &str, buffers: &[&wgpu::Buffer]) -> Self {
        let module = device.create_shader_module(wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(source.into()),
        });
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        });
        Self { pipeline, group }
    }

    pub fn record(&self, encoder: &mut wgpu::CommandEncoder, items: usize) {
        let workgroups = items.div_ceil(256) as u32;
        let lines = workgroups.div_ceil(u16::MAX.into()).max(1);
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(workgroups.div_ceil(lines), lines, 1);
    }
}
