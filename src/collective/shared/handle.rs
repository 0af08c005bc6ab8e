//! A handle that any thread may use, and how its calls reach the worker.

use std::{fmt, sync::Arc, thread};

use super::{
    super::{
        abort::{AbortHandle, Witness},
        communicator::Communicator,
    },
    buffers::{Destination, Operator, Source},
    call::{self, Call},
    completion::{Completion, Lease, Promise, Ticket},
    pending::{Failed, Pending},
    threads::{Inbox, Joined, Threads},
    worker::{Order, Queued},
};
use crate::{
    Algorithm, Error, Result,
    engine::{Group, Invocation, Outcome, Request},
};

/// A communicator that is `Send + Sync + Clone`, for host and device memory, with calls that need not block.
///
/// Get one from [`local_ranks`](crate::local_ranks), [`join_shared`](crate::join_shared) or
/// [`join_with`](Self::join_with). Each call of [`Communicator`] is here twice, with the same lengths, results and
/// errors: under its own name it borrows its buffers and blocks, and as `start_…` it takes them and returns a
/// [`Pending`] call at once. Ranks may mix both forms, and both kinds of communicator.
///
/// ```
/// use ringfold::{Gpu, ReduceOp};
/// let ranks = ringfold::local_ranks(4)?;
/// let mut pending = Vec::new();
/// for rank in &ranks {
///     let gpu = Gpu::for_local_rank(rank.local_rank())?;
///     pending.push(rank.start_all_reduce(gpu.upload(&[rank.rank() as u32, 10])?, ReduceOp::Sum));
/// }
/// for call in pending {
///     assert_eq!(call.wait()?.to_vec()?, [6, 40]);
/// }
/// # Ok::<(), ringfold::Error>(())
/// ```
///
/// - **Order.** The collectives of one group run in the order in which they were started, which must be the same on
///   every rank. So give each thread or task that makes calls a group of its own: `split(0, 0)` makes a new group of
///   the same ranks. Different groups move independently, and so do the sends to, and receives from, each peer.
/// - **Devices.** A call runs on the device of its buffers. It sees the work that was submitted before it was
///   started, and work submitted after it has finished sees its result.
/// - **The thread.** Each rank has one, which moves its calls and sleeps while there are none. Operators run there,
///   and one that panics ends the job with [`Error::PeerFailed`].
/// - **Leaving.** A rank leaves the job when its last handle is gone and its calls are over. Dropping the last handle
///   or pending call waits for that. Among local ranks it is the last of the whole job that waits, and it cancels
///   any calls that are still under way. A panic that drops any handle or pending call ends the job.
#[derive(Clone)]
pub struct SharedCommunicator {
    /// First, so that the worker knows its news before it learns that the handles are gone.
    _witness: Witness,
    inbox: Arc<Inbox>,
    group: Arc<Group>,
    algorithm: Option<Algorithm>,
    host_fold: bool,
    /// Last, since it waits for a worker that ends only when its inbox is gone.
    threads: Arc<Threads>,
}

/// The operations of one call, and how its buffers come back once they are over.
pub(super) struct Prepared<'a, B> {
    operations: Vec<Queued<'a>>,
    completion: Arc<Completion>,
    redeem: Box<dyn FnOnce() -> B + Send + Sync + 'a>,
}

impl SharedCommunicator {
    /// Starts the rank's thread, and calls `join` there. So any transport will do, one that is not `Send` too.
    ///
    /// ```
    /// use ringfold::{Job, SharedCommunicator};
    /// let job = Job::new().timeout(std::time::Duration::from_secs(10));
    /// let comm = SharedCommunicator::join_with(move || job.join())?;
    /// comm.barrier()?;
    /// # Ok::<(), ringfold::Error>(())
    /// ```
    ///
    /// That thread makes all of ringfold's MPI calls. If the application has started MPI itself, it needs
    /// `MPI_THREAD_SERIALIZED`, or `MPI_THREAD_MULTIPLE` to call MPI meanwhile.
    ///
    /// # Errors
    /// That of `join`.
    pub fn join_with(join: impl FnOnce() -> Result<Communicator> + Send + 'static) -> Result<Self> {
        let mut threads = Threads::default();
        let joined = threads.spawn(join)?;
        Ok(Self::new(joined, Arc::new(threads)))
    }

    /// For all the ranks of a job.
    pub(crate) fn spawn_all(
        joins: impl Iterator<Item: FnOnce() -> Result<Communicator> + Send + 'static>,
    ) -> Result<Vec<Self>> {
        let mut threads = Threads::default();
        let ranks: Vec<_> = joins.map(|join| threads.spawn(join)).collect::<Result<_>>()?;
        threads.abort_at_end = ranks.iter().map(|rank| rank.inbox.abort.clone()).collect();
        let threads = Arc::new(threads);
        Ok(ranks.into_iter().map(|rank| Self::new(rank, threads.clone())).collect())
    }

    fn new(Joined { inbox, group, algorithm }: Joined, threads: Arc<Threads>) -> Self {
        Self {
            _witness: Witness(inbox.abort.clone()),
            inbox: Arc::new(inbox),
            group,
            algorithm,
            host_fold: false,
            threads,
        }
    }

    /// This rank's number in the group.
    pub fn rank(&self) -> usize {
        self.group.rank
    }

    /// The number of ranks in the group.
    pub fn size(&self) -> usize {
        self.group.size()
    }

    /// This rank's number among the job's ranks on its machine, for [`Gpu::for_local_rank`](crate::Gpu::for_local_rank).
    pub fn local_rank(&self) -> usize {
        self.inbox.local_rank
    }

    /// The same group, reducing with `algorithm`. Without this, ringfold chooses; see [`Algorithm`].
    #[must_use]
    pub fn with_algorithm(&self, algorithm: Algorithm) -> Self {
        Self { algorithm: Some(algorithm), ..self.clone() }
    }

    /// The same group, with the choice of
    /// [`DeviceCommunicator::fold_on_host`](crate::DeviceCommunicator::fold_on_host). While such a call waits for
    /// its device, the rank's other calls wait too.
    #[must_use]
    pub fn fold_on_host(&self, host_fold: bool) -> Self {
        Self { host_fold, ..self.clone() }
    }

    /// A handle that cancels all of this rank's calls, and ends the job.
    pub fn abort_handle(&self) -> AbortHandle {
        self.inbox.abort.clone()
    }

    /// Whether this rank has met a failure that ends the job. After a bad argument, it has not.
    pub fn is_closed(&self) -> bool {
        self.inbox.is_closed()
    }

    /// A barrier at which any rank's error becomes an error on every rank. The job goes on.
    pub(crate) fn agree(&self, checked: Result<()>) -> Result<()> {
        self.run_prepared(self.prepare(call::without_data(Request::Barrier), checked)).map(drop)
    }

    pub(crate) fn group_id(&self) -> u64 {
        self.group.id
    }

    /// A member's rank in the whole job.
    pub(crate) fn job_rank(&self, member: usize) -> usize {
        self.group.members[member]
    }

    /// Ends the job for everyone.
    pub(crate) fn fail(&self, error: &Error) {
        self.inbox.post(Order::Fail(error.clone()));
    }

    pub(super) fn subgroup(&self, outcome: Outcome) -> Self {
        Self { group: outcome.into_group(), ..self.clone() }
    }

    fn queued<'a, B: Send + 'a>(
        &self,
        invocation: Invocation,
        call: Call<'a, B>,
        promise: Promise,
    ) -> (Queued<'a>, Ticket<B>) {
        self.inbox.abort.clear_last_error();
        let (lease, ticket) = Lease::new(call.buffers);
        (Queued::new(invocation, self.host_fold, lease, call.open, promise), ticket)
    }

    /// An error in `checked` is this rank's refusal.
    pub(super) fn prepare<'a, B: Send + 'a>(
        &self,
        call: Call<'a, B>,
        checked: Result<()>,
    ) -> Prepared<'a, B> {
        let (completion, [promise]) = Completion::new();
        let invocation =
            Invocation { checked, ..Invocation::new(&self.group, self.algorithm, call.request.clone()) };
        let (queued, ticket) = self.queued(invocation, call, promise);
        Prepared { operations: vec![queued], completion, redeem: Box::new(|| ticket.redeem()) }
    }

    pub(super) fn prepare_send_recv<'a, S: Source + 'a, D: Destination<Op = S::Op> + 'a>(
        &self,
        src: S,
        to: usize,
        dst: D,
        from: usize,
    ) -> Prepared<'a, (S, D)> {
        let (completion, [first, second]) = Completion::new();
        let [send, recv] =
            Invocation::send_recv(&self.group, to, from, S::Op::check_halves(src.source(), dst.source()));
        let (send, src) = self.queued(send, call::reading(Request::Send { to }, src), first);
        let (recv, dst) = self.queued(recv, call::writing(Request::Recv { from }, None, dst), second);
        Prepared {
            operations: vec![send, recv],
            completion,
            redeem: Box::new(|| (src.redeem(), dst.redeem())),
        }
    }

    pub(super) fn run_prepared<'a, B>(&self, prepared: Prepared<'a, B>) -> Result<Outcome> {
        if thread::current().id() == self.inbox.thread().id() {
            return Err(Error::invalid("a collective was called from inside another"));
        }
        // SAFETY: only the lifetime changes. The worker drops all that an operation borrows before it keeps or
        // drops that operation's promise, and nothing from here to the end of the wait for the promises unwinds.
        let operations =
            unsafe { std::mem::transmute::<Vec<Queued<'a>>, Vec<Queued<'static>>>(prepared.operations) };
        self.inbox.post(Order::Run(operations));
        prepared.completion.wait()
    }

    /// `output` makes the result from the buffers.
    pub(super) fn start_prepared<B: 'static, T>(
        &self,
        Prepared { operations, completion, redeem }: Prepared<'static, B>,
        output: impl FnOnce(B, Outcome) -> T + Send + Sync + 'static,
    ) -> Pending<B, T> {
        self.inbox.post(Order::Run(operations));
        let finish = move |outcome| match outcome {
            Ok(outcome) => Ok(output(redeem(), outcome)),
            Err(error) => Err(Failed { error, buffers: redeem() }),
        };
        let (worker, _threads) = (self.inbox.thread().id(), self.threads.clone());
        Pending {
            _witness: Witness(self.abort_handle()),
            completion,
            finish: Some(Box::new(finish)),
            worker,
            _threads,
        }
    }
}

impl fmt::Debug for SharedCommunicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedCommunicator")
            .field("rank", &self.rank())
            .field("members", &self.group.members)
            .finish_non_exhaustive()
    }
}
