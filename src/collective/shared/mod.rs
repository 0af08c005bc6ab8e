//! The handle that threads can share. A thread of its own polls its calls.

mod handle;
mod pending;
mod promise;
mod threads;
mod worker;

pub use handle::{OwnThread, SharedCommunicator};
pub use pending::{Failed, Pending};
