//! Naming one variant of a kernel, and the parameters that it takes.

use std::{fmt, marker::PhantomData, sync::Arc};

use bytemuck::Pod;

use super::resolver::{self, Define, Source};
use crate::Result;

/// What one pipeline is compiled from. It prints as the name that `ringfold kernel` takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// A caller's WGSL.
    pub custom: Option<Arc<str>>,
    /// A file of `shaders/`.
    pub entry_point: &'static str,
    /// Its flags and constants.
    pub defines: Vec<Define<'static>>,
}

impl Variant {
    /// Its WGSL.
    pub fn source(&self) -> Result<Source> {
        resolver::assemble(self.custom.as_deref().unwrap_or(""), self.entry_point, &self.defines)
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.entry_point)?;
        self.defines.iter().try_for_each(|define| match define {
            (name, Some(value)) => write!(f, " {name}={value}"),
            (name, None) => write!(f, " {name}"),
        })
    }
}

/// A variant whose uniform at binding 0 is a `P`.
#[derive(Clone)]
pub(crate) struct Kernel<P> {
    pub variant: Variant,
    params: PhantomData<P>,
}

impl<P> Kernel<P> {
    /// `entry_point` names a file of `shaders/`.
    pub(crate) fn new(entry_point: &'static str) -> Self {
        Self::of(Variant { custom: None, entry_point, defines: Vec::new() })
    }

    pub(super) fn of(variant: Variant) -> Self {
        Self { variant, params: PhantomData }
    }

    pub(crate) fn flag(mut self, name: &'static str, set: bool) -> Self {
        self.variant.defines.extend(set.then_some((name, None)));
        self
    }

    pub(crate) fn constant(mut self, name: &'static str, value: impl Into<u32>) -> Self {
        self.variant.defines.push((name, Some(value.into())));
        self
    }
}

/// A kernel's parameters, or a member of them. Declare one with [`params`].
pub(crate) trait Params: Pod {
    /// The path and the offset of each word, for the test that compares them with the shader's.
    #[cfg(feature = "internals")]
    fn words(path: &str, offset: usize) -> Vec<(String, usize)> {
        vec![(path.into(), offset)]
    }
}

impl Params for u32 {}

impl Params for () {
    #[cfg(feature = "internals")]
    fn words(_: &str, _: usize) -> Vec<(String, usize)> {
        Vec::new()
    }
}

/// Declares structs that have the fields of their counterparts in WGSL, where the fields are explained.
macro_rules! params {
    ($($(#[$doc:meta])* struct $name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub $field: $type),* }

        impl $crate::gpu::Params for $name {
            #[cfg(feature = "internals")]
            fn words(path: &str, offset: usize) -> Vec<(String, usize)> {
                [$(<$type as $crate::gpu::Params>::words(
                    &format!("{path}.{}", stringify!($field)),
                    offset + std::mem::offset_of!(Self, $field),
                )),*].concat()
            }
        }
    )*};
}
pub(crate) use params;
