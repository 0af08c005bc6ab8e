//! One call as a state machine, over host or device memory. Nothing here reads a clock or sleeps.
//!
//! An [`Operation`] is a future that the compiler builds from [`protocol`]. Whoever polls it learns from its
//! [`Context`] whether it moved, and what it waits for.

mod arguments;
mod call;
mod context;
mod credits;
mod device_arguments;
mod device_memory;
mod early;
mod exchange;
mod executor;
mod group;
mod header;
mod host_arguments;
mod host_memory;
mod layout;
mod lengths;
mod links;
mod memory;
mod operation;
mod pipeline;
mod protocol;
mod request;
mod shard;
mod signature;
#[cfg(test)]
mod simulation;
mod slices;
mod spans;
mod staged_host_fold;
mod tag;

pub(crate) use arguments::{Folding, Open, Opened};
pub(crate) use context::{Context, Engine};
pub(crate) use device_arguments::{DeviceArguments, DeviceTargets, check_halves};
pub(crate) use group::Group;
pub(crate) use host_arguments::{HostArguments, HostTargets};
pub(crate) use operation::{Invocation, Operation, Scope};
pub(crate) use pipeline::{MAX_EAGER_BYTES, MAX_SEGMENT_BYTES, Pipeline, Settings};
pub(crate) use protocol::Outcome;
pub(crate) use request::Request;
pub use shard::ShardLayout;
