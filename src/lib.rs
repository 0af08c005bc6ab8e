#![doc = include_str!("../README.md")]

#[cfg(target_endian = "big")]
compile_error!("ringfold's wire format and its shaders are little-endian");

#[cfg(any(test, feature = "cli"))]
mod catalogue;
mod collective;
mod element;
mod error;
mod fault;
mod gpu;
pub mod grow;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internals;
#[cfg(test)]
mod loan_tests;
mod op;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod oracle;
mod reduce;
mod schedule;
#[cfg(test)]
mod source_tests;
#[cfg(test)]
mod translation_tests;
mod transport;
pub mod tree;

pub use bytemuck;
pub use collective::{AbortHandle, Communicator, DeviceCommunicator, Job, ShardLayout, join, run_threads};
pub use element::{Element, ElementType};
pub use error::{Error, Result};
pub use gpu::{AdapterClass, ArrayView, DeviceBuffer, Dynamic, Gpu, GpuBuilder, GpuStats, View, ViewMut};
#[doc(no_inline)]
pub use half::{bf16, f16};
#[cfg(feature = "mpi")]
pub use mpi;
pub use op::ReduceOp;
pub use reduce::{DeviceOp, HostOp};
pub use schedule::Algorithm;
pub use transport::{Transport, tcp::TcpOptions};
pub use wgpu;

/// Runs the manual's programs as tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/collectives.md")]
#[doc = include_str!("../docs/tree-kernels.md")]
struct Manual;
