//! An objective on the device: a shader of the booster's own, in plain wgpu, that writes the gradient pairs.

use ringfold::{DeviceBuffer, Gpu, wgpu};

const WORKGROUP_SIZE: usize = 256;

pub struct SquaredError {
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    rows: usize,
}

impl SquaredError {
    pub fn new(
        gpu: &Gpu,
        margins: &DeviceBuffer<f32>,
        labels: &DeviceBuffer<f32>,
        pairs: &DeviceBuffer<[f32; 2]>,
    ) -> Self {
        let device = gpu.device();
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some("squared error"),
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("squared_error.wgsl")),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some("squared error"),
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[
                wgpu::BindGroupEntry { binding: 0, resource: margins.raw().as_entire_binding() },
                wgpu::BindGroupEntry { binding: 1, resource: labels.raw().as_entire_binding() },
                wgpu::BindGroupEntry { binding: 2, resource: pairs.raw().as_entire_binding() },
            ],
        });
        Self { pipeline, group, rows: labels.len() }
    }

    pub fn record(&self, encoder: &mut wgpu::CommandEncoder) {
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        // One dimension holds at most 65,535 workgroups.
        let workgroups = self.rows.div_ceil(WORKGROUP_SIZE) as u32;
        pass.dispatch_workgroups(workgroups.min(1024), workgroups.div_ceil(1024), 1);
    }
}
