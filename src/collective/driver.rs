//! Polls a rank's operations. The clock, the sleeping and the ending of a job are all here.

use std::{
    rc::Rc,
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use super::{abort::AbortHandle, roll_call::RollCall};
use crate::{
    Error, Result,
    engine::{Context, Engine, Invocation, Operation, Outcome},
    transport::brief,
};

/// A wait spins for this long, then yields the core until `YIELD`, and then sleeps.
const SPIN: Duration = Duration::from_micros(2);
const YIELD: Duration = Duration::from_micros(500);

/// Sleeps end this often to look for an abort, and calls that move look this often for news.
pub(super) const SLICE: Duration = Duration::from_millis(20);

/// The longest sleep that other threads' new calls cannot interrupt.
const SHARED_SLICE: Duration = Duration::from_millis(1);

/// No sleep ends for both the device and the network, so a wait for both looks at each this often.
const DEVICE_SLICE: Duration = Duration::from_micros(250);

/// A rank that fails just after a call must not fail that call on ranks that are still finishing it.
/// So news of a failure takes effect only once nothing has moved for this long.
const GRACE: Duration = Duration::from_millis(100);

/// Polling this many calls takes about as long as yielding the core once.
const CALLS_PER_YIELD: usize = 16;

/// Who polls a [`Communicator`](crate::Communicator)'s calls: their [`Caller`](crate::Caller), or the rank's
/// [`OwnThread`](crate::OwnThread). This trait is sealed.
#[expect(private_bounds, reason = "that seals it")]
pub trait Poller: Polls {}

pub(super) trait Polls: Clone {
    /// Runs the invocations of one call to their end, and returns the first refusal or else the last outcome.
    fn run(&self, invocations: Vec<Invocation<'_>>) -> Result<Outcome>;
    /// Ends the job for everyone.
    fn fail(&self, error: &Error);
    fn is_closed(&self) -> bool;
    fn abort_handle(&self) -> &AbortHandle;
}

/// An operation and its deadline. `owner` is dropped after the operation.
pub(super) struct Running<'a, O = ()> {
    operation: Operation<'a>,
    still_since: Option<Instant>,
    /// Once it is over. An error here is a refusal.
    outcome: Option<Result<Outcome>>,
    owner: O,
}

impl<'a, O> Running<'a, O> {
    pub(super) fn new(operation: Operation<'a>, owner: O) -> Self {
        Self { operation, still_since: None, outcome: None, owner }
    }

    pub(super) fn is_over(&self) -> bool {
        self.outcome.is_some()
    }

    /// Drops the operation, and gives its outcome if it was over.
    pub(super) fn end(self) -> (Option<Result<Outcome>>, O) {
        drop(self.operation);
        (self.outcome, self.owner)
    }

    fn context(&self) -> &Context {
        &self.operation.context
    }

    /// Returns whether it moved.
    fn poll(&mut self) -> Result<bool> {
        if let Poll::Ready(outcome) = self.operation.poll() {
            self.outcome = Some(outcome?);
        }
        let moved = self.context().take_progress() || self.is_over();
        self.still_since = self.still_since.filter(|_| !moved);
        Ok(moved)
    }
}

fn unfinished<'r, 'a, O>(calls: &'r [Running<'a, O>]) -> impl Iterator<Item = &'r Running<'a, O>> + Clone {
    calls.iter().filter(|call| !call.is_over())
}

/// A time in which no operation has moved.
#[derive(Clone, Copy)]
struct Wait {
    began: Instant,
    /// When the transport last moved a byte.
    moved: Instant,
}

pub(super) struct Driver {
    /// Or the failure that ended the job.
    engine: Result<Rc<Engine>>,
    pub rank: usize,
    timeout: Duration,
    pub abort: AbortHandle,
    wait: Option<Wait>,
    /// The transport's count of progress, and when stalled calls last looked at that and at the roll call.
    progress: u64,
    looked: Instant,
    /// When a new call last asked the transport for news. New calls must not keep stalled ones from looking.
    asked: Instant,
    roll_call: RollCall,
    longest_sleep: Duration,
    longest_device_wait: Duration,
}

impl Driver {
    pub(super) fn new(engine: Rc<Engine>, timeout: Duration) -> Self {
        let rank = engine.links().transport.seat().rank;
        Self {
            engine: Ok(engine),
            rank,
            timeout,
            abort: AbortHandle::new(),
            wait: None,
            progress: 0,
            looked: Instant::now(),
            asked: Instant::now(),
            roll_call: RollCall::default(),
            longest_sleep: SLICE,
            longest_device_wait: SLICE,
        }
    }

    /// Prepares for calls that arrive while others wait. Returns what ends a sleep, if anything does.
    pub(super) fn share(&mut self) -> Option<Waker> {
        let waker = self.engine.as_ref().ok()?.links().transport.waker();
        self.longest_sleep = if waker.is_some() { SLICE } else { SHARED_SLICE };
        self.longest_device_wait = SHARED_SLICE;
        waker
    }

    pub(super) fn engine(&self) -> Result<Rc<Engine>> {
        self.engine.clone().map_err(|cause| Error::Closed { cause: Box::new(cause) })
    }

    /// Ends the job for everyone. The operations must have been dropped.
    pub(super) fn fail(&mut self, error: &Error) {
        if self.engine.is_ok()
            && let Ok(engine) = std::mem::replace(&mut self.engine, Err(error.clone()))
        {
            log::debug!("rank {} ends the job: {error}", self.rank);
            let transport = &mut engine.links().transport;
            match error {
                Error::PeerFailed { rank, reason } => transport.abort(*rank, reason),
                _ => transport.abort(self.rank, &error.to_string()),
            }
        }
    }

    /// A group that never has to wait would not hear of a failure elsewhere, so calls look now and
    /// then. No grace is due here: nobody can have finished a call that this rank has not begun.
    pub(super) fn begin_call(&mut self) -> Result<Rc<Engine>> {
        let engine = self.engine()?;
        if self.asked.elapsed() >= SLICE {
            self.asked = Instant::now();
            engine.links().transport.wait(Duration::ZERO)?;
        }
        self.abort.check().map(|()| engine)
    }

    /// Polls each call once and, if none moved, lets a little time pass. An error must end the job.
    pub(super) fn step<O>(&mut self, calls: &mut [Running<'_, O>]) -> Result<()> {
        let engine = self.engine()?;
        self.abort.check()?;
        engine.links().pump()?;
        // A link holds only a few messages, so moving many must not take a poll of every call for each few.
        let mut patience = calls.len() / CALLS_PER_YIELD;
        while patience > 0 {
            if !engine.links().exchange()? {
                patience -= 1;
                std::thread::yield_now();
            }
        }
        let (mut moved, mut stalled) = (false, false);
        for call in calls.iter_mut().filter(|call| !call.is_over()) {
            *if call.poll()? { &mut moved } else { &mut stalled } = true;
        }
        if engine.links().take_change() || moved {
            self.wait = None;
            moved = true;
        }
        if !stalled {
            return Ok(());
        }
        let now = Instant::now();
        let left = self.keep_deadlines(&engine, calls, now)?;
        if !moved {
            self.pause(&engine, calls, now, left)
        } else if now - self.looked >= SLICE {
            self.look(&engine, calls, left);
            Ok(())
        } else {
            Ok(())
        }
    }

    /// For a rank that can start no more calls. Fails if another waits for it in a call that is not among these.
    pub(super) fn check_unanswered<O>(&self, calls: &[Running<'_, O>]) -> Result<()> {
        let lanes = calls.iter().map(|call| call.context().lane()).collect();
        let Some(peer) = self.engine()?.links().unanswered(&lanes)? else { return Ok(()) };
        let left = || {
            format!("it dropped its handles, and rank {peer} waits for it in a call that it never started")
        };
        Err(Error::PeerFailed { rank: self.rank, reason: self.abort.last_error().unwrap_or_else(left) })
    }

    /// Returns the time until the first deadline.
    fn keep_deadlines<O>(
        &mut self,
        engine: &Engine,
        calls: &mut [Running<'_, O>],
        now: Instant,
    ) -> Result<Duration> {
        let mut left = self.timeout;
        for call in calls.iter_mut().filter(|call| !call.is_over()) {
            left = left.min(self.timeout.saturating_sub(now - *call.still_since.get_or_insert(now)));
            if left.is_zero() {
                let context = call.context();
                let waiting_for = match &*context.stall.borrow() {
                    stall if stall.device.is_some() => "the device".into(),
                    stall => format!("rank {}", stall.peer.unwrap_or(self.rank)),
                };
                let detail = self.roll_call.explain(&mut *engine.links().transport, context, now);
                return Err(Error::Timeout { waiting_for, after: self.timeout, detail });
            }
        }
        Ok(left)
    }

    fn pause<O>(
        &mut self,
        engine: &Engine,
        calls: &mut [Running<'_, O>],
        now: Instant,
        left: Duration,
    ) -> Result<()> {
        let wait = *self.wait.get_or_insert(Wait { began: now, moved: now });
        let waited = now - wait.began;
        let for_peer = unfinished(calls).any(|call| call.context().stall.borrow().peer.is_some());
        let device = unfinished(calls).find_map(|call| call.context().stall.borrow_mut().device.take());
        let sleep = if let Some(submission) = device {
            submission.wait(left.min(if for_peer { DEVICE_SLICE } else { self.longest_device_wait }))?;
            if waited < SLICE {
                return Ok(());
            }
            Duration::ZERO
        } else if waited < SPIN {
            std::hint::spin_loop();
            return Ok(());
        } else if waited < YIELD {
            std::thread::yield_now();
            return Ok(());
        } else {
            left.min(self.longest_sleep)
        };

        // Bytes that have moved may have used up the event that would end a sleep.
        let bytes_moved = self.look(engine, calls, left);
        let news = engine.links().transport.wait(if bytes_moved { Duration::ZERO } else { sleep });
        if bytes_moved {
            self.wait = Some(Wait { moved: now, ..wait });
        } else if news.is_err() && now - wait.moved < GRACE.min(self.timeout / 2) {
            std::thread::sleep(Duration::from_millis(1));
        } else {
            news?;
        }
        Ok(())
    }

    /// Takes part in roll calls, and returns whether the transport has moved bytes. That extends the deadline
    /// of each call that they may belong to.
    fn look<O>(&mut self, engine: &Engine, calls: &mut [Running<'_, O>], left: Duration) -> bool {
        let transport = &mut *engine.links().transport;
        self.looked = Instant::now();
        let asks = left <= RollCall::lead(self.timeout);
        self.roll_call.attend(transport, unfinished(calls).map(Running::context), asks, self.looked);

        let progress = transport.progress();
        let moved = std::mem::replace(&mut self.progress, progress) != progress;
        let is_alone = unfinished(calls).count() == 1;
        for call in calls.iter_mut().filter(|_| moved) {
            if is_alone || call.context().unheard().next().is_none() {
                call.still_since = None;
            }
        }
        moved
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Err(error) = self.abort.check() {
            self.fail(&error);
        } else if let (Ok(engine), Some(cause)) = (&self.engine, self.abort.last_error()) {
            engine.links().transport.leave_after(brief(&cause));
        }
    }
}
