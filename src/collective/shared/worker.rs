//! The thread that polls a shared communicator's calls.

use std::{
    collections::{BTreeMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    rc::Rc,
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
        driver::{Running, SLICE, panicked},
    },
    buffers::Folding,
    call::Open,
    completion::{Lease, Promise},
};
use crate::{
    Error, Result,
    engine::{Engine, Invocation, Operation, Request, StagingPool},
};

type Begin<'a> = Box<dyn FnOnce(&Rc<Engine>, Rc<StagingPool>) -> Operation<'a> + Send + 'a>;

/// Operations of one lane run one after another. Different lanes move independently.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Collectives { group: u64 },
    Sends { group: u64, to: usize },
    Receives { group: u64, from: usize },
}

/// An operation that has not begun. The order of the fields drops its buffers before its promise.
pub(super) struct Queued<'a> {
    lane: Lane,
    begin: Begin<'a>,
    promise: Promise,
}

impl<'a> Queued<'a> {
    pub(super) fn new<B: Send + 'a>(
        invocation: Invocation,
        on_host: bool,
        lease: Lease<B>,
        open: Open<'a, B>,
        promise: Promise,
    ) -> Self {
        let group = invocation.group.id;
        let lane = match invocation.request {
            Request::Send { to } => Lane::Sends { group, to },
            Request::Recv { from } => Lane::Receives { group, from },
            _ => Lane::Collectives { group },
        };
        let begin = move |engine: &Rc<Engine>, staging| {
            let data = (lease, Folding { on_host, staging });
            Operation::owning(engine, invocation, false, data, |(lease, folding)| {
                open(lease.buffers(), folding).0
            })
        };
        Self { lane, begin: Box::new(begin), promise }
    }

    fn refuse(self, error: Error) {
        drop(self.begin);
        self.promise.keep(Err(error));
    }
}

pub(super) enum Order {
    Run(Vec<Queued<'static>>),
    Fail(Error),
}

pub(super) struct Worker {
    running: Vec<Running<'static, (Lane, Promise)>>,
    /// For each lane that is in use, the operations that wait their turn.
    lanes: BTreeMap<Lane, VecDeque<Queued<'static>>>,
    /// Operations whose turn has come.
    ready: VecDeque<Queued<'static>>,
    staging: Rc<StagingPool>,
    closed: Arc<AtomicBool>,
    /// Once the handles are gone: when that was, or when it last looked for calls that it can never answer.
    orphaned: Option<Instant>,
    /// A failure that no call has returned yet.
    unreported: Option<Error>,
    comm: Communicator,
}

impl Worker {
    pub(super) fn new(comm: Communicator, closed: Arc<AtomicBool>) -> Self {
        let (running, lanes, ready, staging) = Default::default();
        closed.store(comm.is_closed(), SeqCst);
        Self { running, lanes, ready, staging, closed, orphaned: None, unreported: None, comm }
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
            if let Err(error) =
                stepped.unwrap_or_else(|payload| Err(panicked(self.comm.group.job_rank(), &*payload)))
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

    fn accept(&mut self, queued: Queued<'static>) {
        if let Err(closed) = self.comm.rank.driver.borrow().engine() {
            return queued.refuse(self.unreported.take().unwrap_or(closed));
        }
        if let Some(waiting) = self.lanes.get_mut(&queued.lane) {
            waiting.push_back(queued);
        } else {
            self.lanes.insert(queued.lane, VecDeque::new());
            self.ready.push_back(queued);
        }
    }

    fn step(&mut self) -> Result<()> {
        if self.lanes.is_empty() {
            return self.comm.abort_handle().check();
        }
        let mut driver = self.comm.rank.driver.borrow_mut();
        if !self.ready.is_empty() {
            let engine = driver.begin_call()?;
            while let Some(Queued { lane, begin, promise }) = self.ready.pop_front() {
                self.running.push(Running::new(begin(&engine, self.staging.clone()), (lane, promise)));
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
            promise.keep(outcome.expect("it is over"));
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
            match outcome {
                Some(outcome) => promise.keep(outcome),
                None => promise.fail(error.clone()),
            }
        }
        self.ready.drain(..).for_each(|queued| queued.refuse(error.clone()));
        for queued in std::mem::take(&mut self.lanes).into_values().flatten() {
            queued.refuse(Error::Closed { cause: Box::new(error.clone()) });
        }
    }
}
