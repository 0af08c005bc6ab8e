//! A handle that any thread may use, and how its calls reach the worker.

use std::{sync::Arc, thread};

use super::{
    super::{
        abort::{AbortHandle, Witness},
        call::{Call, Redeem},
        communicator::Communicator,
        driver::{Poller, Polls},
    },
    pending::{Failed, Pending},
    promise::Completion,
    threads::{Inbox, Threads},
    worker::{Order, Queued},
};
use crate::{
    Error, Result,
    engine::{Invocation, Outcome, Request},
};

/// A communicator that is `Send + Sync`, with calls that need not block.
///
/// Get one from [`local_ranks`](crate::local_ranks), [`join_shared`](crate::join_shared) or `join_with`. It has each call
/// twice: under its own name it borrows its buffers and blocks, and as `start_…` it takes them and returns a
/// [`Pending`] call at once. Ranks may mix both forms, and both kinds of communicator.
///
/// - **Order.** The collectives of one group run in the order in which they were started, which must be the same on
///   every rank. So give each thread or task that makes calls a group of its own: `split(0, 0)` makes a new group of
///   the same ranks. Different groups move independently, and so do the sends to, and receives from, each peer.
/// - **The thread.** Each rank has one, which moves its calls and sleeps while there are none. Operators run there,
///   and one that panics ends the job with [`Error::PeerFailed`].
/// - **Leaving.** A rank leaves the job when its last handle is gone and its calls are over. Dropping the last handle
///   or pending call waits for that. Among local ranks it is the last of the whole job that waits, and it cancels
///   any calls that are still under way. A panic that drops any handle or pending call ends the job.
pub type SharedCommunicator = Communicator<OwnThread>;

/// The [`Poller`] of a [`SharedCommunicator`]: a thread of the rank's own moves its calls along.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it is only ever a type parameter to users")]
pub struct OwnThread {
    /// First, so that the worker knows its news before it learns that the handles are gone.
    witness: Witness,
    inbox: Arc<Inbox>,
    /// Last, since it waits for a worker that ends only when its inbox is gone.
    threads: Arc<Threads>,
}

impl OwnThread {
    fn post(&self, invocations: Vec<Invocation<'static>>) -> Completion {
        self.inbox.abort.clear_last_error();
        let (completion, promises) = Completion::of_promises(invocations.len());
        let queued =
            invocations.into_iter().zip(promises).map(|(invocation, promise)| Queued { invocation, promise });
        self.inbox.post(Order::Run(queued.collect()));
        completion
    }
}

impl Poller for OwnThread {}

impl Polls for OwnThread {
    fn run<'a>(&self, invocations: Vec<Invocation<'a>>) -> Result<Outcome> {
        if thread::current().id() == self.inbox.thread().id() {
            return Err(Error::nested_call());
        }
        // SAFETY: only the lifetime changes. The worker drops an invocation before it keeps or drops its promise, and
        // nothing from the posting to the end of the wait for all the promises unwinds.
        let invocations =
            unsafe { std::mem::transmute::<Vec<Invocation<'a>>, Vec<Invocation<'static>>>(invocations) };
        pollster::block_on(self.post(invocations).outcome)
    }

    fn fail(&self, error: &Error) {
        self.inbox.post(Order::Fail(error.clone()));
    }

    fn is_closed(&self) -> bool {
        self.inbox.is_closed()
    }

    fn abort_handle(&self) -> &AbortHandle {
        &self.inbox.abort
    }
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
    pub fn join_with(join: impl FnOnce() -> Result<Communicator> + Send + 'static) -> Result<Self> {
        let mut threads = Threads::default();
        Ok(Self::on_thread(threads.spawn(join)?, Arc::new(threads)))
    }

    /// For all the ranks of a job.
    pub(crate) fn spawn_all(
        joins: impl Iterator<Item: FnOnce() -> Result<Communicator> + Send + 'static>,
    ) -> Result<Vec<Self>> {
        let mut threads = Threads::default();
        let ranks: Vec<_> = joins.map(|join| threads.spawn(join)).collect::<Result<_>>()?;
        threads.abort_at_end = ranks.iter().map(|rank| rank.poller.abort.clone()).collect();
        let threads = Arc::new(threads);
        Ok(ranks.into_iter().map(|rank| Self::on_thread(rank, threads.clone())).collect())
    }

    fn on_thread(
        Communicator { scope, local_rank, poller }: Communicator<Inbox>,
        threads: Arc<Threads>,
    ) -> Self {
        let poller = OwnThread { witness: Witness(poller.abort.clone()), inbox: Arc::new(poller), threads };
        Self { scope, local_rank, poller }
    }

    /// Starts [`barrier`](Self::barrier).
    pub fn start_barrier(&self) -> Pending<()> {
        self.start(self.scope.without_data(Request::Barrier, Ok(())), |(), _| ())
    }

    /// Starts [`group`](Self::group).
    pub fn start_group(&self, stride: usize, size: usize) -> Pending<(), Self> {
        self.start_subgroup(Request::Group { stride, size })
    }

    /// Starts [`split`](Self::split).
    pub fn start_split(&self, color: usize, key: usize) -> Pending<(), Self> {
        self.start_subgroup(Request::Split { color, key })
    }

    fn start_subgroup(&self, request: Request) -> Pending<(), Self> {
        let parent = self.clone();
        self.start(self.scope.without_data(request, Ok(())), move |(), outcome| parent.subgroup(outcome))
    }

    /// `output` makes the result from the buffers.
    pub(in crate::collective) fn start<R: Redeem + Send + Sync + 'static, T>(
        &self,
        Call { invocations, ticket }: Call<'static, R>,
        output: impl FnOnce(R::Buffers, Outcome) -> T + Send + Sync + 'static,
    ) -> Pending<R::Buffers, T> {
        let finish = move |outcome| match outcome {
            Ok(outcome) => Ok(output(ticket.redeem(), outcome)),
            Err(error) => Err(Failed { error, buffers: ticket.redeem() }),
        };
        Pending {
            _witness: self.poller.witness.clone(),
            completion: self.poller.post(invocations).into(),
            finish: Some(Box::new(finish)),
            worker: self.poller.inbox.thread().id(),
            _threads: self.poller.threads.clone(),
        }
    }
}
