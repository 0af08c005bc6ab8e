//! Polling a rank's calls on the thread that makes them.

use std::{
    cell::{Cell, RefCell},
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    rc::Rc,
};

use super::{
    abort::AbortHandle,
    driver::{Driver, Poller, Polls, Running},
};
use crate::{
    Error, Result,
    engine::{Invocation, Operation, Outcome},
    last_error,
};

/// The [`Poller`] of an ordinary communicator: the thread that makes a call moves it along.
#[derive(Clone)]
#[expect(missing_debug_implementations, reason = "it is only ever a type parameter to users")]
pub struct Caller(pub(super) Rc<Rank>);

pub(super) struct Rank {
    /// It is borrowed for the whole of a call.
    pub driver: RefCell<Driver>,
    abort: AbortHandle,
    /// Whether its runner catches a panic, and so can tell the others the message.
    pub is_supervised: Cell<bool>,
}

impl Caller {
    pub(super) fn new(driver: Driver) -> Self {
        Self(Rc::new(Rank {
            abort: driver.abort.clone(),
            driver: driver.into(),
            is_supervised: false.into(),
        }))
    }
}

/// A panic that drops any handle ends the job, since a clone that outlives it would leave the others waiting.
impl Drop for Caller {
    fn drop(&mut self) {
        if std::thread::panicking() && !self.0.is_supervised.get() {
            self.fail(&Error::other("it panicked"));
        }
    }
}

impl Poller for Caller {}

impl Polls for Caller {
    fn run(&self, invocations: Vec<Invocation<'_>>) -> Result<Outcome> {
        let mut driver = self.0.driver.try_borrow_mut().map_err(|_| Error::nested_call())?;
        last_error::clear();
        let exclusive = invocations.len() == 1;
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let engine = driver.begin_call()?;
            let begin = |invocation| Running::new(Operation::new(&engine, invocation, exclusive), ());
            let mut calls: Vec<_> = invocations.into_iter().map(begin).collect();
            while !calls.iter().all(Running::is_over) {
                driver.step(&mut calls)?;
            }
            let outcomes = calls.into_iter().filter_map(|call| call.end().0);
            Ok(outcomes.fold(Ok(Outcome::default()), Result::and))
        }));
        match outcome {
            Ok(outcome) => outcome.inspect_err(|error| driver.fail(error))?,
            Err(payload) => {
                let error = Error::panicked(driver.rank, &*payload);
                driver.fail(&error);
                resume_unwind(payload)
            }
        }
    }

    fn fail(&self, error: &Error) {
        if let Ok(mut driver) = self.0.driver.try_borrow_mut() {
            driver.fail(error);
        }
    }

    fn is_closed(&self) -> bool {
        self.0.driver.try_borrow().is_ok_and(|driver| driver.engine().is_err())
    }

    fn abort_handle(&self) -> &AbortHandle {
        &self.0.abort
    }
}
