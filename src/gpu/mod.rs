//! The device, its buffers, and the machinery that every kernel shares.

mod array;
mod buffer;
mod commands;
mod device;
mod download;
mod faults;
mod kernel;
mod mapping;
mod open;
mod pipeline;
mod pool;
mod queue;
pub(crate) mod resolver;
mod scratch;
pub(crate) mod sources;
mod span;
mod staging;
pub(crate) mod transfer;
pub(crate) mod tuning;
mod view;

pub use array::{ArrayView, Dynamic};
pub use buffer::DeviceBuffer;
pub(crate) use commands::Commands;
pub use device::{Gpu, GpuStats};
pub(crate) use kernel::{Kernel, Params, Variant, params};
pub use open::GpuBuilder;
pub(crate) use pipeline::with_stack_for;
pub(crate) use pool::Table;
pub(crate) use scratch::Scratch;
pub(crate) use span::{Span, check_disjoint};
pub(crate) use staging::Stage;
pub use tuning::AdapterClass;
pub(crate) use tuning::Tuning;
pub use view::{View, ViewMut};
