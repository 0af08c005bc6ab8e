//! Shortcuts past a transport's own buffers, for the built-in transports that can take them.

use super::Transport;
use crate::Result;

/// Where a message ends up.
pub(crate) trait Sink {
    /// Uses the message where it lies, without blocking. It may have the wrong length.
    fn take(&mut self, message: &[u8]);

    /// The bytes that the message replaces, if that is all there is to do. They may be on loan until the
    /// message has come, so only a transport that never lends may ask.
    fn place(&mut self) -> Option<&mut [u8]>;
}

/// Each method does what [`Transport`] does with a copy more.
pub(crate) trait Carrier: Transport {
    /// Like `try_send`, but the receiver may read `message` where it is.
    ///
    /// # Safety
    /// `message` stays allocated and unchanged until rank `to` has received it, `flush` has returned
    /// `None`, or the transport is dropped.
    unsafe fn try_lend(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        self.try_send(to, message)
    }

    /// Gives the next message to `sink`, and returns its length once all of it has come. Retries pass the
    /// same sink. `spare` is any vector.
    fn try_deliver(
        &mut self,
        from: usize,
        spare: &mut Vec<u8>,
        sink: &mut dyn Sink,
    ) -> Result<Option<usize>> {
        deliver_copy(self, from, spare, sink)
    }
}

pub(super) fn deliver_copy(
    transport: &mut (impl Transport + ?Sized),
    from: usize,
    spare: &mut Vec<u8>,
    sink: &mut dyn Sink,
) -> Result<Option<usize>> {
    Ok(transport.try_recv(from, spare)?.then(|| {
        sink.take(spare);
        spare.len()
    }))
}

/// A caller's transport.
impl Carrier for Box<dyn Transport> {}
