#![doc = include_str!("../README.md")]

#[cfg(target_endian = "big")]
compile_error!("ringfold's wire format and its shaders are little-endian");

#[macro_use]
mod error;

#[cfg(feature = "boost")]
pub mod boost;
#[cfg(feature = "internals")]
mod catalogue;
mod collective;
mod element;
mod engine;
mod fault;
mod gpu;
pub mod grow;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod last_error;
mod names;
mod op;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod oracle;
mod reduce;
mod schedule;
mod sync;
mod transport;
pub mod tree;
#[cfg(test)]
mod zero_copy_tests;

pub use bytemuck;
pub use collective::{
    AbortHandle, Caller, Communicator, Destination, DeviceCommunicator, Failed, Job, OwnThread, Pending,
    Poller, Resizable, RootPasses, SharedCommunicator, Source, join, join_shared, local_ranks, run_threads,
};
pub use element::{Element, ElementType};
pub use engine::ShardLayout;
pub use error::{Error, Result};
pub use gpu::{
    AdapterClass, ArrayView, DeviceBuffer, Dynamic, Gpu, GpuBuilder, GpuStats, Timer, View, ViewMut,
};
#[doc(no_inline)]
pub use half::{bf16, f16};
#[cfg(feature = "mpi")]
pub use mpi;
pub use op::ReduceOp;
pub use reduce::{DeviceOp, HostOp};
pub use schedule::Algorithm;
pub use transport::{
    Transport,
    tcp::{MeetingPoint, TcpOptions},
};
pub use wgpu;

/// Runs the manual's programs as tests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $file:literal)*) => {$(
            #[doc = include_str!(concat!("../docs/", $file, ".md"))]
            mod $name {}
        )*};
    }

    pages! {
        benchmarking: "benchmarking" boosting: "boosting" collectives: "collectives" machines: "machines"
        porting: "porting" shared: "shared" tree_kernels: "tree-kernels"
    }
}
