//! The ranks that build one model, and how they stay in step.

use sha2::{Digest, Sha256};

use crate::{
    Communicator, DeviceCommunicator, Element, Error, Gpu, ReduceOp, Result, SharedCommunicator, ViewMut,
};

/// The ranks that build one model together: a [`Communicator`], a [`SharedCommunicator`], or [`Alone`].
/// This trait is sealed.
pub trait Ranks: Sealed {}

/// In place of a communicator, for a model on one device.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

#[doc(hidden)]
pub trait Sealed {
    /// What a grower keeps. It is `Send` if these ranks are.
    type Link;

    /// Every rank calls it. The link has these ranks, and a new group of them.
    fn link(&self, gpu: &Gpu) -> Result<Self::Link>;
    fn open(link: &mut Self::Link) -> (Peers<'_>, DevicePeers<'_>);
    fn host(&self) -> Peers<'_>;
}

impl Ranks for Alone {}

impl Sealed for Alone {
    type Link = ();

    fn link(&self, _: &Gpu) -> Result<()> {
        Ok(())
    }

    fn open((): &mut ()) -> (Peers<'_>, DevicePeers<'_>) {
        (Peers::Alone, DevicePeers::Alone)
    }

    fn host(&self) -> Peers<'_> {
        Peers::Alone
    }
}

impl Ranks for Communicator {}

impl Sealed for Communicator {
    type Link = (Self, DeviceCommunicator);

    fn link(&self, gpu: &Gpu) -> Result<Self::Link> {
        Ok((self.clone(), self.split(0, 0)?.device(gpu)))
    }

    fn open((ranks, own): &mut Self::Link) -> (Peers<'_>, DevicePeers<'_>) {
        (ranks.host(), if own.size() > 1 { DevicePeers::Local(own) } else { DevicePeers::Alone })
    }

    fn host(&self) -> Peers<'_> {
        Peers::Local(self)
    }
}

impl Ranks for SharedCommunicator {}

impl Sealed for SharedCommunicator {
    type Link = (Self, Self);

    fn link(&self, _: &Gpu) -> Result<Self::Link> {
        Ok((self.clone(), self.split(0, 0)?))
    }

    fn open((ranks, own): &mut Self::Link) -> (Peers<'_>, DevicePeers<'_>) {
        (ranks.host(), if own.size() > 1 { DevicePeers::Shared(own) } else { DevicePeers::Alone })
    }

    fn host(&self) -> Peers<'_> {
        Peers::Shared(self)
    }
}

/// The ranks, for collectives on the host.
#[derive(Clone, Copy, Debug)]
pub enum Peers<'a> {
    Alone,
    Local(&'a Communicator),
    Shared(&'a SharedCommunicator),
}

/// Evaluates `$call` with either kind of communicator, whose methods have the same names.
macro_rules! with_communicator {
    ($peers:expr, |$comm:ident| $call:expr, $alone:expr) => {
        match $peers {
            Peers::Alone => $alone,
            Peers::Local($comm) => $call,
            Peers::Shared($comm) => $call,
        }
    };
}

impl Peers<'_> {
    pub(super) fn is_alone(self) -> bool {
        matches!(self, Self::Alone)
    }

    /// The same on all of them, and on no other group.
    pub(super) fn group_id(self) -> u64 {
        with_communicator!(self, |comm| comm.group_id(), 0)
    }

    /// Makes any rank's error an error on every rank.
    pub(super) fn agree<T>(self, outcome: Result<T>) -> Result<T> {
        with_communicator!(self, |comm| comm.agree(outcome.as_ref().map(drop).map_err(Error::clone))?, ());
        outcome
    }

    pub(super) fn all_reduce(self, values: &mut [u64], op: ReduceOp) -> Result<()> {
        with_communicator!(self, |comm| comm.all_reduce(values, op), Ok(()))
    }

    /// The sum of `value` over the ranks before this one.
    pub(super) fn sum_before(self, value: u64) -> Result<u64> {
        let mut all: Vec<u64> = Vec::new();
        with_communicator!(self, |comm| _ = comm.all_gather_v(&[value], &mut all)?, ());
        Ok(all[..with_communicator!(self, |comm| comm.rank(), 0)].iter().sum())
    }

    /// Fails on every rank if two describe one of these things differently.
    pub(super) fn check_same(self, things: &[(&str, String)]) -> Result<()> {
        let (own, mut all) =
            (things.iter().map(|(_, value)| format!("{value}\n")).collect::<String>(), Vec::new());
        let lens =
            with_communicator!(self, |comm| comm.all_gather_v(own.as_bytes(), &mut all)?, return Ok(()));
        let job_rank = |member: usize| with_communicator!(self, |comm| comm.job_rank(member), member);
        let mut rest = &all[..];
        let texts: Vec<_> = lens
            .iter()
            .map(|&len| String::from_utf8_lossy(rest.split_off(..len).unwrap_or_default()))
            .collect();
        for (member, text) in texts.iter().enumerate() {
            let mut pairs = things.iter().zip(texts[0].lines().zip(text.lines()));
            if let Some(((what, _), (value, other_value))) = pairs.find(|(_, (first, own))| first != own) {
                return Err(Error::ModelMismatch {
                    what: (*what).into(),
                    rank: job_rank(0),
                    value: value.into(),
                    other_rank: job_rank(member),
                    other_value: other_value.into(),
                });
            }
        }
        Ok(())
    }
}

/// A list as it prints or, if that is long, a digest of it.
pub(super) fn describe(list: &[impl std::fmt::Debug]) -> String {
    let text = format!("{list:?}");
    if text.len() <= 80 {
        return text;
    }
    let digest = bytemuck::pod_read_unaligned::<u64>(&Sha256::digest(text)[..8]);
    format!("a list of {} with the digest {digest:016x}", list.len())
}

/// The ranks, for a grower's collectives.
#[derive(Debug)]
pub enum DevicePeers<'a> {
    Alone,
    Local(&'a mut DeviceCommunicator),
    Shared(&'a SharedCommunicator),
}

impl DevicePeers<'_> {
    pub(super) fn host(&self) -> Peers<'_> {
        match self {
            Self::Alone => Peers::Alone,
            Self::Local(device) => Peers::Local(device.communicator()),
            Self::Shared(comm) => Peers::Shared(comm),
        }
    }

    pub(super) fn all_reduce<T: Element>(&mut self, mut data: ViewMut<'_, T>, op: ReduceOp) -> Result<()> {
        match self {
            Self::Alone => Ok(()),
            Self::Local(device) => device.all_reduce(data, op),
            Self::Shared(comm) => comm.all_reduce(&mut data, op),
        }
    }

    /// For work between two collectives: if it fails, the other ranks must not be left waiting.
    pub(super) fn or_end_job<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| with_communicator!(self.host(), |comm| comm.fail(error), ()))
    }
}
