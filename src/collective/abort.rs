//! Cancelling a rank's calls from outside.

use std::{
    sync::{Arc, Mutex, OnceLock},
    task::Waker,
};

use crate::{Error, Result, last_error, sync::lock};

/// Cancels a rank's current calls, or its next, from any thread. That ends the job.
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
pub struct AbortHandle(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    reason: OnceLock<String>,
    waker: OnceLock<Waker>,
    /// The error after which a handle was dropped, if the rank has made no call since.
    last_error: Mutex<Option<String>>,
}

impl AbortHandle {
    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    /// The calls return [`Error::Aborted`], and the other ranks get [`Error::PeerFailed`].
    pub fn abort(&self, reason: &str) {
        self.0.reason.get_or_init(|| reason.to_owned());
        self.0.waker.get().into_iter().for_each(Waker::wake_by_ref);
    }

    /// For a driver that may sleep with no end.
    pub(super) fn wake_with(&self, waker: Waker) {
        self.0.waker.get_or_init(|| waker);
    }

    /// The error after which the rank leaves, if it does so now.
    pub(super) fn last_error(&self) -> Option<String> {
        last_error::get().or_else(|| lock(&self.0.last_error).clone())
    }

    /// For a rank that makes a call, and so has dealt with its errors.
    pub(super) fn clear_last_error(&self) {
        last_error::clear();
        *lock(&self.0.last_error) = None;
    }

    pub(super) fn check(&self) -> Result<()> {
        self.0.reason.get().map_or(Ok(()), |reason| Err(Error::Aborted { reason: reason.clone() }))
    }
}

/// Part of each shared handle and pending call. It tells the rank why its owner was dropped, which others that are
/// still alive would hide.
#[derive(Clone)]
pub(super) struct Witness(pub AbortHandle);

impl Drop for Witness {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.abort("it panicked");
        } else if let Some(error) = last_error::get() {
            *lock(&self.0.0.last_error) = Some(error);
        }
    }
}
