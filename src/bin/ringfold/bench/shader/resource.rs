//! One binding, on the device.

use ringfold::{
    DeviceBuffer, Gpu, Result, internals,
    wgpu::{self, BufferUsages, TextureUsages},
};

use super::{binding::Kind, contents::Extent};

pub enum Resource {
    Buffer(DeviceBuffer<u8>),
    Immediates(Vec<u8>),
    Texture(wgpu::Texture, wgpu::TextureView),
    Sampler(wgpu::Sampler),
}

fn row_bytes(texture: &wgpu::Texture) -> u32 {
    texture.width() * texture.format().block_copy_size(None).unwrap_or(4)
}

fn rows_of(bytes: u32) -> wgpu::TexelCopyBufferLayout {
    wgpu::TexelCopyBufferLayout { offset: 0, bytes_per_row: Some(bytes), rows_per_image: None }
}

impl Resource {
    pub fn new(gpu: &Gpu, extent: &Extent) -> Result<Self> {
        let (device, label, kind) = (gpu.device(), Some(&*extent.binding.name), extent.binding.kind);
        Ok(match kind {
            Kind::Immediates => Self::Immediates(Vec::new()),
            Kind::Storage | Kind::Uniform => {
                let mut usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
                usage.set(BufferUsages::UNIFORM, kind == Kind::Uniform);
                let descriptor = wgpu::BufferDescriptor {
                    label,
                    size: extent.bytes() as u64,
                    usage,
                    mapped_at_creation: false,
                };
                Self::Buffer(gpu.adopt_buffer(internals::guard(gpu, || device.create_buffer(&descriptor))?)?)
            }
            Kind::Texture(format, usage) => {
                let [width, height, _] = extent.shape.0.map(|side| side as u32);
                let descriptor = wgpu::TextureDescriptor {
                    label,
                    size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
                    mip_level_count: 1,
                    sample_count: 1,
                    dimension: wgpu::TextureDimension::D2,
                    format,
                    usage: usage | TextureUsages::COPY_SRC | TextureUsages::COPY_DST,
                    view_formats: &[],
                    texture_binding_view_dimension: None,
                };
                let texture = internals::guard(gpu, || device.create_texture(&descriptor))?;
                let view =
                    internals::guard(gpu, || texture.create_view(&wgpu::TextureViewDescriptor::default()))?;
                Self::Texture(texture, view)
            }
            Kind::Sampler => {
                let linear = wgpu::FilterMode::Linear;
                let descriptor = wgpu::SamplerDescriptor {
                    label,
                    mag_filter: linear,
                    min_filter: linear,
                    ..Default::default()
                };
                Self::Sampler(internals::guard(gpu, || device.create_sampler(&descriptor))?)
            }
        })
    }

    /// `None` for immediates.
    pub fn bound(&self) -> Option<wgpu::BindingResource<'_>> {
        match self {
            Self::Buffer(buffer) => Some(buffer.raw().as_entire_binding()),
            Self::Immediates(_) => None,
            Self::Texture(_, view) => Some(wgpu::BindingResource::TextureView(view)),
            Self::Sampler(sampler) => Some(wgpu::BindingResource::Sampler(sampler)),
        }
    }

    pub fn write(&mut self, gpu: &Gpu, contents: &[u8]) -> Result<()> {
        match self {
            Self::Buffer(buffer) => return buffer.write(contents),
            Self::Immediates(own) => contents.clone_into(own),
            Self::Texture(texture, _) => internals::guard(gpu, || {
                gpu.queue().write_texture(
                    texture.as_image_copy(),
                    contents,
                    rows_of(row_bytes(texture)),
                    texture.size(),
                )
            })?,
            Self::Sampler(_) => {}
        }
        Ok(())
    }

    pub fn read(&self, gpu: &Gpu) -> Result<Vec<u8>> {
        let texture = match self {
            Self::Buffer(buffer) => return buffer.to_vec(),
            Self::Immediates(own) => return Ok(own.clone()),
            Self::Sampler(_) => return Ok(Vec::new()),
            Self::Texture(texture, _) => texture,
        };
        let padded = row_bytes(texture).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let rows = gpu.zeros::<u8>(padded as usize * texture.height() as usize)?;
        gpu.submit(|encoder| {
            let to = wgpu::TexelCopyBufferInfo { buffer: rows.raw(), layout: rows_of(padded) };
            encoder.copy_texture_to_buffer(texture.as_image_copy(), to, texture.size());
            Ok(())
        })?;
        let mut bytes = Vec::from_iter(
            rows.to_vec()?
                .chunks(padded as usize)
                .flat_map(|row| &row[..row_bytes(texture) as usize])
                .copied(),
        );
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        Ok(bytes)
    }

    /// `original` has the same extent.
    pub fn record_restore(&self, encoder: &mut wgpu::CommandEncoder, original: &Self) {
        match (original, self) {
            (Self::Buffer(from), Self::Buffer(to)) => {
                encoder.copy_buffer_to_buffer(from.raw(), 0, to.raw(), 0, from.len() as u64)
            }
            (Self::Texture(from, _), Self::Texture(to, _)) => {
                encoder.copy_texture_to_texture(from.as_image_copy(), to.as_image_copy(), from.size())
            }
            _ => {}
        }
    }
}
