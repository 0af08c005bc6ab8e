//! Where the numbers of a binding lie in its buffer.

use std::fmt;

use naga::{ArraySize, Handle, Module, Scalar, Type, TypeInner};

/// A WGSL type, with padding as gaps between offsets.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    Scalar(Scalar),
    Struct(Vec<(String, usize, Layout)>),
    /// With no `len`, it fills the rest of the buffer.
    Array {
        element: Box<Layout>,
        stride: usize,
        len: Option<usize>,
    },
}

/// The way from a binding to one of its numbers, such as `points[3].x`.
#[derive(Clone, Copy)]
pub enum Path<'a> {
    Binding(&'a str),
    Member(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl Path<'_> {
    pub fn is_in_array(&self) -> bool {
        match self {
            Self::Binding(_) => false,
            Self::Member(parent, _) => parent.is_in_array(),
            Self::Index(..) => true,
        }
    }

    /// The same for a member of all of an array's elements.
    pub fn field(&self) -> usize {
        match self {
            Self::Binding(_) => 0,
            // Each name is in one place in the layout.
            Self::Member(_, name) => name.as_ptr() as usize,
            Self::Index(parent, _) => parent.field(),
        }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Binding(name) => f.write_str(name),
            Self::Member(parent, name) => write!(f, "{parent}.{name}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// Is shown each number's path, offset and type.
pub type Visitor<'v, E> = dyn FnMut(Path<'_>, usize, Scalar) -> Result<(), E> + 'v;

impl Layout {
    pub fn vector(len: usize, scalar: Scalar) -> Self {
        let member = |(index, name): (usize, char)| {
            (name.into(), index * usize::from(scalar.width), Self::Scalar(scalar))
        };
        Self::Struct("xyzw".chars().enumerate().take(len).map(member).collect())
    }

    /// `None` for a type that is not plain data.
    pub fn of(module: &Module, ty: Handle<Type>) -> Option<Self> {
        Some(match module.types[ty].inner {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => Self::Scalar(scalar),
            TypeInner::Vector { size, scalar } => Self::vector(size as usize, scalar),
            TypeInner::Matrix { columns, rows, scalar } => Self::Array {
                element: Box::new(Self::vector(rows as usize, scalar)),
                stride: (rows as usize).next_power_of_two() * usize::from(scalar.width),
                len: Some(columns as usize),
            },
            TypeInner::Array { base, size, stride } => Self::Array {
                element: Box::new(Self::of(module, base)?),
                stride: stride as usize,
                len: if let ArraySize::Constant(len) = size { Some(len.get() as usize) } else { None },
            },
            TypeInner::Struct { ref members, .. } => {
                let member = |member: &naga::StructMember| {
                    Some((member.name.clone()?, member.offset as usize, Self::of(module, member.ty)?))
                };
                Self::Struct(members.iter().map(member).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// Where its runtime-sized array starts, and that array's stride.
    pub fn runtime_array(&self) -> Option<(usize, usize)> {
        match self {
            Self::Array { stride, len: None, .. } => Some((0, *stride)),
            Self::Struct(members) => {
                members.last().and_then(|(_, offset, last)| Some((*offset, last.runtime_array()?.1)))
            }
            _ => None,
        }
    }

    /// Visits the numbers in order. A runtime-sized array has `elements`.
    pub fn visit<E>(
        &self,
        path: Path<'_>,
        offset: usize,
        elements: usize,
        visitor: &mut Visitor<'_, E>,
    ) -> Result<(), E> {
        match self {
            Self::Scalar(scalar) => visitor(path, offset, *scalar),
            Self::Struct(members) => (members.iter()).try_for_each(|(name, at, member)| {
                member.visit(Path::Member(&path, name), offset + at, elements, visitor)
            }),
            Self::Array { element, stride, len } => (0..len.unwrap_or(elements)).try_for_each(|index| {
                element.visit(Path::Index(&path, index), offset + index * stride, elements, visitor)
            }),
        }
    }

    /// How many numbers it has.
    pub fn count(&self, elements: usize) -> usize {
        match self {
            Self::Scalar(_) => 1,
            Self::Struct(members) => members.iter().map(|(.., member)| member.count(elements)).sum(),
            Self::Array { element, len, .. } => len.unwrap_or(elements) * element.count(0),
        }
    }
}
