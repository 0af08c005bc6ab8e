//! What the calls of a shared communicator take, in either memory.

use std::{rc::Rc, sync::Arc};

use bytemuck::Pod;

use crate::{
    ArrayView, DeviceBuffer, DeviceOp, Dynamic, HostOp, Result, View, ViewMut,
    engine::{
        Arguments, DeviceArguments, DeviceTargets, HostArguments, HostTargets, StagingPool, check_halves,
    },
};

/// Elements that a [`SharedCommunicator`](crate::SharedCommunicator) can read: a slice, an array or a `Vec`; a
/// [`DeviceBuffer`], a view or an [`ArrayView`]; or a reference to, `Box` of or `Arc` of one. This trait is sealed.
pub trait Source: Sealed + Send + Sync {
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
pub trait Resizable: Destination {
    #[doc(hidden)]
    fn open<'a>(
        src: Option<<Self::Op as Operator>::Source<'a>>,
        dst: Option<&'a mut Self>,
        folding: &'a Folding,
    ) -> Opened<'a>;
}

pub trait Sealed {}

/// What a device call needs besides its buffers.
#[expect(missing_debug_implementations, reason = "it cannot be named from outside")]
pub struct Folding {
    pub(super) on_host: bool,
    pub(super) staging: Rc<StagingPool>,
}

#[expect(missing_debug_implementations, reason = "it cannot be named from outside")]
pub struct Opened<'a>(pub(super) Box<dyn Arguments + 'a>);

/// An operator's type also stands for a memory and an element type.
pub trait Operator: Send + Sized + 'static {
    type Source<'a>;
    type Destination<'a>;

    fn open<'a>(
        op: Option<Self>,
        sources: Vec<Self::Source<'a>>,
        destinations: Vec<Self::Destination<'a>>,
        folding: &'a Folding,
    ) -> Opened<'a>;

    /// The faults of a send-and-receive.
    fn check_halves(src: Self::Source<'_>, dst: Self::Source<'_>) -> Result<()>;
}

impl<T: Pod> Operator for HostOp<T> {
    type Source<'a> = &'a [T];
    type Destination<'a> = &'a mut [T];

    fn open<'a>(
        op: Option<Self>,
        sources: Vec<&'a [T]>,
        destinations: Vec<&'a mut [T]>,
        _: &'a Folding,
    ) -> Opened<'a> {
        Opened(Box::new(HostArguments::new(op, sources, HostTargets::fixed(destinations))))
    }

    /// The compiler has.
    fn check_halves(_: &[T], _: &[T]) -> Result<()> {
        Ok(())
    }
}

impl<T: 'static> Operator for DeviceOp<T> {
    type Source<'a> = View<'a, T>;
    type Destination<'a> = ViewMut<'a, T>;

    fn open<'a>(
        op: Option<Self>,
        sources: Vec<View<'a, T>>,
        destinations: Vec<ViewMut<'a, T>>,
        folding: &'a Folding,
    ) -> Opened<'a> {
        let targets = DeviceTargets::fixed(destinations);
        Opened(DeviceArguments::boxed(None, folding.on_host, &folding.staging, op, sources, targets))
    }

    fn check_halves(src: View<'_, T>, dst: View<'_, T>) -> Result<()> {
        check_halves(None, src, dst)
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

buffer!([T: Pod + Send + Sync] [T], HostOp<T>, AsRef::as_ref, AsMut::as_mut);
buffer!([T: Pod + Send + Sync, const N: usize] [T; N], HostOp<T>, AsRef::as_ref, AsMut::as_mut);
buffer!([T: Pod + Send + Sync] Vec<T>, HostOp<T>, AsRef::as_ref, AsMut::as_mut);
buffer!([T: Pod + Send + Sync] DeviceBuffer<T>, DeviceOp<T>, View::from, ViewMut::from);
buffer!([] ArrayView, DeviceOp<Dynamic>, View::from, ViewMut::from);
buffer!([T: 'static] View<'_, T>, DeviceOp<T>, Clone::clone);
buffer!([T: 'static] ViewMut<'_, T>, DeviceOp<T>, View::from, ViewMut::from);
buffer!([B: Source + ?Sized] &B, B::Op, B::source);
buffer!([B: Source + ?Sized] Arc<B>, B::Op, B::source);
buffer!([B: Source + ?Sized] &mut B, B::Op, B::source);
buffer!([B: Source + ?Sized] Box<B>, B::Op, B::source);

impl<B: Destination + ?Sized> Destination for &mut B {
    fn destination(&mut self) -> <B::Op as Operator>::Destination<'_> {
        B::destination(self)
    }
}

impl<B: Destination + ?Sized> Destination for Box<B> {
    fn destination(&mut self) -> <B::Op as Operator>::Destination<'_> {
        B::destination(self)
    }
}

impl<T: Pod + Send + Sync> Resizable for Vec<T> {
    fn open<'a>(src: Option<&'a [T]>, dst: Option<&'a mut Self>, _: &'a Folding) -> Opened<'a> {
        Opened(Box::new(HostArguments::new(None, src, HostTargets::resizable(dst))))
    }
}

impl<T: Pod + Send + Sync> Resizable for DeviceBuffer<T> {
    fn open<'a>(src: Option<View<'a, T>>, dst: Option<&'a mut Self>, folding: &'a Folding) -> Opened<'a> {
        let targets = DeviceTargets::resizable(dst);
        Opened(DeviceArguments::boxed(None, folding.on_host, &folding.staging, None, src, targets))
    }
}

impl<B: Resizable> Resizable for &mut B {
    fn open<'a>(
        src: Option<<B::Op as Operator>::Source<'a>>,
        dst: Option<&'a mut Self>,
        folding: &'a Folding,
    ) -> Opened<'a> {
        B::open(src, dst.map(|dst| &mut **dst), folding)
    }
}
