//! The host slices of a call. A peer's thread may be reading one part while this rank writes another.

use std::{marker::PhantomData, ptr::NonNull};

use super::{
    host_memory::{HostMemory, Tensors},
    layout::Place,
    memory::{Memory, Output, Work},
    pace::Pace,
};
use crate::{
    Result,
    reduce::{HostFold, Pass},
    schedule::Task,
    transport::Sink,
};

/// Without sources, the targets are the sources too.
pub(super) struct Slices<'a> {
    sources: Vec<&'a [u8]>,
    /// Pointers, since borrowing a whole target would claim the parts that are lent out.
    targets: Vec<NonNull<[u8]>>,
    borrow: PhantomData<&'a mut [u8]>,
}

impl<'a> Slices<'a> {
    pub(super) fn new(
        sources: impl Iterator<Item = &'a [u8]>,
        targets: impl Iterator<Item = &'a mut [u8]>,
    ) -> Self {
        Self {
            sources: sources.collect(),
            targets: targets.map(NonNull::from).collect(),
            borrow: PhantomData,
        }
    }

    /// The sizes of the sources and of the targets.
    pub(super) fn sizes(&self) -> (impl Iterator<Item = usize>, impl Iterator<Item = usize>) {
        (self.sources.iter().map(|bytes| bytes.len()), self.targets.iter().map(|bytes| bytes.len()))
    }

    fn pointer(&self, (tensor, offset): Place, len: usize) -> NonNull<[u8]> {
        let whole = self.targets[tensor];
        assert!(offset <= whole.len() && len <= whole.len() - offset);
        // SAFETY: the offset is within the slice.
        NonNull::slice_from_raw_parts(unsafe { whole.cast::<u8>().add(offset) }, len)
    }

    fn target(&self, place: Place, len: usize) -> &[u8] {
        // SAFETY: the slice is borrowed for `'a`, and is written only through `&mut self`.
        unsafe { self.pointer(place, len).as_ref() }
    }

    /// `None` in a call that works in place.
    fn separate_source(&self, (tensor, offset): Place, len: usize) -> Option<&'a [u8]> {
        Some(&self.sources.get(tensor)?[offset..offset + len])
    }

    fn source(&self, place: Place, len: usize) -> &[u8] {
        self.separate_source(place, len).unwrap_or_else(|| self.target(place, len))
    }
}

impl Tensors for Slices<'_> {
    fn lends(&self) -> bool {
        true
    }

    fn read<R>(&mut self, place: Place, len: usize, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        Ok(read(self.source(place, len)))
    }

    fn write(&mut self, place: Place, bytes: &[u8]) -> Result<()> {
        // SAFETY: the slice is borrowed mutably for `'a`. Whoever lends a part of it to a peer promises not to
        // write that part meanwhile.
        unsafe { self.pointer(place, bytes.len()).as_mut() }.copy_from_slice(bytes);
        Ok(())
    }
}

/// The part of the destination that a task's one message goes into, with no stop on the way.
pub(super) struct Landing<'a> {
    /// A pointer, since these bytes may be on loan until the message has come.
    place: NonNull<[u8]>,
    /// This rank's input, unless there is none or `place` holds it.
    own: Option<&'a [u8]>,
    fold: Option<(&'a HostFold, Pass)>,
}

impl Landing<'_> {
    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: a landing borrows its `Slices` mutably, and a loan of these bytes has been read by the time
        // that `Sink`'s methods may be called.
        unsafe { self.place.as_mut() }
    }
}

impl Sink for Landing<'_> {
    fn take(&mut self, message: &[u8]) {
        let (own, fold, place) = (self.own, self.fold, self.bytes());
        match fold {
            _ if message.len() != place.len() => {}
            None => place.copy_from_slice(message),
            Some((fold, pass)) => {
                own.inspect(|own| place.copy_from_slice(own));
                fold.apply(place, message, pass);
            }
        }
    }

    fn place(&mut self) -> Option<&mut [u8]> {
        self.fold.is_none().then(|| self.bytes())
    }
}

/// Does tasks straight in the destination where it can, and the rest as any [`HostMemory`] does.
pub(super) struct SliceMemory<'a>(pub HostMemory<Slices<'a>>);

impl Memory for SliceMemory<'_> {
    fn pace(&self) -> Option<Pace> {
        None
    }

    fn landing(&mut self, work: &Work<'_>) -> Option<Landing<'_>> {
        let (HostMemory { tensors, fold }, Task { step, source, len, .. }) = (&mut self.0, work.task);
        let place = tensors.pointer(work.target()?, len);
        if step.is_move() {
            return Some(Landing { place, own: None, fold: None });
        }
        let (_, pass) = work.onto_own()?;
        let own = tensors.separate_source(work.call.source.contiguous(source, len)?, len);
        Some(Landing { place, own, fold: Some((fold.as_ref()?, pass)) })
    }

    fn start(&mut self, work: &Work<'_>, messages: &mut [Vec<u8>]) -> Result<Output> {
        self.0.start(work, messages)
    }

    fn lend<R>(&mut self, work: &Work<'_>, read: impl FnOnce(&[u8]) -> R) -> Result<R> {
        match work.target() {
            Some(target) => Ok(read(self.0.tensors.target(target, work.task.len))),
            None => self.0.lend(work, read),
        }
    }

    fn stays_put(&self) -> bool {
        true
    }
}
