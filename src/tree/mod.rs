//! The kernels between floats and a forest. Each works alone; a [`Grower`](crate::grow::Grower) joins
//! those that grow a tree.
//!
//! | Step | Type |
//! |---|---|
//! | Turn floats into bins | [`Floats`], [`Batches`], [`Cuts`], [`Binner`] |
//! | Hold the binned features, and the rows of each node | [`BinMatrix`], [`RowSet`] |
//! | Agree on a fixed-point scale | [`Gradients`] |
//! | Sum gradients by bin | [`HistogramBuilder`] |
//! | Choose each node's split | [`SplitSearch`] |
//! | Send rows left and right | [`Partitioner`] |
//! | Give rows their leaf, or its value | [`Leaves`] |
//! | Hold trees, and score rows with them | [`Tree`], [`Forest`], [`Predictor`], [`HostPredictor`] |
//!
//! Every kernel records into your encoder, which must be of the same device, and works under wgpu's
//! default limits with no optional features. Once its sizes repeat it creates no buffers.
//!
//! # Errors
//!
//! A kernel that returns an error has recorded nothing. All of them can return
//! [`LengthMismatch`](crate::Error::LengthMismatch), [`LimitExceeded`](crate::Error::LimitExceeded),
//! [`ForeignBuffer`](crate::Error::ForeignBuffer), [`MissingUsage`](crate::Error::MissingUsage),
//! [`Overlap`](crate::Error::Overlap) and [`Device`](crate::Error::Device).
//!
//! Data that is already on the device is guarded in the shader. The first fault there comes back
//! from the next [`Gpu::synchronize`](crate::Gpu::synchronize) or readback on that `Gpu`, on any thread.

pub(crate) mod batches;
mod binner;
mod binning;
mod bins;
pub(crate) mod cuts;
pub(crate) mod floats;
pub(crate) mod forest;
mod full;
pub(crate) mod gradients;
pub(crate) mod histogram;
mod host;
pub(crate) mod kernels;
mod leaves;
pub(crate) mod matrix;
mod nodes;
mod packed;
pub(crate) mod partition;
pub(crate) mod plan;
mod predictor;
mod records;
mod rows;
pub(crate) mod search;
pub(crate) mod walk;

pub use batches::Batches;
pub use binner::Binner;
pub use bins::{Bin, BinLayout};
pub use cuts::Cuts;
pub use floats::{DeviceFloats, Floats};
pub use forest::{Branch, Condition, Forest, Node, Tree};
pub use gradients::Gradients;
pub use histogram::HistogramBuilder;
pub use host::HostPredictor;
pub use leaves::Leaves;
pub use matrix::BinMatrix;
pub use nodes::NodeSplits;
pub use partition::Partitioner;
pub use predictor::Predictor;
pub use records::{NodeRange, Split, WGSL_RECORDS};
pub use rows::RowSet;
pub use search::{SearchExtras, SplitOptions, SplitSearch};
pub use walk::DeviceRows;
