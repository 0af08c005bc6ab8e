//! A call that has been started.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
    thread::{self, ThreadId},
};

use super::{super::abort::Witness, promise::Completion, threads::Threads};
use crate::{Error, Result, engine::Outcome, sync::lock};

pub(super) type Finish<B, T> = Box<dyn FnOnce(Result<Outcome>) -> Result<T, Failed<B>> + Send + Sync>;

/// A call of a [`SharedCommunicator`](crate::SharedCommunicator) that is under way, and owns its buffers `B`.
/// It gives `T`, which is those buffers unless the call also has a result.
///
/// The call moves whether or not anyone looks. [`wait`](Self::wait) for it, poll
/// [`is_finished`](Self::is_finished), or `.await` it on any executor. If this is dropped or forgotten, the call
/// still completes for the other ranks.
#[derive(derive_more::Debug)]
#[must_use = "the buffers and any error come back through `wait` or `.await`"]
#[debug("Pending {{ is_finished: {} }}", self.is_finished())]
pub struct Pending<B, T = B> {
    pub(super) _witness: Witness,
    /// The mutex only makes this `Sync`.
    pub(super) completion: Mutex<Completion>,
    /// `None` once the future has given its output.
    pub(super) finish: Option<Finish<B, T>>,
    pub(super) worker: ThreadId,
    /// Last, since `finish` may hold a handle.
    pub(super) _threads: Arc<Threads>,
}

impl<B, T> Pending<B, T> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        lock(&self.completion).is_finished()
    }

    /// Blocks until this rank's part is done.
    ///
    /// # Errors
    /// Those of the [blocking call](crate::Communicator#errors), with the buffers.
    ///
    /// # Panics
    /// Inside an operator of the same rank, where it could never return.
    pub fn wait(self) -> Result<T, Failed<B>> {
        assert!(
            self.is_finished() || thread::current().id() != self.worker,
            "a call was waited for from inside another"
        );
        pollster::block_on(self)
    }
}

impl<B, T> Future for Pending<B, T> {
    type Output = Result<T, Failed<B>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = lock(&self.completion).outcome.as_mut().poll(context);
        outcome.map(|outcome| self.finish.take().expect("a pending call gives its output once")(outcome))
    }
}

/// The error of a [`Pending`] call, with the buffers that it was given. `?` turns it into an [`Error`].
#[derive(derive_more::Debug)]
#[non_exhaustive]
#[debug("Failed({error})")]
pub struct Failed<B> {
    /// What went wrong.
    pub error: Error,
    /// After a refusal they are unchanged. After any other error, a destination holds anything.
    pub buffers: B,
}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error
    }
}

impl<B> fmt::Display for Failed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B> std::error::Error for Failed<B> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.error.source()
    }
}
