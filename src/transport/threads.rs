//! Ranks as threads of one process.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    task::{Wake, Waker},
    thread::{self, Thread},
    time::Duration,
};

use super::{Incoming, Outgoing, Seat, Sink, TaggedTransport, ZeroCopyMessage};
use crate::{Error, Result, sync::lock};

/// Messages that wait on one link, and emptied vectors that a rank keeps for its next sends.
const QUEUE: usize = 4;

/// A shorter message is copied, which costs its sender less than waiting for it to be read.
const SHORTEST_ZERO_COPY: usize = 8 << 10;

enum Message {
    Copied(Vec<u8>),
    ZeroCopy(ZeroCopyMessage),
}

/// Bytes that this thread has sent each way.
#[cfg(test)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Sent {
    pub copied: usize,
    pub zero_copy: usize,
}

#[cfg(test)]
thread_local!(pub(crate) static SENT: std::cell::Cell<Sent> = Default::default());

#[cfg(test)]
impl Sent {
    fn plus(self, message: &Message, len: usize) -> Self {
        match message {
            Message::Copied(_) => Self { copied: self.copied + len, ..self },
            Message::ZeroCopy(_) => Self { zero_copy: self.zero_copy + len, ..self },
        }
    }
}

/// Aligned, so that two ranks never spin on one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Link {
    messages: Mutex<VecDeque<(u64, Message)>>,
    sent: AtomicU64,
    /// Messages that have been read to their end.
    received: AtomicU64,
    /// What `sent` was after the latest zero-copy message.
    last_zero_copy: AtomicU64,
}

#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    /// By sender, the links that have been used.
    links: Mutex<BTreeMap<usize, Arc<Link>>>,
    spare: Mutex<Vec<Vec<u8>>>,
    thread: OnceLock<Thread>,
    left: AtomicBool,
    /// The error after which it left.
    cause: OnceLock<String>,
}

pub(crate) struct Hub {
    mailboxes: Vec<Mailbox>,
    failure: OnceLock<(usize, String)>,
    announcements: Mutex<Vec<(usize, Vec<u8>)>>,
}

impl Hub {
    pub(crate) fn new(ranks: usize) -> Arc<Self> {
        let mailboxes = (0..ranks).map(|_| Mailbox::default()).collect();
        Arc::new(Self { mailboxes, failure: OnceLock::new(), announcements: Mutex::default() })
    }

    /// Must be called on the thread that will be the rank.
    pub(crate) fn join(self: &Arc<Self>, rank: usize) -> ThreadTransport {
        self.mailboxes[rank].thread.get_or_init(thread::current);
        ThreadTransport {
            hub: self.clone(),
            rank,
            local_rank: rank,
            links: KnownLinks::default(),
            readers: Vec::new(),
            announcements_seen: 0,
        }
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

    fn has_left(&self, rank: usize) -> bool {
        self.mailboxes[rank].left.load(SeqCst)
    }

    fn wake(&self, rank: usize) {
        if let Some(thread) = self.mailboxes[rank].thread.get() {
            thread.unpark();
        }
    }

    fn wake_all(&self) {
        (0..self.mailboxes.len()).for_each(|rank| self.wake(rank));
    }

    /// The core of `rank` has read the vector last, so writing it there is cheapest. A rank that only
    /// receives passes its surplus back.
    fn recycle(&self, rank: usize, from: usize, emptied: Vec<u8>) {
        let spares = [rank, from].into_iter().map(|rank| lock(&self.mailboxes[rank].spare));
        if let Some(mut spare) = { spares }.find(|spare| spare.len() < QUEUE) {
            spare.push(emptied);
        }
    }

    /// For a link that is not ready: fails if it never will be.
    fn check_peer(&self, peer: usize, peer_left: bool) -> Result<()> {
        let cause = || self.mailboxes[peer].cause.get().map_or("", String::as_str);
        if peer_left { self.check().and(Err(Error::peer_left(peer, cause()))) } else { Ok(()) }
    }
}

/// The links that one rank has used, by sender and receiver, so that it finds them with no lock.
#[derive(Default)]
struct KnownLinks(BTreeMap<[usize; 2], Arc<Link>>);

impl KnownLinks {
    fn get(&mut self, hub: &Hub, from: usize, to: usize) -> &Link {
        self.0
            .entry([from, to])
            .or_insert_with(|| lock(&hub.mailboxes[to].links).entry(from).or_default().clone())
    }
}

pub(crate) struct ThreadTransport {
    hub: Arc<Hub>,
    links: KnownLinks,
    rank: usize,
    pub local_rank: usize,
    /// The ranks that may have yet to read a zero-copy message from this one.
    readers: Vec<usize>,
    announcements_seen: usize,
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl TaggedTransport for ThreadTransport {
    fn seat(&self) -> Seat {
        Seat { rank: self.rank, size: self.hub.mailboxes.len(), local_rank: self.local_rank }
    }

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool> {
        let (link, left) = (self.links.get(&self.hub, self.rank, to), self.hub.has_left(to));
        let sent = link.sent.load(SeqCst);
        if left || sent - link.received.load(SeqCst) >= QUEUE as u64 {
            return self.hub.check_peer(to, left).map(|()| false);
        }
        let len = message.bytes().len();
        let queued = if len >= SHORTEST_ZERO_COPY
            && let Some(zero_copy) = message.zero_copy()
        {
            link.last_zero_copy.store(sent + 1, SeqCst);
            if !self.readers.contains(&to) {
                self.readers.push(to);
            }
            Message::ZeroCopy(zero_copy)
        } else {
            let mut copy = lock(&self.hub.mailboxes[self.rank].spare).pop().unwrap_or_default();
            message.bytes().clone_into(&mut copy);
            Message::Copied(copy)
        };
        #[cfg(test)]
        SENT.set(SENT.get().plus(&queued, len));
        lock(&link.messages).push_back((tag, queued));
        link.sent.store(sent + 1, SeqCst);
        self.hub.wake(to);
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool> {
        // Read first: a rank that has left has queued all that it will.
        let left = self.hub.has_left(from);
        let link = self.links.get(&self.hub, from, self.rank);
        let received = link.received.load(SeqCst);
        let next = if link.sent.load(SeqCst) > received { lock(&link.messages).pop_front() } else { None };
        let awaited = match next {
            None => return self.hub.check_peer(from, left).map(|()| false),
            Some((tag, Message::Copied(mut bytes))) => {
                sink.take(tag, Incoming::Owned(&mut bytes));
                self.hub.recycle(self.rank, from, bytes);
                false
            }
            Some((tag, Message::ZeroCopy(message))) => {
                if !message.read(|bytes| sink.take(tag, Incoming::Borrowed(bytes))) {
                    // Its sender is failing. Nothing that follows may be taken for it.
                    lock(&link.messages).push_front((tag, Message::ZeroCopy(message)));
                    return self.hub.check_peer(from, left).map(|()| false);
                }
                true
            }
        };
        link.received.store(received + 1, SeqCst);
        if awaited || link.sent.load(SeqCst) - received >= QUEUE as u64 {
            self.hub.wake(from);
        }
        Ok(true)
    }

    fn unfinished(&mut self, to: usize) -> Result<usize> {
        let Some(index) = self.readers.iter().position(|&reader| reader == to) else { return Ok(0) };
        // Read first: a rank that has left has read all that it will.
        let left = self.hub.has_left(to);
        let link = self.links.get(&self.hub, self.rank, to);
        let received = link.received.load(SeqCst);
        if received >= link.last_zero_copy.load(SeqCst) {
            self.readers.swap_remove(index);
            return Ok(0);
        }
        self.hub.check_peer(to, left).map(|()| (link.sent.load(SeqCst) - received) as usize)
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.hub.check()?;
        thread::park_timeout(timeout);
        Ok(())
    }

    fn waker(&self) -> Option<Waker> {
        Some(Arc::new(Unpark(self.hub.mailboxes[self.rank].thread.get()?.clone())).into())
    }

    fn progress(&mut self) -> u64 {
        self.readers
            .iter()
            .map(|&peer| self.links.get(&self.hub, self.rank, peer).received.load(SeqCst))
            .sum()
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.hub.abort(culprit, reason);
    }

    fn leave_after(&mut self, cause: &str) {
        self.hub.mailboxes[self.rank].cause.get_or_init(|| cause.into());
    }

    fn announce(&mut self, message: &[u8]) -> bool {
        lock(&self.hub.announcements).push((self.rank, message.to_vec()));
        true
    }

    fn announcements(&mut self) -> Vec<(usize, Vec<u8>)> {
        let all = lock(&self.hub.announcements);
        let seen = std::mem::replace(&mut self.announcements_seen, all.len());
        all[seen..].iter().filter(|(rank, _)| *rank != self.rank).cloned().collect()
    }
}

impl Drop for ThreadTransport {
    fn drop(&mut self) {
        self.hub.mailboxes[self.rank].left.store(true, SeqCst);
        self.hub.wake_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: &[u8] = &[7; SHORTEST_ZERO_COPY];

    struct Reader<F>(F);

    impl<F: FnMut(&[u8])> Sink for Reader<F> {
        fn place(&mut self, _: u64) -> Option<&mut [u8]> {
            None
        }

        fn take(&mut self, _: u64, message: Incoming<'_>) {
            let Incoming::Borrowed(bytes) = message else { panic!("the message was copied") };
            self.0(bytes);
        }
    }

    impl Outgoing for ZeroCopyMessage {
        fn bytes(&self) -> &[u8] {
            BYTES
        }

        fn zero_copy(&mut self) -> Option<ZeroCopyMessage> {
            Some(self.clone())
        }
    }

    fn after_a_send() -> (ThreadTransport, ThreadTransport, ZeroCopyMessage) {
        let hub = Hub::new(2);
        let [mut sender, receiver] = [0, 1].map(|rank| hub.join(rank));
        // SAFETY: a constant never changes.
        let mut message = unsafe { ZeroCopyMessage::new(BYTES) };
        assert!(sender.try_send(1, 0, &mut message).unwrap());
        (sender, receiver, message)
    }

    #[test]
    fn a_sender_is_held_until_its_message_has_been_read() {
        let (mut sender, mut receiver, message) = after_a_send();
        let before = sender.progress();
        let read = |bytes: &[u8]| {
            assert_eq!((bytes, sender.unfinished(1).unwrap(), message.is_gone()), (BYTES, 1, false));
        };
        assert!(receiver.try_recv(0, &mut Reader(read)).unwrap());
        assert_ne!(sender.progress(), before);
        assert_eq!((sender.unfinished(1).unwrap(), message.is_gone()), (0, true));
    }

    #[test]
    fn a_recalled_message_is_neither_read_nor_skipped() {
        let (mut sender, mut receiver, message) = after_a_send();
        assert!(sender.try_send(1, 0, &mut &[1][..]).unwrap());
        message.recall();
        let mut receive = || receiver.try_recv(0, &mut Reader(|_: &[u8]| panic!("it was read")));
        assert!(!receive().unwrap() && !receive().unwrap());
        sender.abort(0, "enough");
        drop(sender);
        assert_eq!(receive().unwrap_err().to_string(), "rank 0 failed: enough");
    }

    #[test]
    fn a_recall_waits_for_a_read_that_has_begun() {
        let (_sender, mut receiver, message) = after_a_send();
        let mut recalling = None;
        let read = |_: &[u8]| {
            let message = message.clone();
            let thread = recalling.insert(thread::spawn(move || message.recall()));
            thread::sleep(Duration::from_millis(50));
            assert!(!thread.is_finished());
        };
        receiver.try_recv(0, &mut Reader(read)).unwrap();
        recalling.unwrap().join().unwrap();
    }

    #[test]
    fn a_receiver_that_leaves_frees_its_sender() {
        let (mut sender, _, _) = after_a_send();
        assert!(matches!(sender.unfinished(1), Err(Error::PeerLeft { rank: 1 })));
    }
}
