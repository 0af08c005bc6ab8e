//! A rank's handle on its job, and the driver that polls its calls.

mod abort;
mod buffers;
mod call;
mod caller;
mod collectives;
mod communicator;
mod device;
mod driver;
mod job;
mod roll_call;
mod shared;

pub use abort::AbortHandle;
pub use buffers::{Destination, Resizable, Source};
pub use caller::Caller;
pub use collectives::RootPasses;
pub use communicator::Communicator;
pub use device::DeviceCommunicator;
pub use driver::Poller;
pub use job::{Job, join, join_shared, local_ranks, run_threads};
pub use shared::{Failed, OwnThread, Pending, SharedCommunicator};
