//! A rank's handle on a group of ranks: who is in it, and its subgroups.

use std::time::Duration;

use super::{
    abort::AbortHandle,
    call::Call,
    caller::Caller,
    driver::{Driver, Poller},
};
use crate::{
    Algorithm, Error, Result,
    engine::{Engine, Group, Outcome, Request, Scope, Settings},
    transport::{Seat, TaggedTransport},
};

/// One rank's way to talk to a group of ranks.
///
/// Every rank of the group makes the same calls in the same order. A call returns when this rank's part is done. Clones
/// and groups share the rank's connections, and the rank leaves the job when the last of them is dropped.
///
/// `M` says who polls the calls. By default it is their [`Caller`], and the handle is not `Send`, because MPI's are not.
/// A [`SharedCommunicator`](crate::SharedCommunicator) has a thread for that.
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
/// A call's [buffers](crate::Source) are in host memory or on a device, and ranks may differ in that. On a device, sources
/// need the usage `COPY_SRC` and destinations `COPY_DST`. Such a call sees the work that was submitted before it, and work
/// submitted after it sees its result. Where only the root passes a buffer, the default handle takes a slice, so that the
/// others' `None` needs no type; for a device buffer there, use [`device`](Self::device).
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
#[derive(Clone, derive_more::Debug)]
#[debug("Communicator of rank {} among {:?}", scope.group.rank, scope.group.members)]
pub struct Communicator<M = Caller> {
    pub(super) scope: Scope,
    pub(super) local_rank: usize,
    pub(super) poller: M,
}

impl Communicator {
    pub(super) fn new(transport: Box<dyn TaggedTransport>, settings: Settings, timeout: Duration) -> Self {
        let Seat { rank, size, local_rank } = transport.seat();
        Self {
            scope: Scope::new(Group::world(rank, size).into()),
            local_rank,
            poller: Caller::new(Driver::new(Engine::new(transport, settings), timeout)),
        }
    }
}

impl<M: Poller> Communicator<M> {
    /// This rank's number in the group.
    pub fn rank(&self) -> usize {
        self.scope.group.rank
    }

    /// The number of ranks in the group.
    pub fn size(&self) -> usize {
        self.scope.group.size()
    }

    /// This rank's number among the job's ranks on its machine, for [`Gpu::for_local_rank`](crate::Gpu::for_local_rank).
    pub fn local_rank(&self) -> usize {
        self.local_rank
    }

    /// The same group, reducing with `algorithm`. Without this, ringfold chooses; see [`Algorithm`].
    #[must_use]
    pub fn with_algorithm(&self, algorithm: Algorithm) -> Self {
        self.with_scope(Scope { algorithm: Some(algorithm), ..self.scope.clone() })
    }

    /// The same group, in which the CPU folds device buffers or, as by default, WGSL does. The CPU is faster on software
    /// adapters, whose buffers it maps directly. It has the built-in operators only, and no other thread may use a call's
    /// buffers meanwhile. Its waits for the device keep the [`Gpu`](crate::Gpu)'s timeout, cannot be aborted, and hold up
    /// the rank's other calls.
    #[must_use]
    pub fn fold_on_host(&self, host_fold: bool) -> Self {
        self.with_scope(Scope { host_fold, ..self.scope.clone() })
    }

    /// A handle with which another thread can cancel this rank's calls.
    pub fn abort_handle(&self) -> AbortHandle {
        self.poller.abort_handle().clone()
    }

    /// Whether this rank has met a failure that ends the job. After a bad argument, it has not.
    pub fn is_closed(&self) -> bool {
        self.poller.is_closed()
    }

    /// Returns once every rank has entered.
    pub fn barrier(&self) -> Result<()> {
        self.agree(Ok(()))
    }

    /// Cuts the ranks into groups of `size` whose members are `stride` apart, and returns this
    /// rank's. Among 4 ranks, `group(1, 2)` gives {0, 1} and {2, 3}, and `group(2, 2)` gives {0, 2}
    /// and {1, 3}. Every rank calls it, and the product of the two must divide the number of ranks.
    pub fn group(&self, stride: usize, size: usize) -> Result<Self> {
        Ok(self.subgroup(self.run(self.scope.without_data(Request::Group { stride, size }, Ok(())))?))
    }

    /// Returns the group of the ranks that pass the same `color`, ordered by `key` and then by rank.
    /// Every rank calls it.
    pub fn split(&self, color: usize, key: usize) -> Result<Self> {
        Ok(self.subgroup(self.run(self.scope.without_data(Request::Split { color, key }, Ok(())))?))
    }

    /// A barrier at which any rank's error becomes an error on every rank. The job goes on.
    pub(crate) fn agree(&self, checked: Result<()>) -> Result<()> {
        self.run(self.scope.without_data(Request::Barrier, checked)).map(drop)
    }

    /// Ends the job for everyone.
    pub(crate) fn fail(&self, error: &Error) {
        self.poller.fail(error);
    }

    pub(crate) fn group_id(&self) -> u64 {
        self.scope.group.id
    }

    /// A member's rank in the whole job.
    pub(crate) fn job_rank(&self, member: usize) -> usize {
        self.scope.group.members[member]
    }

    pub(super) fn run<T>(&self, call: Call<'_, T>) -> Result<Outcome> {
        self.poller.run(call.invocations)
    }

    pub(super) fn subgroup(&self, outcome: Outcome) -> Self {
        self.with_scope(Scope { group: outcome.into_group(), ..self.scope.clone() })
    }

    pub(super) fn with_scope(&self, scope: Scope) -> Self {
        Self { scope, local_rank: self.local_rank, poller: self.poller.clone() }
    }
}
