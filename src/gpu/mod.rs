//! The device, its buffers, and the machinery that every kernel shares.

mod array;
mod buffer;
mod commands;
mod device;
mod download;
mod faults;
mod mapping;
mod open;
mod pool;
mod queue;
mod scratch;
pub(crate) mod shader;
mod span;
mod staging;
mod transfer;
mod tuning;
mod view;

pub use array::{ArrayView, Dynamic};
pub use buffer::DeviceBuffer;
pub(crate) use commands::Commands;
pub use device::{Gpu, GpuStats};
pub use open::GpuBuilder;
pub(crate) use pool::Table;
pub(crate) use scratch::Scratch;
pub(crate) use span::{Span, check_disjoint};
pub(crate) use staging::Stage;
pub use tuning::AdapterClass;
pub(crate) use tuning::{Team, Tuning};
pub use view::{View, ViewMut};
