//! Ranks as threads of one process.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::Duration,
};

use super::Transport;
use crate::{Error, Result};

/// Messages that wait on one link, and emptied vectors that a rank keeps for its next sends.
const QUEUE: usize = 4;

/// Aligned, so that two ranks never spin on one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Link {
    /// The length of `messages`, to be read without the lock.
    queued: AtomicUsize,
    messages: Mutex<VecDeque<Vec<u8>>>,
}

#[repr(align(128))]
struct Mailbox {
    /// One link from each rank, made when first used.
    links: Vec<OnceLock<Box<Link>>>,
    spare: Mutex<Vec<Vec<u8>>>,
    thread: OnceLock<Thread>,
    left: AtomicBool,
}

pub(crate) struct Hub {
    mailboxes: Vec<Mailbox>,
    failure: OnceLock<(usize, String)>,
}

impl Hub {
    pub(crate) fn new(ranks: usize) -> Arc<Self> {
        let mailbox = |_| Mailbox {
            links: (0..ranks).map(|_| OnceLock::new()).collect(),
            spare: Mutex::default(),
            thread: OnceLock::new(),
            left: AtomicBool::new(false),
        };
        Arc::new(Self { mailboxes: (0..ranks).map(mailbox).collect(), failure: OnceLock::new() })
    }

    /// Must be called on the thread that will be the rank.
    pub(crate) fn join(self: &Arc<Self>, rank: usize) -> ThreadTransport {
        self.mailboxes[rank].thread.get_or_init(thread::current);
        ThreadTransport { hub: self.clone(), rank }
    }

    pub(crate) fn abort(&self, culprit: usize, reason: &str) {
        self.failure.get_or_init(|| (culprit, reason.to_owned()));
        self.wake_all();
    }

    /// The rank that failed first.
    pub(crate) fn culprit(&self) -> Option<usize> {
        self.failure.get().map(|failure| failure.0)
    }

    fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), |(rank, reason)| Err(Error::PeerFailed { rank, reason }))
    }

    fn link(&self, from: usize, to: usize) -> &Link {
        self.mailboxes[to].links[from].get_or_init(Box::default)
    }

    fn wake(&self, rank: usize) {
        if let Some(thread) = self.mailboxes[rank].thread.get() {
            thread.unpark();
        }
    }

    fn wake_all(&self) {
        (0..self.mailboxes.len()).for_each(|rank| self.wake(rank));
    }

    /// The answer when a link is not ready: `false`, or an error if it never will be.
    fn not_yet(&self, peer: usize, peer_left: bool) -> Result<bool> {
        if peer_left { self.check().and(Err(Error::PeerLeft { rank: peer })) } else { Ok(false) }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct ThreadTransport {
    hub: Arc<Hub>,
    rank: usize,
}

impl Transport for ThreadTransport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.hub.mailboxes.len()
    }

    fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        let (link, left) = (self.hub.link(self.rank, to), self.hub.mailboxes[to].left.load(SeqCst));
        if left || link.queued.load(SeqCst) >= QUEUE {
            return self.hub.not_yet(to, left);
        }
        let mut copy = lock(&self.hub.mailboxes[self.rank].spare).pop().unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(message);
        lock(&link.messages).push_back(copy);
        link.queued.fetch_add(1, SeqCst);
        self.hub.wake(to);
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
        // Read first: a rank that has left has queued all that it will.
        let left = self.hub.mailboxes[from].left.load(SeqCst);
        let link = self.hub.link(from, self.rank);
        let Some(next) = (link.queued.load(SeqCst) > 0).then(|| lock(&link.messages).pop_front()).flatten()
        else {
            return self.hub.not_yet(from, left);
        };
        if link.queued.fetch_sub(1, SeqCst) >= QUEUE {
            self.hub.wake(from);
        }
        // This core has read the old vector last, so writing it here is cheapest. A rank that only
        // receives passes its surplus back.
        let old = std::mem::replace(message, next);
        let spares = [self.rank, from].into_iter().map(|rank| lock(&self.hub.mailboxes[rank].spare));
        if let Some(mut spare) = { spares }.find(|spare| spare.len() < QUEUE) {
            spare.push(old);
        }
        Ok(true)
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.hub.check()?;
        thread::park_timeout(timeout);
        Ok(false)
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.hub.abort(culprit, reason);
    }
}

impl Drop for ThreadTransport {
    fn drop(&mut self) {
        self.hub.mailboxes[self.rank].left.store(true, SeqCst);
        self.hub.wake_all();
    }
}
