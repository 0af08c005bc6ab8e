//! The thread that polls a shared communicator's calls.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{Receiver, TryRecvError},
    },
    thread,
    time::Instant,
};

use super::{
    super::{
        communicator::Communicator,
        driver::{Running, SLICE},
    },
    promise::Promise,
};
use crate::{
    Error, Result,
    engine::{Invocation, Operation, Request},
};

/// Operations of one lane run one after another. Different lanes move independently.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Collectives { group: u64 },
    Sends { group: u64, to: usize },
    Receives { group: u64, from: usize },
}

/// An invocation that has not begun. The order of the fields drops its buffers before its promise.
pub(super) struct Queued {
    pub invocation: Invocation<'static>,
    pub promise: Promise,
}

// SAFETY: only the invocation's buffers are not known to be `Send`. `Source` is sealed, so they are handles on device memory,
// which are `Send`, or hold `Pod` values, which are nothing but bytes.
unsafe impl Send for Queued {}

impl Queued {
    fn lane(&self) -> Lane {
        let group = self.invocation.scope.group.id;
        match self.invocation.request {
            Request::Send { to } => Lane::Sends { group, to },
            Request::Recv { from } => Lane::Receives { group, from },
            _ => Lane::Collectives { group },
        }
    }

    fn refuse(self, error: Error) {
        drop(self.invocation);
        self.promise.keep(Ok(Err(error)));
    }
}

pub(super) enum Order {
    Run(Vec<Queued>),
    Fail(Error),
}

pub(super) struct Worker {
    running: Vec<Running<'static, (Lane, Promise)>>,
    /// For each lane that is in use, the operations that wait their turn.
    lanes: BTreeMap<Lane, VecDeque<Queued>>,
    /// Operations whose turn has come.
    ready: VecDeque<Queued>,
    closed: Arc<AtomicBool>,
    /// Once the handles are gone: when that was, or when it last looked for calls that it can never answer.
    orphaned: Option<Instant>,
    /// A failure that no call has returned yet.
    unreported: Option<Error>,
    comm: Communicator,
}

impl Worker {
    pub(super) fn new(comm: Communicator, closed: Arc<AtomicBool>) -> Self {
        let (running, lanes, ready) = Default::default();
        closed.store(comm.is_closed(), SeqCst);
        Self { running, lanes, ready, closed, orphaned: None, unreported: None, comm }
    }

    /// Returns once the handles are gone and every call is over. Whoever gives an order also unparks the thread.
    pub(super) fn run(mut self, orders: &Receiver<Order>) {
        loop {
            let is_orphaned = loop {
                match orders.try_recv() {
                    Ok(Order::Run(operations)) => {
                        operations.into_iter().for_each(|queued| self.accept(queued))
                    }
                    Ok(Order::Fail(error)) => {
                        self.fail(&error);
                        self.unreported = None;
                    }
                    Err(error) => break error == TryRecvError::Disconnected,
                }
            };
            if is_orphaned {
                self.orphaned.get_or_insert_with(Instant::now);
            }
            let was_idle = self.lanes.is_empty();
            let stepped = catch_unwind(AssertUnwindSafe(|| self.step()));
            if let Err(error) = stepped
                .unwrap_or_else(|payload| Err(Error::panicked(self.comm.scope.group.job_rank(), &*payload)))
            {
                self.fail(&error);
            }
            match (was_idle, is_orphaned) {
                (true, true) => return,
                // A step that waits may use up an unpark, so only a round that has made none may sleep.
                (true, false) => thread::park(),
                (false, _) => {}
            }
        }
    }

    fn accept(&mut self, queued: Queued) {
        if let Err(closed) = self.comm.poller.0.driver.borrow().engine() {
            return queued.refuse(self.unreported.take().unwrap_or(closed));
        }
        if let Some(waiting) = self.lanes.get_mut(&queued.lane()) {
            waiting.push_back(queued);
        } else {
            self.lanes.insert(queued.lane(), VecDeque::new());
            self.ready.push_back(queued);
        }
    }

    fn step(&mut self) -> Result<()> {
        if self.lanes.is_empty() {
            return self.comm.abort_handle().check();
        }
        let mut driver = self.comm.poller.0.driver.borrow_mut();
        if !self.ready.is_empty() {
            let engine = driver.begin_call()?;
            while let Some(queued) = self.ready.pop_front() {
                let owner = (queued.lane(), queued.promise);
                self.running.push(Running::new(Operation::new(&engine, queued.invocation, false), owner));
            }
        }
        if self.orphaned.is_some_and(|looked| looked.elapsed() > 5 * SLICE) {
            driver.check_unanswered(&self.running)?;
            self.orphaned = Some(Instant::now());
        }
        driver.step(&mut self.running)?;
        for call in self.running.extract_if(.., |call| call.is_over()) {
            let (outcome, (lane, promise)) = call.end();
            match self.lanes.get_mut(&lane).and_then(VecDeque::pop_front) {
                Some(next) => self.ready.push_back(next),
                None => _ = self.lanes.remove(&lane),
            }
            promise.keep(Ok(outcome.expect("it is over")));
        }
        Ok(())
    }

    /// Ends the job. Calls whose turn had come get the cause, and those behind them `Closed`.
    fn fail(&mut self, error: &Error) {
        if self.closed.swap(true, SeqCst) {
            return;
        }
        let ended: Vec<_> = self.running.drain(..).map(Running::end).collect();
        self.comm.fail(error);
        self.unreported = self.lanes.is_empty().then(|| error.clone());
        for (outcome, (_, promise)) in ended {
            promise.keep(outcome.ok_or_else(|| error.clone()));
        }
        self.ready.drain(..).for_each(|queued| queued.refuse(error.clone()));
        for queued in std::mem::take(&mut self.lanes).into_values().flatten() {
            queued.refuse(Error::Closed { cause: Box::new(error.clone()) });
        }
    }
}
