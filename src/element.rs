//! The types that the built-in operators work on.

use std::{any::TypeId, fmt};

use half::{bf16, f16};

/// The widest vector load of any kernel. Chunks and shards are cut on multiples of it.
pub(crate) const VECTOR_BYTES: usize = 32;

mod sealed {
    pub trait Sealed {}
}

/// A number type with built-in operators, on every adapter. This trait is sealed.
pub trait Element: bytemuck::Pod + Send + Sync + fmt::Debug + sealed::Sealed {
    /// This type as a value.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($variant:ident $type:ident $aliases:expr,)*) => {
        /// An [`Element`] type known at run time.
        ///
        /// It parses from Rust's names and NCCL's, in any letter case.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
        #[strum(serialize_all = "lowercase")]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("`", stringify!($type), "`")] $variant,)*
        }

        impl ElementType {
            /// Every type. The position in this list is the type's code on the wire.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The size of one element in bytes.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => size_of::<$type>(),)* }
            }

            pub(crate) fn aliases(self) -> &'static [&'static str] {
                match self { $(Self::$variant => &$aliases,)* }
            }

            fn of<T: 'static>() -> Option<Self> {
                $(if TypeId::of::<T>() == TypeId::of::<$type>() { return Some(Self::$variant); })*
                None
            }
        }

        $(
            impl sealed::Sealed for $type {}
            impl Element for $type { const TYPE: ElementType = ElementType::$variant; }
        )*
    };
}

elements! {
    I8 i8 ["int8", "char"],
    U8 u8 ["uint8"],
    I16 i16 ["int16"],
    U16 u16 ["uint16"],
    I32 i32 ["int32", "int"],
    U32 u32 ["uint32"],
    I64 i64 ["int64"],
    U64 u64 ["uint64"],
    F16 f16 ["float16", "half", "fp16"],
    Bf16 bf16 ["bfloat16"],
    F32 f32 ["float32", "float", "fp32"],
    F64 f64 ["float64", "double", "fp64"],
}

impl ElementType {
    /// Whether this is one of the four float types.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }
}

/// What a buffer holds: a built-in element, or a record known only by its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Item {
    Element(ElementType),
    Record(usize),
}

impl Item {
    pub(crate) fn of<T: 'static>() -> Self {
        ElementType::of::<T>().map_or(Self::Record(size_of::<T>()), Self::Element)
    }

    pub(crate) fn size(self) -> usize {
        match self {
            Self::Element(element) => element.size(),
            Self::Record(size) => size,
        }
    }

    /// The fewest bytes that are both whole items and whole vector loads.
    pub(crate) fn grain_bytes(self) -> usize {
        lcm(self.size().max(1), VECTOR_BYTES)
    }
}

/// The least common multiple of two positive numbers; `usize::MAX` if it overflows.
pub(crate) fn lcm(a: usize, b: usize) -> usize {
    let (mut divisor, mut rest) = (a, b);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).saturating_mul(b)
}
