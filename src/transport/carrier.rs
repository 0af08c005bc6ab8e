//! Shortcuts past a transport's own buffers, for the built-in transports that can take them.

use super::Transport;
use crate::Result;

/// Each method does what [`Transport`] does with a copy more. `spare` is any vector.
pub(crate) trait Carrier: Transport {
    /// Like `try_send`, but the receiver may read `message` where it is.
    ///
    /// # Safety
    /// `message` stays allocated and unchanged until rank `to` has received it, `flush` has returned
    /// `None`, or the transport is dropped.
    unsafe fn try_lend(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        self.try_send(to, message)
    }

    /// Shows the next message to `read`, which must not block, and returns its length.
    fn try_read(
        &mut self,
        from: usize,
        spare: &mut Vec<u8>,
        read: &mut dyn FnMut(&[u8]),
    ) -> Result<Option<usize>> {
        Ok(self.try_recv(from, spare)?.then(|| {
            read(spare);
            spare.len()
        }))
    }

    /// Puts the next message in `place`, and returns its length; if that is not the length of `place`,
    /// the job must end. A part may be written before the rest has come, so retries pass the same place.
    fn try_fill(&mut self, from: usize, spare: &mut Vec<u8>, place: &mut [u8]) -> Result<Option<usize>> {
        self.try_read(from, spare, &mut |message| {
            if message.len() == place.len() {
                place.copy_from_slice(message);
            }
        })
    }
}

/// A caller's transport.
impl Carrier for Box<dyn Transport> {}
