//! Communicators, and the executor that runs a schedule over host or device memory.

mod agreement;
mod call;
mod communicator;
mod device;
mod device_call;
mod device_memory;
mod endpoint;
mod executor;
mod host;
mod host_memory;
mod job;
mod layout;
mod memory;
mod pace;
mod request;
mod shard;
mod signature;
mod slices;
mod spans;

pub use communicator::Communicator;
pub use device::DeviceCommunicator;
pub use endpoint::AbortHandle;
pub use job::{Job, join, run_threads};
pub use shard::ShardLayout;
