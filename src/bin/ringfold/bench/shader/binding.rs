//! What a shader is given: buffers, immediates, textures and samplers.

use naga::{
    AddressSpace, GlobalVariable, ImageClass, ImageDimension, Module, Scalar, ScalarKind, TypeInner,
    valid::GlobalUse,
};
use ringfold::wgpu::{self, TextureFormat, TextureUsages};

use super::layout::Layout;

/// A group, and a number in that.
pub type Slot = (u32, u32);

/// Immediates are in no group.
const IMMEDIATES: Slot = (u32::MAX, 0);

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Storage,
    Uniform,
    Immediates,
    /// Of two dimensions. Its layout is an array of texels, with each channel as it is stored.
    Texture(TextureFormat, TextureUsages),
    Sampler,
}

#[derive(Clone)]
pub struct Binding {
    pub name: String,
    pub slot: Slot,
    pub kind: Kind,
    pub layout: Layout,
    /// Its size in bytes, with one element in any runtime-sized array.
    pub least_bytes: usize,
    pub is_read: bool,
    pub is_written: bool,
}

/// The channels of a format such as `Rgba8Unorm`. Packed ones count as a word.
fn texel(format: TextureFormat) -> (usize, Scalar) {
    let name = format!("{format:?}");
    let bytes = format.block_copy_size(None).unwrap_or(4) as u8;
    let channels = if name.contains("10") { 1 } else { format.components() };
    let kind = match () {
        () if name.ends_with("Float") => ScalarKind::Float,
        () if name.ends_with("Sint") || name.ends_with("Snorm") => ScalarKind::Sint,
        () => ScalarKind::Uint,
    };
    (channels.into(), Scalar { kind, width: bytes / channels })
}

impl Binding {
    /// `None` for a kind that cannot be bound.
    pub fn of(module: &Module, global: &GlobalVariable, used: GlobalUse) -> Option<Self> {
        let inner = &module.types[global.ty].inner;
        let kind = match (global.space, inner) {
            (AddressSpace::Storage { .. }, _) => Kind::Storage,
            (AddressSpace::Uniform, _) => Kind::Uniform,
            (AddressSpace::Immediate, _) => Kind::Immediates,
            (_, TypeInner::Sampler { comparison: false }) => Kind::Sampler,
            (_, &TypeInner::Image { dim: ImageDimension::D2, arrayed: false, class }) => {
                texture(class, used)?
            }
            _ => return None,
        };
        let (layout, least_bytes) = match kind {
            Kind::Sampler => (Layout::Struct(Vec::new()), 0),
            Kind::Texture(format, _) => {
                let (channels, scalar) = texel(format);
                let stride = channels * usize::from(scalar.width);
                (
                    Layout::Array { element: Box::new(Layout::vector(channels, scalar)), stride, len: None },
                    stride,
                )
            }
            _ => (Layout::of(module, global.ty)?, inner.size(module.to_ctx()) as usize),
        };
        let is_written_texture = matches!(kind, Kind::Texture(..)) && used.contains(GlobalUse::WRITE);
        Some(Self {
            name: global.name.clone().unwrap_or_default(),
            slot: slot(global),
            kind,
            layout,
            least_bytes,
            is_read: used.intersects(GlobalUse::READ | GlobalUse::ATOMIC)
                && !(is_written_texture && is_write_only(inner)),
            is_written: used.intersects(GlobalUse::WRITE | GlobalUse::ATOMIC),
        })
    }

    /// Whether it holds parameters, which have no default.
    pub fn is_parameters(&self) -> bool {
        matches!(self.kind, Kind::Uniform | Kind::Immediates)
    }

    /// Whether its integers stand for fractions.
    pub fn is_normalised(&self) -> bool {
        let is_fraction = |name: String| name.ends_with("norm") && !name.contains("10");
        matches!(self.kind, Kind::Texture(format, _) if is_fraction(format!("{format:?}")))
    }
}

pub fn slot(global: &GlobalVariable) -> Slot {
    global.binding.map_or(IMMEDIATES, |slot| (slot.group, slot.binding))
}

fn is_write_only(image: &TypeInner) -> bool {
    matches!(image, TypeInner::Image { class: ImageClass::Storage { access, .. }, .. } if !access.contains(naga::StorageAccess::LOAD))
}

fn texture(class: ImageClass, used: GlobalUse) -> Option<Kind> {
    let sampled = |format| Some(Kind::Texture(format, TextureUsages::TEXTURE_BINDING));
    match class {
        ImageClass::Sampled { kind: ScalarKind::Float, multi: false } => sampled(TextureFormat::Rgba16Float),
        ImageClass::Sampled { kind: ScalarKind::Sint, multi: false } => sampled(TextureFormat::Rgba32Sint),
        ImageClass::Sampled { multi: false, .. } => sampled(TextureFormat::Rgba32Uint),
        ImageClass::Storage { format, .. } => {
            let mut usage = TextureUsages::STORAGE_BINDING;
            usage.set(TextureUsages::STORAGE_ATOMIC, used.contains(GlobalUse::ATOMIC));
            Some(Kind::Texture(wgpu::wgc::map_storage_format_from_naga(format), usage))
        }
        _ => None,
    }
}
