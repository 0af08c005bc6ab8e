//! One rank's end of the job: its transport, its deadlines, and whether it has failed.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use crate::{Error, Result, schedule::WINDOW, transport::Carrier};

/// A wait spins for this long, then yields the core until `YIELD`, and then sleeps.
const SPIN: Duration = Duration::from_micros(2);
const YIELD: Duration = Duration::from_micros(500);

/// Sleeps end this often to look for an abort.
pub(super) const SLICE: Duration = Duration::from_millis(20);

/// A rank that fails just after a call must not fail that call on ranks that are still finishing it.
/// So news of a failure takes effect only once nothing has moved for this long.
const GRACE: Duration = Duration::from_millis(100);

/// Cancels a rank's current call, or its next, from any thread. That ends the job.
///
/// ```
/// let outcome = ringfold::run_threads(1, |comm| {
///     let handle = comm.abort_handle();
///     std::thread::spawn(move || handle.abort("interrupted")).join().unwrap();
///     comm.barrier()
/// });
/// assert_eq!(outcome.unwrap_err().to_string(), "aborted: interrupted");
/// ```
#[derive(Clone, Debug)]
pub struct AbortHandle(Arc<OnceLock<String>>);

impl AbortHandle {
    /// The call returns [`Error::Aborted`], and the other ranks get [`Error::PeerFailed`].
    pub fn abort(&self, reason: &str) {
        self.0.get_or_init(|| reason.to_owned());
    }

    fn check(&self) -> Result<()> {
        self.0.get().map_or(Ok(()), |reason| Err(Error::Aborted { reason: reason.clone() }))
    }
}

pub(super) struct Endpoint {
    transport: Option<Box<dyn Carrier>>,
    rank: usize,
    timeout: Duration,
    pub abort: AbortHandle,
    failure: Option<Error>,
    /// When the current wait began, and when a byte last moved in it.
    waiting: Option<(Instant, Instant)>,
    /// The transport's count of progress, when last looked at.
    progress: u64,
    /// When a call last began by looking for news.
    looked: Instant,
    /// The executor's message buffers, kept between calls.
    pub messages: [Vec<Vec<u8>>; WINDOW],
    /// The exchange's buffers, likewise.
    pub blocks: [Vec<u8>; 2],
}

impl Endpoint {
    pub(super) fn new(transport: Box<dyn Carrier>, timeout: Duration) -> Self {
        Self {
            rank: transport.rank(),
            transport: Some(transport),
            timeout,
            abort: AbortHandle(Arc::default()),
            failure: None,
            waiting: None,
            progress: 0,
            looked: Instant::now(),
            messages: Default::default(),
            blocks: Default::default(),
        }
    }

    pub(super) fn transport(&mut self) -> Result<&mut (dyn Carrier + 'static)> {
        let cause = &self.failure;
        self.transport.as_deref_mut().ok_or_else(|| Error::Closed {
            cause: Box::new(cause.clone().unwrap_or(Error::PeerLeft { rank: self.rank })),
        })
    }

    /// Makes one attempt on the link to `peer`. A caller's transport may not say whose link failed.
    pub(super) fn with_peer<R>(
        &mut self,
        peer: usize,
        attempt: impl FnOnce(&mut dyn Carrier) -> Result<R>,
    ) -> Result<R> {
        attempt(self.transport()?).map_err(|error| match error {
            Error::Other(cause) => Error::transport(format!("the link to rank {peer} failed: {cause}")),
            error => error,
        })
    }

    /// Makes one attempt to receive `len` bytes. `attempt` returns the length of what came.
    pub(super) fn receive(
        &mut self,
        peer: usize,
        len: usize,
        attempt: impl FnOnce(&mut dyn Carrier) -> Result<Option<usize>>,
    ) -> Result<bool> {
        match self.with_peer(peer, attempt)? {
            None => Ok(false),
            Some(came) if came == len => self.progressed().map(|()| true),
            Some(came) => Err(Error::PeerFailed {
                rank: peer,
                reason: format!("it sent {came} bytes where {len} were due"),
            }),
        }
    }

    /// Ends the job for everyone.
    pub(super) fn fail(&mut self, error: &Error) {
        if let Some(mut transport) = self.transport.take() {
            log::debug!("rank {} ends the job: {error}", self.rank);
            match error {
                Error::PeerFailed { rank, reason } => transport.abort(*rank, reason),
                _ => transport.abort(self.rank, &error.to_string()),
            }
            self.failure = Some(error.clone());
        }
    }

    /// A group that never has to wait would not hear of a failure elsewhere, so calls look now and
    /// then. No grace is due here: nobody can have finished a call that this rank has not begun.
    pub(super) fn begin_call(&mut self) -> Result<()> {
        if self.looked.elapsed() >= SLICE {
            self.looked = Instant::now();
            self.transport()?.wait(Duration::ZERO)?;
        }
        self.progressed()
    }

    /// Restarts the deadline.
    pub(super) fn progressed(&mut self) -> Result<()> {
        self.waiting = None;
        self.abort.check()
    }

    /// Returns how long this wait has lasted, and how long nothing has moved.
    fn waited(&mut self, waiting_for: impl FnOnce() -> String) -> Result<(Duration, Duration)> {
        self.abort.check()?;
        let now = Instant::now();
        let (began, moved) = *self.waiting.get_or_insert((now, now));
        if now - moved >= self.timeout {
            return Err(Error::Timeout { waiting_for: waiting_for(), after: self.timeout });
        }
        Ok((now - began, now - moved))
    }

    /// Lets a little time pass while nothing can be done until `peer` acts.
    pub(super) fn wait_for_peer(&mut self, peer: usize) -> Result<()> {
        let (waited, still) = self.waited(|| format!("rank {peer}"))?;
        if waited < SPIN {
            std::hint::spin_loop();
        } else if waited < YIELD {
            std::thread::yield_now();
        } else {
            self.sleep(SLICE.min(self.timeout - still), still)?;
        }
        Ok(())
    }

    /// Keeps the deadline, and the sends moving, during a wait for this rank's own device.
    pub(super) fn wait_for_device(&mut self) -> Result<()> {
        let (waited, still) = self.waited(|| "the device".into())?;
        self.transport()?.flush()?;
        if waited > GRACE { self.sleep(Duration::ZERO, still) } else { Ok(()) }
    }

    fn sleep(&mut self, timeout: Duration, still: Duration) -> Result<()> {
        let (news, progress) = (self.transport()?.wait(timeout), self.transport()?.progress());
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.waiting = self.waiting.map(|(began, _)| (began, Instant::now()));
        } else if news.is_err() && still < GRACE.min(self.timeout / 2) {
            std::thread::sleep(Duration::from_millis(1));
        } else {
            news?;
        }
        Ok(())
    }

    /// Retries until `attempt` succeeds.
    pub(super) fn until(
        &mut self,
        peer: usize,
        mut attempt: impl FnMut(&mut dyn Carrier) -> Result<bool>,
    ) -> Result<()> {
        while !self.with_peer(peer, &mut attempt)? {
            self.wait_for_peer(peer)?;
        }
        self.progressed()
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        while let Some(peer) = self.transport()?.flush()? {
            self.wait_for_peer(peer)?;
        }
        Ok(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fail(&Error::other("it panicked"));
        } else if let Err(error) = self.abort.check() {
            self.fail(&error);
        }
    }
}

/// The failure of a rank that panicked with `payload`.
pub(super) fn panicked(rank: usize, payload: &(dyn std::any::Any + Send)) -> Error {
    let message =
        payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Error::PeerFailed { rank, reason: format!("it panicked: {}", message.unwrap_or("no message")) }
}
