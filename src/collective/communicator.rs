//! A rank's handle on a group of ranks: who is in it, and its subgroups.

use std::{
    cell::{Cell, RefCell},
    fmt,
    ops::Deref,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use super::{
    abort::AbortHandle,
    driver::{Driver, Running, panicked},
};
use crate::{
    Algorithm, Error, Result,
    engine::{Arguments, Engine, Group, HostArguments, Invocation, Operation, Outcome, Request, Settings},
    last_error,
    transport::TaggedTransport,
};

/// One rank's way to talk to a group of ranks, with the collectives over host memory.
///
/// Every rank of the group makes the same calls in the same order. A call returns when this rank's
/// part is done. Clones, groups and device communicators share the rank's connections, and the rank
/// leaves the job when the last of them is dropped. They are not `Send`, because MPI's are not: join the
/// job on the thread that will make the calls, or use a [`SharedCommunicator`](crate::SharedCommunicator).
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
///   gets the cause and the others [`Error::PeerRefused`]. The communicator still works. But a send or a receive that
///   names no peer of the group ends the job, unless it is a `send_recv` between two ranks: nobody could tell the rank that waits for it.
/// - **Anything else ends the job**, in every group: [`Error::CallMismatch`], [`Error::PeerFailed`],
///   [`Error::PeerLeft`], [`Error::Timeout`], [`Error::Aborted`] or a failed device. The destination
///   then holds anything, a separate source is intact, and later calls give [`Error::Closed`].
#[derive(Clone)]
pub struct Communicator {
    pub(super) rank: RankHandle,
    pub(super) group: Arc<Group>,
    pub(super) algorithm: Option<Algorithm>,
}

pub(super) struct Rank {
    /// It is borrowed for the whole of a call.
    pub driver: RefCell<Driver>,
    abort: AbortHandle,
    local_rank: usize,
    /// Whether its runner catches a panic, and so can tell the others the message.
    pub is_supervised: Cell<bool>,
}

/// A panic that drops any of these ends the job, since a clone that outlives it would leave the others waiting.
#[derive(Clone)]
pub(super) struct RankHandle(Rc<Rank>);

impl Deref for RankHandle {
    type Target = Rank;

    fn deref(&self) -> &Rank {
        &self.0
    }
}

impl Drop for RankHandle {
    fn drop(&mut self) {
        if std::thread::panicking()
            && !self.is_supervised.get()
            && let Ok(mut driver) = self.driver.try_borrow_mut()
        {
            driver.fail(&Error::other("it panicked"));
        }
    }
}

impl Communicator {
    pub(super) fn new(transport: Box<dyn TaggedTransport>, settings: Settings, timeout: Duration) -> Self {
        let (group, local_rank) = (Group::world(transport.rank(), transport.size()), transport.local_rank());
        let abort = AbortHandle::new();
        let driver = RefCell::new(Driver::new(Engine::new(transport, settings), timeout, abort.clone()));
        let rank = RankHandle(Rc::new(Rank { driver, abort, local_rank, is_supervised: Cell::new(false) }));
        Self { rank, group: Arc::new(group), algorithm: None }
    }

    /// This rank's number in the group.
    pub fn rank(&self) -> usize {
        self.group.rank
    }

    /// The number of ranks in the group.
    pub fn size(&self) -> usize {
        self.group.members.len()
    }

    /// This rank's number among the job's ranks on its machine, for [`Gpu::for_local_rank`](crate::Gpu::for_local_rank).
    pub fn local_rank(&self) -> usize {
        self.rank.local_rank
    }

    /// The same group, reducing with `algorithm`. Without this, ringfold chooses; see [`Algorithm`].
    #[must_use]
    pub fn with_algorithm(&self, algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self.clone() }
    }

    /// A handle with which another thread can cancel this rank's calls.
    pub fn abort_handle(&self) -> AbortHandle {
        self.rank.abort.clone()
    }

    /// Whether this rank has met a failure that ends the job. After a bad argument, it has not.
    pub fn is_closed(&self) -> bool {
        self.rank.driver.try_borrow().is_ok_and(|driver| driver.engine().is_err())
    }

    /// A barrier at which any rank's error becomes an error on every rank. The job goes on.
    pub(crate) fn agree(&self, outcome: Result<()>) -> Result<()> {
        let invocation = Invocation { checked: outcome, ..self.invocation(Request::Barrier) };
        self.drive([(invocation, Box::new(HostArguments::none()))]).map(drop)
    }

    pub(crate) fn group_id(&self) -> u64 {
        self.group.id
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
        self.agree(Ok(()))
    }

    /// Cuts the ranks into groups of `size` whose members are `stride` apart, and returns this
    /// rank's. Among 4 ranks, `group(1, 2)` gives {0, 1} and {2, 3}, and `group(2, 2)` gives {0, 2}
    /// and {1, 3}. Every rank calls it.
    ///
    /// # Errors
    /// [`Error::InvalidGrouping`] unless both are positive and their product divides the number of
    /// ranks. See also [`Communicator`].
    pub fn group(&self, stride: usize, size: usize) -> Result<Self> {
        self.subgroup(Request::Group { stride, size })
    }

    /// Returns the group of the ranks that pass the same `color`, ordered by `key` and then by rank.
    /// Every rank calls it.
    ///
    /// # Errors
    /// See [`Communicator`].
    pub fn split(&self, color: usize, key: usize) -> Result<Self> {
        self.subgroup(Request::Split { color, key })
    }

    fn subgroup(&self, request: Request) -> Result<Self> {
        let outcome = self.call(request, Box::new(HostArguments::none()))?;
        Ok(Self { group: outcome.into_group(), ..self.clone() })
    }

    /// Ends the job for everyone.
    pub(crate) fn fail(&self, error: &Error) {
        if let Ok(mut driver) = self.rank.driver.try_borrow_mut() {
            driver.fail(error);
        }
    }

    fn invocation(&self, request: Request) -> Invocation {
        Invocation::new(&self.group, self.algorithm, request)
    }

    pub(super) fn call(&self, request: Request, arguments: Box<dyn Arguments + '_>) -> Result<Outcome> {
        self.drive([(self.invocation(request), arguments)])
    }

    /// Sends and receives at once. An error in `checked` is this rank's refusal of both.
    pub(super) fn call_both<'a>(
        &self,
        (to, sent): (usize, Box<dyn Arguments + 'a>),
        (from, received): (usize, Box<dyn Arguments + 'a>),
        checked: Result<()>,
    ) -> Result<()> {
        let [send, recv] = Invocation::send_recv(&self.group, to, from, checked);
        self.drive([(send, sent), (recv, received)]).map(drop)
    }

    /// Runs the operations of one call to their end, and returns the first refusal or else the last outcome.
    fn drive<const N: usize>(&self, parts: [(Invocation, Box<dyn Arguments + '_>); N]) -> Result<Outcome> {
        let mut driver = (self.rank.driver.try_borrow_mut())
            .map_err(|_| Error::invalid("a collective was called from inside another"))?;
        last_error::clear();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let engine = driver.begin_call()?;
            let mut calls = parts.map(|(invocation, arguments)| {
                Running::new(Operation::new(&engine, invocation, N == 1, arguments), ())
            });
            while !calls.iter().all(Running::is_over) {
                driver.step(&mut calls)?;
            }
            let outcomes = calls.into_iter().filter_map(|call| call.end().0);
            Ok(outcomes.fold(Ok(Outcome::default()), Result::and))
        }));
        match outcome {
            Ok(outcome) => outcome.inspect_err(|error| driver.fail(error))?,
            Err(payload) => {
                driver.fail(&panicked(self.group.job_rank(), &*payload));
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
