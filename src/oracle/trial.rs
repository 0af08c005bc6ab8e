//! One collective with known inputs, on either memory, and its right answer.

use std::fmt;

use crate::{Communicator, DeviceBuffer, DeviceCommunicator, Element, ElementType, Gpu, ReduceOp, Result};

use super::numbers::{self, from_bits, to_bits, with_element};

/// Inputs repeat with this prime period, so that long ones are quick to make and to check.
const PERIOD: usize = 4099;

/// What surrounds a destination, and must still be there afterwards.
const GUARD: u64 = 0xa5a5_a5a5_a5a5_a5a5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    AllReduce,
    AllReduceInto,
    Reduce,
    ReduceScatter,
    Broadcast,
    AllGather,
    AllGatherV,
}

impl Collective {
    pub const REDUCING: [Self; 4] = [Self::AllReduce, Self::AllReduceInto, Self::Reduce, Self::ReduceScatter];
    pub const MOVING: [Self; 3] = [Self::Broadcast, Self::AllGather, Self::AllGatherV];

    pub fn reduces(self) -> bool {
        Self::REDUCING.contains(&self)
    }

    pub fn is_in_place(self) -> bool {
        matches!(self, Self::AllReduce | Self::Broadcast)
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::AllReduce => "all-reduce",
            Self::AllReduceInto => "all-reduce-into",
            Self::Reduce => "reduce",
            Self::ReduceScatter => "reduce-scatter",
            Self::Broadcast => "broadcast",
            Self::AllGather => "all-gather",
            Self::AllGatherV => "all-gather-v",
        })
    }
}

/// A rank's communicator, and its device if the data is to be there.
pub struct Rank {
    pub comm: Communicator,
    pub device: Option<(Gpu, DeviceCommunicator)>,
}

impl Rank {
    pub fn new(comm: &Communicator, gpu: Option<&Gpu>, host_fold: bool) -> Self {
        Self {
            comm: comm.clone(),
            device: gpu.map(|gpu| (gpu.clone(), comm.device(gpu).fold_on_host(host_fold))),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub collective: Collective,
    pub element: ElementType,
    pub op: ReduceOp,
    pub root: usize,
    /// The length of one rank's part. In an all-gather-v, that is the average.
    pub count: usize,
    /// Guard elements on each side of the data, which also misalign it.
    pub margin: usize,
    /// Floats are any bits at all, so only a fold in rank order is right.
    pub wild_floats: bool,
}

/// A trial's buffers on one rank.
pub trait Loaded {
    /// Makes the call, and waits for the device.
    fn run(&mut self, rank: &mut Rank) -> Result<()>;
    /// After one run: the elements that are wrong, guards and sources included.
    fn wrong(&self, rank: &Rank) -> Result<usize>;
}

impl Trial {
    pub fn new(collective: Collective, element: ElementType, op: ReduceOp, count: usize) -> Self {
        Self { collective, element, op, root: 0, count, margin: 0, wild_floats: false }
    }

    pub fn load(self, rank: &Rank) -> Result<Box<dyn Loaded>> {
        with_element!(self.element, T => Ok(Box::new(Buffers::<T>::new(self, rank)?)))
    }

    /// Runs once, and counts the wrong elements on this rank.
    pub fn wrong(self, rank: &mut Rank) -> Result<usize> {
        let mut loaded = self.load(rank)?;
        loaded.run(rank)?;
        loaded.wrong(rank)
    }

    fn source_len(&self, ranks: usize, rank: usize) -> usize {
        match self.collective {
            Collective::ReduceScatter => self.count * ranks,
            // Every third rank gives its part to the next.
            Collective::AllGatherV if rank.is_multiple_of(3) && rank + 1 < ranks => 0,
            Collective::AllGatherV if rank % 3 == 1 => 2 * self.count,
            _ => self.count,
        }
    }

    fn period_of(&self, ranks: usize, rank: usize) -> Vec<u64> {
        let order_matters =
            self.collective.reduces() && !matches!(self.op, ReduceOp::Min | ReduceOp::Max | ReduceOp::Local);
        let (tame, edges) =
            (self.element.is_float() && order_matters && !self.wild_floats, numbers::edges(self.element));
        let value = |index| {
            if tame {
                numbers::tame(self.element, self.op, ranks, rank, index)
            } else {
                numbers::wild(self.element, &edges, rank, index)
            }
        };
        (0..self.source_len(ranks, rank).min(PERIOD)).map(value).collect()
    }

    fn source(&self, ranks: usize, rank: usize) -> impl Iterator<Item = u64> + use<> {
        self.period_of(ranks, rank).into_iter().cycle().take(self.source_len(ranks, rank))
    }

    fn result_len(&self, ranks: usize, rank: usize) -> usize {
        match self.collective {
            Collective::AllGather | Collective::AllGatherV => self.count * ranks,
            Collective::Reduce if rank != self.root => 0,
            _ => self.count,
        }
    }

    fn result(self, ranks: usize, rank: usize) -> Box<dyn Iterator<Item = u64>> {
        let period = match self.collective {
            Collective::Broadcast => self.period_of(ranks, self.root),
            Collective::AllGather | Collective::AllGatherV => {
                return Box::new((0..ranks).flat_map(move |rank| self.source(ranks, rank)));
            }
            _ if self.op == ReduceOp::Local => self.period_of(ranks, rank),
            _ => {
                let all: Vec<_> = (0..ranks).map(|rank| self.period_of(ranks, rank)).collect();
                let fold = |index: usize| {
                    numbers::reduce(
                        self.element,
                        self.op,
                        &all.iter().map(|values| values[index]).collect::<Vec<_>>(),
                    )
                };
                (0..all[0].len()).map(fold).collect()
            }
        };
        let skip = if self.collective == Collective::ReduceScatter { rank * self.count % PERIOD } else { 0 };
        Box::new(period.into_iter().cycle().skip(skip).take(self.result_len(ranks, rank)))
    }
}

/// The source and the destination. A call in place uses only the destination.
enum Storage<T> {
    Host([Vec<T>; 2]),
    Device([DeviceBuffer<T>; 2]),
}

struct Buffers<T> {
    trial: Trial,
    storage: Storage<T>,
    lengths: Vec<usize>,
}

impl<T: Element> Buffers<T> {
    fn new(mut trial: Trial, rank: &Rank) -> Result<Self> {
        let (ranks, me) = (rank.comm.size(), rank.comm.rank());
        if trial.collective == Collective::AllGatherV {
            trial.margin = 0;
        }
        let mut source = Vec::with_capacity(trial.source_len(ranks, me) + 2 * trial.margin);
        source.extend(guarded(trial.margin, trial.source(ranks, me)).map(from_bits::<T>));
        let both = match trial.collective {
            collective if collective.is_in_place() => [Vec::new(), source],
            Collective::AllGatherV => [source, Vec::new()],
            _ => [source, vec![from_bits(GUARD); trial.result_len(ranks, me) + 2 * trial.margin]],
        };
        let storage = match &rank.device {
            Some((gpu, _)) => Storage::Device([gpu.upload(&both[0])?, gpu.upload(&both[1])?]),
            None => Storage::Host(both),
        };
        Ok(Self { trial, storage, lengths: Vec::new() })
    }
}

fn guarded(margin: usize, values: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    std::iter::repeat_n(GUARD, margin).chain(values).chain(std::iter::repeat_n(GUARD, margin))
}

impl<T: Element> Loaded for Buffers<T> {
    fn run(&mut self, rank: &mut Rank) -> Result<()> {
        let Trial { collective, op, root, margin, .. } = self.trial;
        let inner = |len: usize| margin.min(len)..len.saturating_sub(margin);
        let is_root = rank.comm.rank() == root;
        // The two communicators have the same methods.
        macro_rules! call {
            ($comm:expr, $src:expr, $dst:expr, $whole:expr) => {
                match collective {
                    Collective::AllReduce => $comm.all_reduce($dst, op),
                    Collective::AllReduceInto => $comm.all_reduce_into($src, $dst, op),
                    Collective::Reduce => $comm.reduce($src, is_root.then_some($dst), op, root),
                    Collective::ReduceScatter => $comm.reduce_scatter($src, $dst, op),
                    Collective::Broadcast => $comm.broadcast($dst, root),
                    Collective::AllGather => $comm.all_gather($src, $dst),
                    Collective::AllGatherV => {
                        $comm.all_gather_v($src, $whole).map(|lengths| self.lengths = lengths)
                    }
                }
            };
        }
        match (&mut self.storage, &mut rank.device) {
            (Storage::Device([src, dst]), Some((_, device))) => {
                let (from, to) = (inner(src.len()), inner(dst.len()));
                call!(device, src.view(from)?, dst.view_mut(to)?, dst)?;
                device.synchronize()
            }
            (Storage::Host([src, dst]), _) => {
                let (from, to) = (inner(src.len()), inner(dst.len()));
                call!(rank.comm, &src[from], &mut dst[to], dst)
            }
            (Storage::Device(_), None) => unreachable!("the trial was loaded on another rank"),
        }
    }

    fn wrong(&self, rank: &Rank) -> Result<usize> {
        let (trial, ranks, me) = (self.trial, rank.comm.size(), rank.comm.rank());
        let differences = |which: usize, expected: &mut dyn Iterator<Item = u64>| {
            let mut count = |actual: &[T]| {
                let matches = |value: &T| {
                    expected.next().is_some_and(|bits| {
                        numbers::same(T::TYPE, to_bits(*value), to_bits::<T>(from_bits(bits)))
                    })
                };
                actual.iter().map(matches).filter(|matches| !matches).count() + expected.count()
            };
            match &self.storage {
                Storage::Host(both) => Ok(count(&both[which])),
                Storage::Device(both) => both[which].to_vec().map(|actual| count(&actual)),
            }
        };
        let mut wrong = differences(1, &mut guarded(trial.margin, trial.result(ranks, me)))?;
        if !trial.collective.is_in_place() {
            wrong += differences(0, &mut guarded(trial.margin, trial.source(ranks, me)))?;
        }
        if trial.collective == Collective::AllGatherV {
            wrong += super::count_wrong(
                &self.lengths,
                &(0..ranks).map(|rank| trial.source_len(ranks, rank)).collect::<Vec<_>>(),
            );
        }
        Ok(wrong)
    }
}
