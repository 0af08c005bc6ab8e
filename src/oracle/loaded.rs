//! Running a trial, on either memory.

use crate::{Communicator, DeviceBuffer, Element, Gpu, Result};

use super::{
    numbers::with_element,
    trial::{Collective, Trial, neighbours},
};

/// A rank's communicator, and its device if the data is to be there.
#[derive(Clone, Copy)]
pub struct Rank<'a> {
    pub comm: &'a Communicator,
    pub gpu: Option<&'a Gpu>,
}

/// A trial's buffers on one rank.
pub trait Loaded {
    /// Makes the call, and waits for the device.
    fn run(&mut self, rank: Rank<'_>) -> Result<()>;
    /// After one run: the elements that are wrong, guards and sources included.
    fn wrong(&self, rank: Rank<'_>) -> Result<usize>;
}

impl Trial {
    pub fn load(self, rank: Rank<'_>) -> Result<Box<dyn Loaded>> {
        with_element!(self.element, T => Ok(Box::new(Buffers::<T>::new(self, rank)?)))
    }

    /// Runs once, and counts the wrong elements on this rank.
    pub fn wrong(self, rank: Rank<'_>) -> Result<usize> {
        let mut loaded = self.load(rank)?;
        loaded.run(rank)?;
        loaded.wrong(rank)
    }
}

/// The source and the destination.
enum Storage<T> {
    Host([Vec<T>; 2]),
    Device([DeviceBuffer<T>; 2]),
}

struct Buffers<T> {
    trial: Trial,
    storage: Storage<T>,
    part_lengths: Vec<usize>,
    returned: Vec<usize>,
}

impl<T: Element> Buffers<T> {
    fn new(trial: Trial, rank: Rank<'_>) -> Result<Self> {
        let (ranks, me) = (rank.comm.size(), rank.comm.rank());
        let both = trial.inputs::<T>(ranks, me);
        let storage = match rank.gpu {
            Some(gpu) => Storage::Device([gpu.upload(&both[0])?, gpu.upload(&both[1])?]),
            None => Storage::Host(both),
        };
        let part_lengths =
            if trial.collective.resizes() { trial.part_lengths(ranks, me) } else { Vec::new() };
        Ok(Self { trial, storage, part_lengths, returned: Vec::new() })
    }
}

impl<T: Element> Loaded for Buffers<T> {
    fn run(&mut self, rank: Rank<'_>) -> Result<()> {
        let Self { trial, storage, part_lengths, returned } = self;
        let (Trial { collective, op, root, .. }, margin) = (*trial, trial.margin());
        let inner = |len: usize| margin.min(len)..len.saturating_sub(margin);
        let (me, (to, from)) = (rank.comm.rank(), neighbours(rank.comm.size(), rank.comm.rank()));
        let (is_root, keep) = (me == root, |lengths: Vec<usize>| *returned = lengths);
        // The two communicators have the same methods.
        macro_rules! call {
            ($comm:expr, $src:expr, $dst:expr, $whole:expr) => {
                match collective {
                    Collective::AllReduce => $comm.all_reduce($dst, op),
                    Collective::AllReduceInto => $comm.all_reduce_into($src, $dst, op),
                    Collective::Reduce => $comm.reduce($src, is_root.then_some($dst), op, root),
                    Collective::ReduceInPlace => $comm.reduce_in_place($dst, op, root),
                    Collective::ReduceScatter => $comm.reduce_scatter($src, $dst, op),
                    Collective::ReduceScatterInPlace => $comm.reduce_scatter_in_place($dst, op),
                    Collective::Broadcast => $comm.broadcast($dst, root),
                    Collective::AllGather => $comm.all_gather($src, $dst),
                    Collective::AllGatherInPlace => $comm.all_gather_in_place($dst),
                    Collective::AllGatherV => $comm.all_gather_v($src, $whole).map(keep),
                    Collective::Gather => $comm.gather($src, is_root.then_some($dst), root),
                    Collective::GatherV => $comm.gather_v($src, is_root.then_some($whole), root).map(keep),
                    Collective::Scatter => $comm.scatter(is_root.then_some($src), $dst, root),
                    Collective::ScatterV => {
                        $comm.scatter_v(is_root.then_some(($src, &part_lengths[..])), $whole, root)
                    }
                    Collective::AllToAll => $comm.all_to_all($src, $dst),
                    Collective::AllToAllV => $comm.all_to_all_v($src, part_lengths, $whole).map(keep),
                    Collective::SendThenRecv if me % 2 == 1 => {
                        $comm.recv($dst, from).and_then(|()| $comm.send($src, to))
                    }
                    Collective::SendThenRecv if to != me => {
                        $comm.send($src, to).and_then(|()| $comm.recv($dst, from))
                    }
                    Collective::SendRecv | Collective::SendThenRecv => $comm.send_recv($src, to, $dst, from),
                }
            };
        }
        match (storage, rank.gpu) {
            (Storage::Device([src, dst]), Some(gpu)) => {
                let device = rank.comm.device(gpu);
                let (read, written) = (inner(src.len()), inner(dst.len()));
                call!(device, src.view(read)?, dst.view_mut(written)?, dst)?;
                device.synchronize()
            }
            (Storage::Host([src, dst]), _) => {
                let (read, written) = (inner(src.len()), inner(dst.len()));
                call!(rank.comm, &src[read], &mut dst[written], dst)
            }
            (Storage::Device(_), None) => unreachable!("the trial was loaded on another rank"),
        }
    }

    fn wrong(&self, rank: Rank<'_>) -> Result<usize> {
        let (trial, ranks, me) = (self.trial, rank.comm.size(), rank.comm.rank());
        let in_source = |src: &[T]| trial.wrong_in_source(ranks, me, src);
        let in_result = |dst: &[T]| trial.wrong_in_result(ranks, me, dst, &self.returned);
        Ok(match &self.storage {
            Storage::Host([src, dst]) => in_source(src) + in_result(dst),
            Storage::Device([src, dst]) => {
                // One copy on the host at a time.
                let wrong = in_source(&src.to_vec()?);
                wrong + in_result(&dst.to_vec()?)
            }
        })
    }
}
