//! The trait that a caller implements to bring a network of their own.

use std::time::Duration;

use crate::Result;

/// Carries messages between the ranks of a job. Implement it to run over a network of your own, and
/// pass it to [`Job::join_transport`](crate::Job::join_transport).
///
/// Messages are 1 byte to 16 MiB long. Between two ranks they arrive whole and in order, and a rank
/// never sends to itself. Only [`wait`](Self::wait) may block for long; ringfold keeps the deadlines.
/// Dropping a transport means that its rank has left.
///
/// ```
/// use std::{sync::mpsc::{Receiver, Sender, TryRecvError, channel}, time::Duration};
/// use ringfold::{Error, Job, ReduceOp, Result, Transport};
///
/// /// Two ranks, joined by channels.
/// struct Pair { rank: usize, out: Sender<Vec<u8>>, inbox: Receiver<Vec<u8>> }
///
/// impl Transport for Pair {
///     fn rank(&self) -> usize { self.rank }
///     fn size(&self) -> usize { 2 }
///     fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool> {
///         self.out.send(message.to_vec()).map(|()| true).map_err(|_| Error::PeerLeft { rank: to })
///     }
///     fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
///         match self.inbox.try_recv() {
///             Ok(next) => { *message = next; Ok(true) }
///             Err(TryRecvError::Empty) => Ok(false),
///             Err(TryRecvError::Disconnected) => Err(Error::PeerLeft { rank: from }),
///         }
///     }
///     fn flush(&mut self) -> Result<Option<usize>> { Ok(None) }
///     fn wait(&mut self, timeout: Duration) -> Result<()> {
///         std::thread::sleep(timeout.min(Duration::from_micros(100)));
///         Ok(())
///     }
/// }
///
/// let ((to_0, at_0), (to_1, at_1)) = (channel(), channel());
/// let run = |pair: Pair| {
///     let mut values = [pair.rank as u32 + 1];
///     Job::new().join_transport(pair)?.all_reduce(&mut values, ReduceOp::Sum).map(|()| values)
/// };
/// let other = std::thread::spawn(move || run(Pair { rank: 1, out: to_0, inbox: at_1 }));
/// assert_eq!(run(Pair { rank: 0, out: to_1, inbox: at_0 })?, [3]);
/// assert_eq!(other.join().unwrap()?, [3]);
/// # Ok::<(), Error>(())
/// ```
pub trait Transport {
    /// This rank, below [`size`](Self::size).
    fn rank(&self) -> usize;

    /// The number of ranks, from 1 to 4,096.
    fn size(&self) -> usize;

    /// This rank's number among those on its machine. The default is [`rank`](Self::rank).
    fn local_rank(&self) -> usize {
        self.rank()
    }

    /// Takes a copy of `message` for rank `to`, or returns `false` if there is no room for it yet.
    /// There must be room for one message to each rank, even before that rank receives.
    ///
    /// # Errors
    /// [`PeerLeft`](crate::Error::PeerLeft) or [`PeerFailed`](crate::Error::PeerFailed) if `to` is
    /// gone. Any error, from any method, ends the job. One that this method or `try_recv` makes with `?` or
    /// [`Error::other`](crate::Error::other) is reported with the number of the peer.
    fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool>;

    /// Replaces whatever `message` holds with the next message from rank `from`, or returns `false` if that
    /// has not all come. The transport may swap the vector for one of its own, and reuse the old one.
    ///
    /// # Errors
    /// As [`try_send`](Self::try_send), once the messages that `from` did send have been received.
    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool>;

    /// Moves sends along. Returns a rank for which there are still unsent bytes, or `None` if every
    /// message will arrive without further calls. A collective returns only after `None`.
    fn flush(&mut self) -> Result<Option<usize>>;

    /// Sleeps until trying again may succeed, but for `timeout` at most, and keeps sends moving. What will be
    /// tried again is what has returned `false` since the last wait. Waking early is harmless.
    ///
    /// # Errors
    /// [`PeerFailed`](crate::Error::PeerFailed), every time, once the transport knows that some
    /// rank has died or aborted. A rank that has only left is no error here, as it may have finished.
    fn wait(&mut self, timeout: Duration) -> Result<()>;

    /// A count that changes when part of a message moves, which restarts the deadline. Without one, each
    /// whole message must move within the timeout.
    fn progress(&mut self) -> u64 {
        0
    }

    /// Tells all ranks, as far as it can without blocking, that rank `culprit` failed. After this the
    /// transport is only dropped. The default does nothing: ranks then fail one after another as
    /// their neighbours drop out, and name those neighbours instead of the culprit.
    fn abort(&mut self, culprit: usize, reason: &str) {
        let _ = (culprit, reason);
    }
}
