//! The operator argument of a call: built-in or the caller's own.

use std::{marker::PhantomData, sync::Arc};

use bytemuck::Pod;

use super::{
    DeviceFold, HostFold, MAX_RECORD_BYTES, custom,
    host::{ByteFold, zip},
};
use crate::{Dynamic, Element, Error, Gpu, ReduceOp, Result, element::Item, error::check_limit};

/// What ranks compare to know that they apply the same operator.
#[derive(Clone, Debug)]
pub(crate) enum OpName {
    Builtin(ReduceOp),
    Custom(Arc<str>),
}

/// An operator for device buffers: a [`ReduceOp`], or a WGSL function of your own.
///
/// A custom operator must be associative and, except under
/// [`Algorithm::Ordered`](crate::Algorithm::Ordered), commutative. One rank folds each element, so
/// all ranks end with the same bits whatever their drivers.
///
/// ```
/// use ringfold::{DeviceOp, Gpu};
///
/// #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
/// #[repr(C)]
/// struct Best { gain: f32, index: u32 }
///
/// let arg_max = DeviceOp::<Best>::wgsl("
///     struct Best { gain: f32, index: u32 }
///     fn combine(a: Best, b: Best) -> Best {
///         if b.gain > a.gain || (b.gain == a.gain && b.index < a.index) { return b; }
///         return a;
///     }")?;
/// let winners = ringfold::run_threads(3, |comm| {
///     let gpu = Gpu::open()?;
///     let mut best = gpu.upload(&[Best { gain: [1.0, 7.0, 3.0][comm.rank()], index: comm.rank() as u32 }])?;
///     comm.device(&gpu).all_reduce(&mut best, &arg_max)?;
///     Ok(best.to_vec()?[0].index)
/// })?;
/// assert_eq!(winners, [1, 1, 1]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("DeviceOp({name:?})")]
pub struct DeviceOp<T> {
    pub(crate) name: OpName,
    custom: Option<custom::Checked>,
    item: PhantomData<fn(T)>,
}

impl<T: Pod> DeviceOp<T> {
    /// An operator from WGSL that defines `fn combine(a: X, b: X) -> X`. `X` is a scalar, a vector
    /// or a struct with the layout of `T`, of at most 1,024 bytes. Every rank needs the same text.
    ///
    /// # Errors
    /// [`Error::Shader`], with the line and column in `source`. [`Error::LimitExceeded`] past 256 KiB of
    /// text, 64 KiB of variables, branches and loops 1,000 deep, or 262,144 statements with calls inlined.
    pub fn wgsl(source: &str) -> Result<Self> {
        let checked = custom::check_operator(source, Item::of::<T>())?;
        Ok(Self { name: OpName::Custom(source.into()), custom: Some(checked), item: PhantomData })
    }
}

impl<T> DeviceOp<T> {
    fn builtin(op: ReduceOp) -> Self {
        Self { name: OpName::Builtin(op), custom: None, item: PhantomData }
    }

    pub(crate) fn untyped(self) -> DeviceOp<Dynamic> {
        DeviceOp { name: self.name, custom: self.custom, item: PhantomData }
    }

    pub(crate) fn for_device(&self, gpu: &Gpu, item: Item) -> Result<DeviceFold> {
        let Some(custom) = &self.custom else {
            let (element, op) = check_builtin(&self.name, item)?;
            return Ok(DeviceFold::Builtin { element, op });
        };
        Ok(DeviceFold::Custom {
            kernel: custom.compile_for(gpu)?,
            size: item.size() as u64,
            cost: custom.cost,
        })
    }

    pub(crate) fn for_host(&self, item: Item) -> Result<HostFold> {
        let (element, op) = check_builtin(&self.name, item)?;
        Ok(HostFold::Builtin { element, op })
    }
}

/// An operator for host slices: a [`ReduceOp`], or a closure of your own. The rules of
/// [`DeviceOp`] apply.
///
/// ```
/// let saturating = ringfold::HostOp::new("saturating sum", u8::saturating_add);
/// let sums = ringfold::run_threads(2, |comm| {
///     let mut values = [200u8, 1];
///     comm.all_reduce(&mut values, &saturating)?;
///     Ok(values)
/// })?;
/// assert_eq!(sums[0], [255, 2]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(derive_more::Debug)]
#[debug("HostOp({name:?})")]
pub struct HostOp<T> {
    pub(crate) name: OpName,
    combine: Option<Arc<ByteFold>>,
    item: PhantomData<fn(T)>,
}

impl<T: Pod> HostOp<T> {
    /// An operator from a closure, on elements of at most 1,024 bytes. Closures cannot be compared,
    /// so ranks compare `name`.
    pub fn new(name: &str, combine: impl Fn(T, T) -> T + Send + Sync + 'static) -> Self {
        let combine = move |dst: &mut [u8], src: &[u8]| zip(dst, src, &combine);
        Self { name: OpName::Custom(name.into()), combine: Some(Arc::new(combine)), item: PhantomData }
    }

    pub(crate) fn for_host(&self) -> Result<HostFold> {
        let Some(combine) = self.combine.clone() else {
            let (element, op) = check_builtin(&self.name, Item::of::<T>())?;
            return Ok(HostFold::Builtin { element, op });
        };
        check_limit("a record's size in bytes", size_of::<T>() as u64, MAX_RECORD_BYTES)?;
        Ok(HostFold::Custom(combine))
    }
}

fn check_builtin(name: &OpName, item: Item) -> Result<(crate::ElementType, ReduceOp)> {
    match (name, item) {
        (&OpName::Builtin(op), Item::Element(element)) if op.supports(element) => Ok((element, op)),
        (&OpName::Builtin(op), Item::Element(element)) => Err(Error::UnsupportedOp { op, element }),
        _ => Err(Error::invalid("a WGSL operator cannot be folded on the host")),
    }
}

impl<T: Element> From<ReduceOp> for DeviceOp<T> {
    fn from(op: ReduceOp) -> Self {
        Self::builtin(op)
    }
}

impl From<ReduceOp> for DeviceOp<Dynamic> {
    fn from(op: ReduceOp) -> Self {
        Self::builtin(op)
    }
}

impl<T: Element> From<ReduceOp> for HostOp<T> {
    fn from(op: ReduceOp) -> Self {
        Self { name: OpName::Builtin(op), combine: None, item: PhantomData }
    }
}

macro_rules! shared_traits {
    ($type:ident, $field:ident) => {
        impl<T> Clone for $type<T> {
            fn clone(&self) -> Self {
                Self { name: self.name.clone(), $field: self.$field.clone(), item: PhantomData }
            }
        }

        impl<T> From<&$type<T>> for $type<T> {
            fn from(op: &Self) -> Self {
                op.clone()
            }
        }
    };
}

shared_traits!(DeviceOp, custom);
shared_traits!(HostOp, combine);
