//! How a call's outcome and its buffers come back from the worker.

use std::{
    sync::{Arc, Condvar, Mutex, PoisonError},
    task::{Poll, Waker},
};

use crate::{Error, Result, engine::Outcome, sync::lock};

struct State {
    /// The operations that are not over: a send-and-receive has two.
    unfinished: usize,
    /// The first error, or else the last outcome.
    outcome: Result<Outcome>,
    waker: Option<Waker>,
}

pub(super) struct Completion {
    state: Mutex<State>,
    finished: Condvar,
}

impl Completion {
    pub(super) fn new<const N: usize>() -> (Arc<Self>, [Promise; N]) {
        let state = Mutex::new(State { unfinished: N, outcome: Ok(Outcome::default()), waker: None });
        let completion = Arc::new(Self { state, finished: Condvar::new() });
        (completion.clone(), std::array::from_fn(|_| Promise(Some(completion.clone()))))
    }

    pub(super) fn is_finished(&self) -> bool {
        lock(&self.state).unfinished == 0
    }

    /// Never unwinds, so a caller's borrows outlast the operations.
    pub(super) fn wait(&self) -> Result<Outcome> {
        let waited = self.finished.wait_while(lock(&self.state), |state| state.unfinished > 0);
        waited.unwrap_or_else(PoisonError::into_inner).take()
    }

    pub(super) fn poll(&self, waker: &Waker) -> Poll<Result<Outcome>> {
        let mut state = lock(&self.state);
        if state.unfinished == 0 {
            return Poll::Ready(state.take());
        }
        state.waker = Some(waker.clone());
        Poll::Pending
    }

    fn finish_one(&self, outcome: Result<Outcome>) {
        let mut state = lock(&self.state);
        state.outcome = state.take().and(outcome);
        state.unfinished -= 1;
        if state.unfinished == 0 {
            let waker = state.waker.take();
            drop(state);
            self.finished.notify_all();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl State {
    fn take(&mut self) -> Result<Outcome> {
        std::mem::replace(&mut self.outcome, Ok(Outcome::default()))
    }
}

/// The duty to report on one operation. Whatever holds that operation's buffers must be dropped first.
pub(super) struct Promise(Option<Arc<Completion>>);

impl Promise {
    pub(super) fn keep(mut self, outcome: Result<Outcome>) {
        if let Some(completion) = self.0.take() {
            completion.finish_one(outcome);
        }
    }

    /// Reports the end of the job. That outweighs a refusal of the call's other half.
    pub(super) fn fail(self, error: Error) {
        self.0.iter().for_each(|completion| _ = lock(&completion.state).take());
        self.keep(Err(error));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if let Some(completion) = self.0.take() {
            completion.finish_one(Err(Error::other("the communicator's thread panicked")));
        }
    }
}

/// Buffers that go back to their [`Ticket`] when this is dropped, however the operation ended.
pub(super) struct Lease<B> {
    buffers: Option<B>,
    home: Arc<Mutex<Option<B>>>,
}

pub(super) struct Ticket<B>(Arc<Mutex<Option<B>>>);

impl<B> Lease<B> {
    pub(super) fn new(buffers: B) -> (Self, Ticket<B>) {
        let home = Arc::new(Mutex::new(None));
        (Self { buffers: Some(buffers), home: home.clone() }, Ticket(home))
    }

    pub(super) fn buffers(&mut self) -> &mut B {
        self.buffers.as_mut().expect("only the drop takes them")
    }
}

impl<B> Drop for Lease<B> {
    fn drop(&mut self) {
        *lock(&self.home) = self.buffers.take();
    }
}

impl<B> Ticket<B> {
    /// For a call that has finished.
    pub(super) fn redeem(self) -> B {
        lock(&self.0).take().expect("a lease ends before its promise is kept")
    }
}
