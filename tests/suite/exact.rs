//! The functions of `exact_wgsl`, in a caller's own shader, against the host's `f64`.

use ringfold::{Gpu, Result, grow::exact_wgsl, oracle::mix, wgpu};

use crate::support::*;

const KERNEL: &str = "
    @group(0) @binding(0) var<storage, read> inputs: array<vec2<u32>>;
    @group(0) @binding(1) var<storage, read_write> outputs: array<array<u32, 7>>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        let a = bitcast<f32>(inputs[id.x].x);
        let b = bitcast<f32>(inputs[id.x].y);
        let four = bitcast<vec4<u32>>(vec4(exact_add(a, b), exact_subtract(a, b), exact_multiply(a, b), exact_divide(a, b)));
        let three = bitcast<vec3<u32>>(vec3(exact_sqrt(a), exact_exp(a), exact_log(a)));
        outputs[id.x] = array(four.x, four.y, four.z, four.w, three.x, three.y, three.z);
    }";

fn on_device(gpu: &Gpu, inputs: &[[f32; 2]]) -> Result<Vec<[f32; 7]>> {
    let (device, given, outputs) = (gpu.device(), gpu.upload(inputs)?, gpu.zeros(inputs.len())?);
    gpu.submit(|encoder| {
        let source = wgpu::ShaderSource::Wgsl((exact_wgsl() + KERNEL).into());
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let entries = [(0, given.raw()), (1, outputs.raw())]
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() });
        let layout = pipeline.get_bind_group_layout(0);
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &layout,
            entries: &entries,
        });
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(&pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(inputs.len() as u32 / 64, 1, 1);
        Ok(())
    })?;
    outputs.to_vec()
}

fn flushed(value: f32) -> f32 {
    if value.abs() < f32::MIN_POSITIVE { 0.0 } else { value }
}

#[test]
fn arithmetic_is_ieees_and_exp_and_log_are_within_a_half_unit() -> Result<()> {
    let special = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        1e-40,
        f32::MIN_POSITIVE,
        f32::MAX,
        f32::INFINITY,
        -f32::INFINITY,
        f32::NAN,
        88.72284,
        -87.33655,
        1e-9,
        -1e-9,
        0.99999994,
        1.0000001,
    ];
    let any = |seed: u64| match seed % 8 / 2 {
        0 => f32::from_bits(mix(seed) as u32),
        1 => mix(seed) as i32 as f32 / 2e7,
        2 => mix(seed) as i32 as f32 / 1e9,
        _ => 1.0 + mix(seed) as i16 as f32 * f32::EPSILON,
    };
    let pairs = special.into_iter().flat_map(|a| special.map(|b| [a, b]));
    let inputs: Vec<_> =
        pairs.chain((0..1 << 17).map(|index| [any(2 * index), any(2 * index + 1)])).collect();
    let mut misrounded = 0;
    for (input, found) in inputs.iter().zip(on_device(gpu(), &inputs)?) {
        let [a, b] = input.map(|value| f64::from(flushed(value)));
        for (which, right) in [a + b, a - b, a * b, a / b, a.sqrt(), a.exp(), a.ln()].into_iter().enumerate()
        {
            let (found, rounded) = (found[which], flushed(right as f32));
            if found.to_bits() == rounded.to_bits() || (found.is_nan() && rounded.is_nan()) {
                continue;
            }
            let units = (f64::from(found) - right).abs() / f64::from(found - rounded).abs();
            let are_neighbours = found.to_bits().abs_diff(rounded.to_bits()) == 1;
            assert!(
                which >= 5 && are_neighbours && units < 0.5001,
                "function {which} of {input:?} is {found:e}, not {right:e}"
            );
            misrounded += 1;
        }
    }
    assert!(misrounded < 5, "{misrounded}");
    Ok(())
}
