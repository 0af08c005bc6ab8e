//! Tags on a caller's own transport. It has no handshake, so each message ends with its tag and the wire version.

use std::{collections::BTreeMap, time::Duration};

use bytemuck::{Pod, Zeroable};

use super::{Incoming, Outgoing, Seat, Sink, TaggedTransport, Transport, WIRE_VERSION};
use crate::{Error, Result};

const MAGIC: [u8; 4] = *b"ring";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Trailer {
    tag: u64,
    magic: [u8; 4],
    version: u32,
}

pub(crate) struct CustomTransport {
    inner: Box<dyn Transport>,
    /// For each link, a message that it had no room for. Keeping it spares a copy at each retry.
    refused: BTreeMap<usize, Vec<u8>>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

/// A caller's transport may not say whose link failed.
fn naming(peer: usize) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Other(cause) => Error::transport(format!("the link to rank {peer} failed: {cause}")),
        error => error,
    }
}

impl CustomTransport {
    pub(crate) fn new(inner: Box<dyn Transport>) -> Self {
        Self { inner, refused: BTreeMap::new(), outgoing: Vec::new(), incoming: Vec::new() }
    }

    /// Returns whether no refused message is left for rank `to`.
    fn retry(&mut self, to: usize) -> Result<bool> {
        let Some(message) = self.refused.get(&to) else { return Ok(true) };
        let sent = self.inner.try_send(to, message).map_err(naming(to))?;
        if sent {
            self.outgoing = self.refused.remove(&to).unwrap_or_default();
        }
        Ok(sent)
    }
}

impl TaggedTransport for CustomTransport {
    fn seat(&self) -> Seat {
        Seat { rank: self.inner.rank(), size: self.inner.size(), local_rank: self.inner.local_rank() }
    }

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool> {
        if !self.retry(to)? {
            return Ok(false);
        }
        message.bytes().clone_into(&mut self.outgoing);
        self.outgoing.extend(bytemuck::bytes_of(&Trailer { tag, magic: MAGIC, version: WIRE_VERSION }));
        if !self.inner.try_send(to, &self.outgoing).map_err(naming(to))? {
            self.refused.insert(to, std::mem::take(&mut self.outgoing));
        }
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool> {
        if !self.inner.try_recv(from, &mut self.incoming).map_err(naming(from))? {
            return Ok(false);
        }
        let len = self.incoming.len().saturating_sub(size_of::<Trailer>());
        let Ok(Trailer { tag, magic: MAGIC, version: WIRE_VERSION }) =
            bytemuck::try_pod_read_unaligned(&self.incoming[len..])
        else {
            return Err(Error::transport(format!(
                "rank {from} does not have wire version {WIRE_VERSION}, as rank {} does; give every rank the same release of ringfold",
                self.inner.rank()
            )));
        };
        self.incoming.truncate(len);
        sink.take(tag, Incoming::Owned(&mut self.incoming));
        Ok(true)
    }

    fn unfinished(&mut self, to: usize) -> Result<usize> {
        let refused = usize::from(!self.retry(to)?);
        // The transport names only one of the ranks that it has bytes for.
        Ok(if self.inner.flush()?.is_some() { usize::MAX } else { refused })
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.inner.wait(timeout)
    }

    fn progress(&mut self) -> u64 {
        self.inner.progress()
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.inner.abort(culprit, reason);
    }
}
