//! Moving bytes between ranks: threads, shared memory, TCP, MPI, and a caller's own transport.

pub(crate) mod custom;
mod interface;
pub(crate) mod launcher;
mod limits;
#[cfg(feature = "mpi")]
pub(crate) mod mpi;
pub(crate) mod shared_memory;
mod tagged;
pub(crate) mod tcp;
pub(crate) mod threads;
mod zero_copy;

pub use interface::Transport;
pub(crate) use limits::{MAX_MESSAGE_BYTES, MAX_RANKS, WIRE_VERSION, brief};
use tagged::{DOORBELL, PAIRING};
pub(crate) use tagged::{Incoming, Outgoing, Seat, Sink, TaggedTransport, WholeMessage};
pub(crate) use zero_copy::ZeroCopyMessage;
