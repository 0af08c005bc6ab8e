//! A rank's handle on a group of ranks: who is in it, and its subgroups.

use std::{
    cell::{Cell, RefCell},
    fmt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    rc::Rc,
};

use super::{
    AbortHandle, DeviceCommunicator,
    call::Turn,
    endpoint::{Endpoint, panicked},
    job::Settings,
    signature::{Signature, hash_numbers},
};
use crate::{Algorithm, Error, Gpu, Result, schedule::Collective, transport::Carrier};

/// One rank's way to talk to a group of ranks, with the collectives over host memory.
///
/// Every rank of the group makes the same calls in the same order. A call returns when this rank's
/// part is done. Clones, groups and device communicators share the rank's connections, and the rank
/// leaves the job when the last of them is dropped. They are not `Send`, because MPI's are not: join the
/// job on the thread that will make the calls.
///
/// ```
/// use ringfold::ReduceOp;
/// let sums = ringfold::run_threads(4, |comm| {
///     let pair = comm.group(1, 2)?;
///     let mut values = [comm.rank() as f64];
///     pair.all_reduce(&mut values, ReduceOp::Sum)?;
///     Ok(values[0])
/// })?;
/// assert_eq!(sums, [1.0, 1.0, 5.0, 5.0]);
/// # Ok::<(), ringfold::Error>(())
/// ```
///
/// # Errors
///
/// Every collective can fail in two ways.
///
/// - **Bad arguments** on any rank fail the call on all of them, and nothing is written. That rank
///   gets the cause and the others [`Error::PeerRefused`]. The communicator still works.
/// - **Anything else ends the job**, in every group: [`Error::CallMismatch`], [`Error::PeerFailed`],
///   [`Error::PeerLeft`], [`Error::Timeout`], [`Error::Aborted`] or a failed device. The destination
///   then holds anything, a separate source is intact, and later calls give [`Error::Closed`].
#[derive(Clone)]
pub struct Communicator {
    rank: Rc<Rank>,
    pub(super) group: Rc<Group>,
    algorithm: Algorithm,
}

struct Rank {
    endpoint: RefCell<Endpoint>,
    abort: AbortHandle,
    local_rank: usize,
    settings: Settings,
}

pub(super) struct Group {
    /// Each member's rank in the whole job.
    pub members: Vec<usize>,
    /// This rank's index among the members.
    pub rank: usize,
    /// The same on all members; 0 for the whole job.
    id: u64,
    calls: Cell<u64>,
}

impl Communicator {
    pub(super) fn new(transport: Box<dyn Carrier>, settings: Settings) -> Self {
        let group = Group {
            members: (0..transport.size()).collect(),
            rank: transport.rank(),
            id: 0,
            calls: Cell::new(0),
        };
        let local_rank = transport.local_rank();
        let endpoint = Endpoint::new(transport, settings.timeout);
        let rank =
            Rank { abort: endpoint.abort.clone(), endpoint: RefCell::new(endpoint), local_rank, settings };
        Self { rank: Rc::new(rank), group: Rc::new(group), algorithm: Algorithm::default() }
    }

    /// This rank's number in the group.
    pub fn rank(&self) -> usize {
        self.group.rank
    }

    /// The number of ranks in the group.
    pub fn size(&self) -> usize {
        self.group.members.len()
    }

    /// This rank's number among the job's ranks on its machine, for [`Gpu::for_local_rank`].
    pub fn local_rank(&self) -> usize {
        self.rank.local_rank
    }

    /// The collectives over buffers of `gpu`. Keep the result: it owns the staging buffers.
    pub fn device(&self, gpu: &Gpu) -> DeviceCommunicator {
        DeviceCommunicator::new(self.clone(), gpu.clone())
    }

    /// The same group, reducing with `algorithm`.
    #[must_use]
    pub fn with_algorithm(&self, algorithm: Algorithm) -> Self {
        Self { algorithm, ..self.clone() }
    }

    /// A handle with which another thread can cancel this rank's calls.
    pub fn abort_handle(&self) -> AbortHandle {
        self.rank.abort.clone()
    }

    /// Whether this rank has met a failure that ends the job. After a bad argument, it has not.
    pub fn is_closed(&self) -> bool {
        self.rank.endpoint.try_borrow_mut().is_ok_and(|mut endpoint| endpoint.transport().is_err())
    }

    /// A barrier at which any rank's error becomes an error on every rank. The job goes on.
    pub(crate) fn agree(&self, outcome: Result<()>) -> Result<()> {
        self.turn(Collective::Barrier, |turn| turn.agree_on(outcome.map(|()| Signature::default())))
    }

    /// A member's rank in the whole job.
    pub(crate) fn job_rank(&self, member: usize) -> usize {
        self.group.members[member]
    }

    /// Returns once every rank has entered.
    ///
    /// # Errors
    /// See [`Communicator`].
    pub fn barrier(&self) -> Result<()> {
        self.turn(Collective::Barrier, |turn| turn.agree_on(Ok(Signature::default())))
    }

    /// Cuts the ranks into groups of `size` whose members are `stride` apart, and returns this
    /// rank's. Among 4 ranks, `group(1, 2)` gives {0, 1} and {2, 3}, and `group(2, 2)` gives {0, 2}
    /// and {1, 3}. Every rank calls it.
    ///
    /// # Errors
    /// [`Error::InvalidGrouping`] unless both are positive and their product divides the number of
    /// ranks. See also [`Communicator`].
    pub fn group(&self, stride: usize, size: usize) -> Result<Self> {
        let ranks = self.size();
        let tiles = stride.checked_mul(size).is_some_and(|block| block > 0 && ranks.is_multiple_of(block));
        let signature = Signature { count: size as u64, root: stride as u64, ..Signature::default() };
        self.turn(Collective::Group, |turn| {
            turn.agree_on(if tiles {
                Ok(signature)
            } else {
                Err(Error::InvalidGrouping { ranks, stride, size })
            })
        })?;
        let first = self.rank() - self.rank() % (stride * size) + self.rank() % stride;
        Ok(self.subgroup((0..size).map(|member| first + member * stride).collect()))
    }

    /// Returns the group of the ranks that pass the same `color`, ordered by `key` and then by rank.
    /// Every rank calls it.
    ///
    /// # Errors
    /// See [`Communicator`].
    pub fn split(&self, color: usize, key: usize) -> Result<Self> {
        let mut all = vec![[0; 2]; self.size()];
        self.all_gather(&[[color as u64, key as u64]], &mut all)?;
        let mut members: Vec<_> = (0..self.size()).filter(|&rank| all[rank][0] == color as u64).collect();
        members.sort_by_key(|&rank| all[rank][1]);
        Ok(self.subgroup(members))
    }

    fn subgroup(&self, members: Vec<usize>) -> Self {
        let group = Group {
            rank: members.iter().take_while(|&&member| member != self.rank()).count(),
            id: hash_numbers([self.group.id, self.group.calls.get(), members[0] as u64]),
            members: members.into_iter().map(|member| self.group.members[member]).collect(),
            calls: Cell::new(0),
        };
        Self { group: Rc::new(group), ..self.clone() }
    }

    /// Ends the job for everyone.
    pub(crate) fn fail(&self, error: &Error) {
        if let Ok(mut endpoint) = self.rank.endpoint.try_borrow_mut() {
            endpoint.fail(error);
        }
    }

    /// Makes one call. The inner error of `body` is a refusal that all ranks share; the outer one, or
    /// a panic, ends the job.
    pub(super) fn turn<R>(
        &self,
        collective: Collective,
        body: impl FnOnce(&mut Turn<'_>) -> Result<Result<R>>,
    ) -> Result<R> {
        let mut endpoint = self
            .rank
            .endpoint
            .try_borrow_mut()
            .map_err(|_| Error::invalid("a collective was called from inside another"))?;
        endpoint.transport()?;
        let sequence = self.group.calls.replace(self.group.calls.get() + 1);
        let heading = Signature {
            group: self.group.id,
            sequence,
            collective: collective as u64,
            ..Signature::default()
        };
        let mut turn = Turn {
            endpoint: &mut endpoint,
            group: &self.group,
            settings: &self.rank.settings,
            algorithm: self.algorithm,
            heading,
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            turn.endpoint.begin_call()?;
            let outcome = body(&mut turn)?;
            turn.endpoint.flush().map(|()| outcome)
        }));
        match outcome {
            Ok(outcome) => outcome.inspect_err(|error| endpoint.fail(error))?,
            Err(payload) => {
                endpoint.fail(&panicked(self.group.members[self.rank()], &*payload));
                resume_unwind(payload)
            }
        }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Communicator")
            .field("rank", &self.rank())
            .field("members", &self.group.members)
            .finish_non_exhaustive()
    }
}
