//! The host slices of a call. A peer's thread may be reading one part while this rank writes another.

use std::{marker::PhantomData, ptr::NonNull};

use super::{
    host_memory::{HostMemory, Tensors},
    layout::Place,
    memory::{Landing, Memory, Output, Work},
    pace::Pace,
};
use crate::{Result, schedule::Task};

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

    fn target_mut(&mut self, place: Place, len: usize) -> &mut [u8] {
        // SAFETY: the slice is borrowed mutably for `'a`. Whoever lends a part of it to a peer promises
        // not to write that part meanwhile.
        unsafe { self.pointer(place, len).as_mut() }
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
        self.target_mut(place, bytes.len()).copy_from_slice(bytes);
        Ok(())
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
        let target = work.target()?;
        if step.is_move() {
            return Some(Landing::Copy(tensors.target_mut(target, len)));
        }
        let (_, pass) = work.onto_own()?;
        let own = tensors.separate_source(work.call.source.contiguous(source, len)?, len);
        Some(Landing::Fold { place: tensors.target_mut(target, len), own, fold: fold.as_ref()?, pass })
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
