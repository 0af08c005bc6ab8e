//! The ranks that build one model, and how they stay in step.

use sha2::{Digest, Sha256};

use crate::{Communicator, Destination, Error, OwnThread, Poller, ReduceOp, Result};

/// The ranks that build one model together: a [`Communicator`], a [`SharedCommunicator`](crate::SharedCommunicator), or
/// [`Alone`]. This trait is sealed.
pub trait Ranks: Sealed {
    /// Who polls the communicator.
    type Poller: Poller;

    /// These ranks, with the calls that keep them in step.
    fn peers(&self) -> Peers<Self::Poller>;
}

/// In place of a communicator, for a model on one device.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

pub trait Sealed {}

impl Sealed for Alone {}

impl Ranks for Alone {
    type Poller = OwnThread;

    fn peers(&self) -> Peers<OwnThread> {
        Peers(None)
    }
}

impl<M: Poller> Sealed for Communicator<M> {}

impl<M: Poller> Ranks for Communicator<M> {
    type Poller = M;

    fn peers(&self) -> Peers<M> {
        Peers((self.size() > 1).then(|| self.clone()))
    }
}

/// What a booster's ranks do together. Every rank makes the same calls, and on one rank they cost nothing.
#[derive(Debug)]
pub struct Peers<M>(Option<Communicator<M>>);

impl<M: Poller> Peers<M> {
    /// The communicator, unless there is only one rank.
    pub fn communicator(&self) -> Option<&Communicator<M>> {
        self.0.as_ref()
    }

    pub(super) fn is_alone(&self) -> bool {
        self.0.is_none()
    }

    /// The same ranks, in a new group.
    pub(super) fn own_group(&self) -> Result<Self> {
        self.0.as_ref().map(|comm| comm.split(0, 0)).transpose().map(Self)
    }

    /// The same on all of them, and on no other group.
    pub(super) fn group_id(&self) -> u64 {
        self.0.as_ref().map_or(0, Communicator::group_id)
    }

    /// Makes any rank's error an error on every rank: [`PeerRefused`](Error::PeerRefused) on the others.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        self.0.iter().try_for_each(|comm| comm.agree(outcome.as_ref().map(drop).map_err(Error::clone)))?;
        outcome
    }

    /// For work between two collectives: if it fails, the other ranks must not be left waiting.
    pub(super) fn or_end_job<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.0.iter().for_each(|comm| comm.fail(error)))
    }

    /// As [`Communicator::all_reduce`].
    pub fn all_reduce<D: Destination<Op: From<ReduceOp>>>(&self, mut data: D, op: ReduceOp) -> Result<()> {
        self.0.iter().try_for_each(|comm| comm.all_reduce(&mut data, op))
    }

    /// The sum of `value` over the ranks before this one, and over all.
    pub fn sum_before(&self, value: u64) -> Result<(u64, u64)> {
        let Some(comm) = &self.0 else { return Ok((0, value)) };
        let mut all = vec![0; comm.size()];
        comm.all_gather(&[value], &mut all)?;
        Ok((all[..comm.rank()].iter().sum(), all.iter().sum()))
    }

    /// Takes the names of some things, each with one line that describes it. If two ranks' lines differ, all
    /// get [`ModelMismatch`](Error::ModelMismatch).
    pub fn check_same(&self, things: &[(&str, String)]) -> Result<()> {
        let Some(comm) = &self.0 else { return Ok(()) };
        let own: String = things.iter().map(|(_, value)| format!("{value}\n")).collect();
        let mut all = Vec::new();
        let lens = comm.all_gather_v(own.as_bytes(), &mut all)?;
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
                    rank: comm.job_rank(0),
                    value: value.into(),
                    other_rank: comm.job_rank(member),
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
