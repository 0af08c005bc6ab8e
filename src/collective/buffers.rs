//! What collectives take, in either memory.

use std::sync::Arc;

use bytemuck::Pod;

use crate::{
    ArrayView, DeviceBuffer, DeviceOp, Dynamic, Gpu, HostOp, Result, View, ViewMut,
    engine::{DeviceArguments, DeviceTargets, Folding, HostArguments, HostTargets, Opened, check_halves},
};

/// Elements that a collective can read: a slice, an array or a `Vec`; a [`DeviceBuffer`], a view or an [`ArrayView`];
/// or a reference to, `Box` of or `Arc` of one. This trait is sealed.
pub trait Source: Sealed {
    /// [`HostOp`] or [`DeviceOp`] of the element type. The buffers of one call all have the same.
    type Op: Operator;

    #[doc(hidden)]
    fn source(&self) -> <Self::Op as Operator>::Source<'_>;
}

/// A [`Source`] that can also be written: any but a [`View`], a shared reference or an `Arc`.
pub trait Destination: Source {
    #[doc(hidden)]
    fn destination(&mut self) -> <Self::Op as Operator>::Destination<'_>;
}

/// A [`Destination`] whose length a call can set: a `Vec` or a [`DeviceBuffer`].
///
/// A buffer that ringfold created grows, which replaces its [`raw`](DeviceBuffer::raw) buffer. An adopted one cannot: if it is
/// too short on some rank, all get [`LimitExceeded`](crate::Error::LimitExceeded) before anything is written.
pub trait Resizable: Resize<Op: Operator<Resizable = Self>> {}

impl<B: Resize<Op: Operator<Resizable = B>>> Resizable for B {}

/// A [`Resizable`], or a reference to one.
pub trait Resize: Destination + Sized {
    fn open<'a>(
        src: Option<<Self::Op as Operator>::Source<'a>>,
        dst: Option<&'a mut Self>,
        folding: Folding<'a>,
    ) -> Opened<'a>;
}

pub trait Sealed {}

/// An operator's type also stands for a memory and an element type.
pub trait Operator: Send + Sized + 'static {
    type Source<'a>;
    type Destination<'a>;
    type Resizable;

    fn open<'a>(
        op: Option<Self>,
        sources: Vec<Self::Source<'a>>,
        destinations: Vec<Self::Destination<'a>>,
        folding: Folding<'a>,
    ) -> Opened<'a>;

    /// The faults of a send-and-receive that the compiler cannot find.
    fn check_halves(_gpu: Option<&Gpu>, _src: Self::Source<'_>, _dst: Self::Source<'_>) -> Result<()> {
        Ok(())
    }
}

impl<T: Pod> Operator for HostOp<T> {
    type Source<'a> = &'a [T];
    type Destination<'a> = &'a mut [T];
    type Resizable = Vec<T>;

    fn open<'a>(
        op: Option<Self>,
        sources: Vec<&'a [T]>,
        targets: Vec<&'a mut [T]>,
        _: Folding<'a>,
    ) -> Opened<'a> {
        Opened(Box::new(HostArguments::new(op, sources, HostTargets::fixed(targets))))
    }
}

impl<T: 'static> Operator for DeviceOp<T> {
    type Source<'a> = View<'a, T>;
    type Destination<'a> = ViewMut<'a, T>;
    type Resizable = DeviceBuffer<T>;

    fn open<'a>(
        op: Option<Self>,
        sources: Vec<View<'a, T>>,
        targets: Vec<ViewMut<'a, T>>,
        folding: Folding<'a>,
    ) -> Opened<'a> {
        DeviceArguments::open(folding, op, sources, DeviceTargets::fixed(targets))
    }

    fn check_halves(gpu: Option<&Gpu>, src: View<'_, T>, dst: View<'_, T>) -> Result<()> {
        check_halves(gpu.unwrap_or(src.gpu()), src, dst)
    }
}

/// Implements the traits from how `&self`, and `&mut self` if given, become what the engine takes.
macro_rules! buffer {
    ([$($generics:tt)*] $buffer:ty, $op:ty, $source:expr) => {
        impl<$($generics)*> Sealed for $buffer {}

        impl<$($generics)*> Source for $buffer {
            type Op = $op;

            fn source(&self) -> <$op as Operator>::Source<'_> {
                $source(self)
            }
        }
    };
    ([$($generics:tt)*] $buffer:ty, $op:ty, $source:expr, $destination:expr) => {
        buffer!([$($generics)*] $buffer, $op, $source);

        impl<$($generics)*> Destination for $buffer {
            fn destination(&mut self) -> <$op as Operator>::Destination<'_> {
                $destination(self)
            }
        }
    };
}

buffer!([T: Pod] [T], HostOp<T>, AsRef::as_ref, AsMut::as_mut);
buffer!([T: Pod, const N: usize] [T; N], HostOp<T>, AsRef::as_ref, AsMut::as_mut);
buffer!([T: Pod] Vec<T>, HostOp<T>, AsRef::as_ref, AsMut::as_mut);
buffer!([T: Pod] DeviceBuffer<T>, DeviceOp<T>, View::from, ViewMut::from);
buffer!([] ArrayView, DeviceOp<Dynamic>, View::from, ViewMut::from);
buffer!([T: 'static] View<'_, T>, DeviceOp<T>, Clone::clone);
buffer!([T: 'static] ViewMut<'_, T>, DeviceOp<T>, View::from, ViewMut::from);
buffer!([B: Source + ?Sized] &B, B::Op, B::source);
buffer!([B: Source + ?Sized] Arc<B>, B::Op, B::source);
buffer!([B: Destination + ?Sized] &mut B, B::Op, B::source, B::destination);
buffer!([B: Destination + ?Sized] Box<B>, B::Op, B::source, B::destination);

impl<T: Pod> Resize for Vec<T> {
    fn open<'a>(src: Option<&'a [T]>, dst: Option<&'a mut Self>, _: Folding<'a>) -> Opened<'a> {
        Opened(Box::new(HostArguments::new(None, src, HostTargets::resizable(dst))))
    }
}

impl<T: Pod> Resize for DeviceBuffer<T> {
    fn open<'a>(src: Option<View<'a, T>>, dst: Option<&'a mut Self>, folding: Folding<'a>) -> Opened<'a> {
        DeviceArguments::open(folding, None, src, DeviceTargets::resizable(dst))
    }
}

impl<B: Resize> Resize for &mut B {
    fn open<'a>(
        src: Option<<B::Op as Operator>::Source<'a>>,
        dst: Option<&'a mut Self>,
        folding: Folding<'a>,
    ) -> Opened<'a> {
        B::open(src, dst.map(|dst| &mut **dst), folding)
    }
}
