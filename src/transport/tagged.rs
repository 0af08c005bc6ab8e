//! What the engine asks of a transport: messages with tags, and shortcuts past the transport's own buffers.

use std::{task::Waker, time::Duration};

use super::ZeroCopyMessage;
use crate::Result;

/// The tags with which two ranks set shared memory up, and wake each other. The engine never sees them.
pub(super) const PAIRING: u64 = 0b1101;
pub(super) const DOORBELL: u64 = 0b1110;

/// A message to send.
pub(crate) trait Outgoing {
    fn bytes(&self) -> &[u8];

    /// The same bytes for another thread to read where they are, if they stay there.
    fn zero_copy(&mut self) -> Option<ZeroCopyMessage> {
        None
    }
}

impl Outgoing for &[u8] {
    fn bytes(&self) -> &[u8] {
        self
    }
}

/// A message that has come.
pub(crate) enum Incoming<'a> {
    Borrowed(&'a [u8]),
    /// The vector may be swapped for another, which the transport then reuses.
    Owned(&'a mut Vec<u8>),
    /// This many bytes were written straight to [`Sink::place`].
    Placed(usize),
}

/// Where the next message of a link goes, whatever its tag.
pub(crate) trait Sink {
    /// The bytes that a message with this tag replaces, if that is all there is to do. A transport that has
    /// begun to write them hands the rest of that message to no other sink.
    fn place(&mut self, tag: u64) -> Option<&mut [u8]>;

    /// Uses the message without blocking.
    fn take(&mut self, tag: u64, message: Incoming<'_>);
}

/// A sink that keeps one message.
#[derive(Default)]
pub(crate) struct WholeMessage {
    pub tag: u64,
    pub bytes: Vec<u8>,
}

impl Sink for WholeMessage {
    fn place(&mut self, _: u64) -> Option<&mut [u8]> {
        None
    }

    fn take(&mut self, tag: u64, message: Incoming<'_>) {
        self.tag = tag;
        match message {
            Incoming::Owned(bytes) => std::mem::swap(&mut self.bytes, bytes),
            Incoming::Borrowed(bytes) => bytes.clone_into(&mut self.bytes),
            Incoming::Placed(_) => unreachable!("it has no place"),
        }
    }
}

/// Where a rank is in its job.
pub(crate) struct Seat {
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
}

/// The methods that [`Transport`](crate::Transport) also has follow its rules.
pub(crate) trait TaggedTransport {
    fn seat(&self) -> Seat;

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool>;

    /// Gives `sink` the next message from rank `from`, if all of it has come.
    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool>;

    /// Moves the sends to rank `to` along. Returns how many of the latest may still need this rank.
    fn unfinished(&mut self, to: usize) -> Result<usize>;

    fn wait(&mut self, timeout: Duration) -> Result<()>;

    /// Ends a [`wait`](Self::wait) from another thread, if that can be done.
    fn waker(&self) -> Option<Waker> {
        None
    }

    fn progress(&mut self) -> u64;
    fn abort(&mut self, culprit: usize, reason: &str);

    /// Ranks that wait for this one after it has left get [`PeerFailed`](crate::Error::PeerFailed) with this cause,
    /// if the transport can tell them. It is short.
    fn leave_after(&mut self, _cause: &str) {}

    /// Sends a short message to all other ranks, outside the links. Returns `false` if the transport cannot.
    fn announce(&mut self, _message: &[u8]) -> bool {
        false
    }

    /// What other ranks have announced since the last call, and their numbers.
    fn announcements(&mut self) -> Vec<(usize, Vec<u8>)> {
        Vec::new()
    }
}
