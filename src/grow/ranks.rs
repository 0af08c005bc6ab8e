//! The ranks that build one model, and how they stay in step.

use sha2::{Digest, Sha256};

use crate::{Communicator, DeviceCommunicator, Element, Error, Gpu, ReduceOp, Result, ViewMut};

/// The ranks that build one model together: a [`Communicator`], or [`Alone`]. This trait is sealed.
pub trait Ranks: Sealed {}

/// In place of a communicator, for a model on one device.
#[derive(Clone, Copy, Debug)]
pub struct Alone;

#[doc(hidden)]
pub trait Sealed {
    /// What a grower keeps. It is `Send` if these ranks are.
    type Link;

    fn link(&self, gpu: &Gpu) -> Self::Link;
    fn device(link: &mut Self::Link) -> Option<&mut DeviceCommunicator>;
    fn host(&self) -> Option<&Communicator>;
}

impl Ranks for Alone {}

impl Sealed for Alone {
    type Link = ();

    fn link(&self, _: &Gpu) {}

    fn device((): &mut ()) -> Option<&mut DeviceCommunicator> {
        None
    }

    fn host(&self) -> Option<&Communicator> {
        None
    }
}

impl Ranks for Communicator {}

impl Sealed for Communicator {
    type Link = DeviceCommunicator;

    fn link(&self, gpu: &Gpu) -> DeviceCommunicator {
        self.device(gpu)
    }

    fn device(link: &mut DeviceCommunicator) -> Option<&mut DeviceCommunicator> {
        Some(link).filter(|link| link.size() > 1)
    }

    fn host(&self) -> Option<&Communicator> {
        Some(self)
    }
}

/// The ranks, for collectives on the host.
#[derive(Clone, Copy)]
pub(super) struct Peers<'a>(pub Option<&'a Communicator>);

impl Peers<'_> {
    /// Makes any rank's error an error on every rank.
    pub(super) fn agree<T>(self, outcome: Result<T>) -> Result<T> {
        if let Some(comm) = self.0 {
            comm.agree(outcome.as_ref().map(drop).map_err(Error::clone))?;
        }
        outcome
    }

    pub(super) fn all_reduce(self, values: &mut [u64], op: ReduceOp) -> Result<()> {
        self.0.map_or(Ok(()), |comm| comm.all_reduce(values, op))
    }

    /// The sum of `value` over the ranks before this one.
    pub(super) fn sum_before(self, value: u64) -> Result<u64> {
        let Some(comm) = self.0 else { return Ok(0) };
        let mut all = vec![0; comm.size()];
        comm.all_gather(&[value], &mut all)?;
        Ok(all[..comm.rank()].iter().sum())
    }

    /// Fails on every rank if two describe one of these things differently.
    pub(super) fn check_same(self, things: &[(&str, String)]) -> Result<()> {
        let Some(comm) = self.0 else { return Ok(()) };
        let (own, mut all) =
            (things.iter().map(|(_, value)| format!("{value}\n")).collect::<String>(), Vec::new());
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

/// The ranks, for a grower's collectives.
pub(super) struct DevicePeers<'a>(pub Option<&'a mut DeviceCommunicator>);

impl DevicePeers<'_> {
    pub(super) fn host(&self) -> Peers<'_> {
        Peers(self.0.as_ref().map(|device| device.communicator()))
    }

    pub(super) fn all_reduce<T: Element>(&mut self, data: ViewMut<'_, T>, op: ReduceOp) -> Result<()> {
        self.0.as_mut().map_or(Ok(()), |device| device.all_reduce(data, op))
    }

    /// For work between two collectives: if it fails, the other ranks must not be left waiting.
    pub(super) fn or_end_job<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| self.0.iter().for_each(|device| device.communicator().fail(error)))
    }
}
