//! Ranks as threads of one process.

use std::{
    collections::VecDeque,
    ptr::NonNull,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::Duration,
};

use super::{Carrier, Sink, Transport};
use crate::{Error, Result};

/// Messages that wait on one link, and emptied vectors that a rank keeps for its next sends.
const QUEUE: usize = 4;

/// A shorter message is copied, which costs its sender less than waiting for it to be read.
const SHORTEST_LOAN: usize = 8 << 10;

enum Message {
    Copied(Vec<u8>),
    /// Bytes that are still in the sender's memory.
    Lent(NonNull<[u8]>),
}

// SAFETY: a loan is only read, and only while its sender keeps it unchanged.
unsafe impl Send for Message {}

/// Bytes that this thread has sent each way.
#[cfg(test)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    pub copied: usize,
    pub lent: usize,
}

#[cfg(test)]
thread_local!(pub(crate) static SENT: std::cell::Cell<Sent> = Default::default());

#[cfg(test)]
impl Sent {
    fn plus(self, message: &Message) -> Self {
        match message {
            Message::Copied(bytes) => Self { copied: self.copied + bytes.len(), ..self },
            Message::Lent(bytes) => Self { lent: self.lent + bytes.len(), ..self },
        }
    }
}

/// Aligned, so that two ranks never spin on one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Link {
    /// The length of `messages`, to be read without the lock.
    queued: AtomicUsize,
    messages: Mutex<VecDeque<Message>>,
    /// Loans that have not been read to their end.
    loans: AtomicUsize,
}

#[repr(align(128))]
struct Mailbox {
    /// One link from each rank, made when first used.
    links: Vec<OnceLock<Box<Link>>>,
    spare: Mutex<Vec<Vec<u8>>>,
    thread: OnceLock<Thread>,
    left: AtomicBool,
    /// Held to read this rank's loans. It leaves under the write lock, which recalls them.
    lending: RwLock<()>,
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
            lending: RwLock::default(),
        };
        Arc::new(Self { mailboxes: (0..ranks).map(mailbox).collect(), failure: OnceLock::new() })
    }

    /// Must be called on the thread that will be the rank.
    pub(crate) fn join(self: &Arc<Self>, rank: usize) -> ThreadTransport {
        self.mailboxes[rank].thread.get_or_init(thread::current);
        ThreadTransport { hub: self.clone(), rank, borrowers: Vec::new() }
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

    /// For a link that is not ready: fails if it never will be.
    fn check_peer(&self, peer: usize, peer_left: bool) -> Result<()> {
        if peer_left { self.check().and(Err(Error::PeerLeft { rank: peer })) } else { Ok(()) }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct ThreadTransport {
    hub: Arc<Hub>,
    rank: usize,
    /// The ranks that may still have loans from this one.
    borrowers: Vec<usize>,
}

impl ThreadTransport {
    fn push(&self, to: usize, message: impl FnOnce(&Link) -> Message) -> Result<bool> {
        let (link, left) = (self.hub.link(self.rank, to), self.hub.mailboxes[to].left.load(SeqCst));
        if left || link.queued.load(SeqCst) >= QUEUE {
            return self.hub.check_peer(to, left).map(|()| false);
        }
        let message = message(link);
        #[cfg(test)]
        SENT.set(SENT.get().plus(&message));
        lock(&link.messages).push_back(message);
        link.queued.fetch_add(1, SeqCst);
        self.hub.wake(to);
        Ok(true)
    }

    fn pop(&self, from: usize) -> Result<Option<Message>> {
        // Read first: a rank that has left has queued all that it will.
        let left = self.hub.mailboxes[from].left.load(SeqCst);
        let link = self.hub.link(from, self.rank);
        if link.queued.load(SeqCst) == 0 {
            return self.hub.check_peer(from, left).map(|()| None);
        }
        let next = lock(&link.messages).pop_front();
        if link.queued.fetch_sub(1, SeqCst) >= QUEUE {
            self.hub.wake(from);
        }
        Ok(next)
    }

    fn read_loan(&self, from: usize, loan: NonNull<[u8]>, read: impl FnOnce(&[u8])) -> Result<()> {
        let lender = &self.hub.mailboxes[from];
        let _reading = lender.lending.read().unwrap_or_else(PoisonError::into_inner);
        self.hub.check_peer(from, lender.left.load(SeqCst))?;
        // SAFETY: the sender keeps the bytes until `loans` falls, or until it has left, which
        // waits for this lock.
        read(unsafe { loan.as_ref() });
        if self.hub.link(from, self.rank).loans.fetch_sub(1, SeqCst) == 1 {
            self.hub.wake(from);
        }
        Ok(())
    }

    /// This core has read the vector last, so writing it here is cheapest. A rank that only receives
    /// passes its surplus back.
    fn recycle(&self, from: usize, emptied: Vec<u8>) {
        let spares = [self.rank, from].into_iter().map(|rank| lock(&self.hub.mailboxes[rank].spare));
        if let Some(mut spare) = { spares }.find(|spare| spare.len() < QUEUE) {
            spare.push(emptied);
        }
    }
}

impl Transport for ThreadTransport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.hub.mailboxes.len()
    }

    fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        self.push(to, |_| {
            let mut copy = lock(&self.hub.mailboxes[self.rank].spare).pop().unwrap_or_default();
            message.clone_into(&mut copy);
            Message::Copied(copy)
        })
    }

    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
        match self.pop(from)? {
            None => return Ok(false),
            Some(Message::Copied(next)) => self.recycle(from, std::mem::replace(message, next)),
            Some(Message::Lent(loan)) => self.read_loan(from, loan, |bytes| bytes.clone_into(message))?,
        }
        Ok(true)
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        while let Some(&peer) = self.borrowers.last() {
            // Read first: a rank that has left has read all that it will.
            let left = self.hub.mailboxes[peer].left.load(SeqCst);
            if self.hub.link(self.rank, peer).loans.load(SeqCst) > 0 {
                return self.hub.check_peer(peer, left).map(|()| Some(peer));
            }
            self.borrowers.pop();
        }
        Ok(None)
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.hub.check()?;
        thread::park_timeout(timeout);
        Ok(())
    }

    fn progress(&mut self) -> u64 {
        self.borrowers.iter().map(|&peer| self.hub.link(self.rank, peer).loans.load(SeqCst) as u64).sum()
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.hub.abort(culprit, reason);
    }
}

impl Carrier for ThreadTransport {
    unsafe fn try_lend(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        if message.len() < SHORTEST_LOAN {
            return self.try_send(to, message);
        }
        if !self.borrowers.contains(&to) {
            self.borrowers.push(to);
        }
        self.push(to, |link| {
            link.loans.fetch_add(1, SeqCst);
            Message::Lent(message.into())
        })
    }

    fn try_deliver(&mut self, from: usize, _: &mut Vec<u8>, sink: &mut dyn Sink) -> Result<Option<usize>> {
        match self.pop(from)? {
            None => Ok(None),
            Some(Message::Lent(loan)) => {
                self.read_loan(from, loan, |bytes| sink.take(bytes)).map(|()| Some(loan.len()))
            }
            Some(Message::Copied(next)) => {
                let len = next.len();
                sink.take(&next);
                self.recycle(from, next);
                Ok(Some(len))
            }
        }
    }
}

impl Drop for ThreadTransport {
    fn drop(&mut self) {
        let own = &self.hub.mailboxes[self.rank];
        let _recalling = own.lending.write().unwrap_or_else(PoisonError::into_inner);
        own.left.store(true, SeqCst);
        self.hub.wake_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAN: &[u8] = &[7; SHORTEST_LOAN];

    impl<F: FnMut(&[u8])> Sink for F {
        fn take(&mut self, message: &[u8]) {
            self(message);
        }

        fn place(&mut self) -> Option<&mut [u8]> {
            None
        }
    }

    fn after_a_loan() -> [ThreadTransport; 2] {
        let hub = Hub::new(2);
        let [mut lender, borrower] = [0, 1].map(|rank| hub.join(rank));
        // SAFETY: a constant never changes.
        assert!(unsafe { lender.try_lend(1, LOAN) }.unwrap());
        [lender, borrower]
    }

    #[test]
    fn a_lender_is_held_until_its_loan_has_been_read() {
        let [mut lender, mut borrower] = after_a_loan();
        let mut read = |bytes: &[u8]| assert_eq!((bytes, lender.flush().unwrap()), (LOAN, Some(1)));
        assert_eq!(borrower.try_deliver(0, &mut Vec::new(), &mut read).unwrap(), Some(LOAN.len()));
        assert_eq!(lender.flush().unwrap(), None);
    }

    #[test]
    fn a_loan_that_is_read_counts_as_progress() {
        let [mut lender, mut borrower] = after_a_loan();
        let before = lender.progress();
        assert!(borrower.try_recv(0, &mut Vec::new()).unwrap());
        assert_ne!(lender.progress(), before);
    }

    #[test]
    fn a_loan_is_not_read_once_its_lender_is_gone() {
        let [mut lender, mut borrower] = after_a_loan();
        lender.abort(0, "enough");
        drop(lender);
        let outcome = borrower.try_deliver(0, &mut Vec::new(), &mut |_: &[u8]| panic!("the loan was read"));
        assert_eq!(outcome.unwrap_err().to_string(), "rank 0 failed: enough");
    }

    #[test]
    fn a_lender_goes_only_after_a_read_that_has_begun() {
        let [lender, mut borrower] = after_a_loan();
        let (mut lender, mut leaving) = (Some(lender), None);
        let mut read = |_: &[u8]| {
            let lender = lender.take();
            let thread = leaving.insert(thread::spawn(|| drop(lender)));
            thread::sleep(Duration::from_millis(50));
            assert!(!thread.is_finished());
        };
        borrower.try_deliver(0, &mut Vec::new(), &mut read).unwrap();
        leaving.unwrap().join().unwrap();
    }

    #[test]
    fn a_borrower_that_leaves_frees_its_lender() {
        let [mut lender, _] = after_a_loan();
        assert!(matches!(lender.flush(), Err(Error::PeerLeft { rank: 1 })));
    }
}
