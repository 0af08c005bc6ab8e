//! What needs both kernels and ranks: a job's [cuts](crate::tree::Cuts::quantiles), the tree [`Grower`], and the
//! objectives and metrics of [`Labels`].
//!
//! All give the same bits on any number of ranks, however the rows are sharded, and on any mix of devices.
//! For one device, pass [`Alone`] in place of a communicator.

mod draft;
mod exact_sum;
mod features;
mod grower;
mod kept;
pub(crate) mod kernels;
pub(crate) mod objective;
mod options;
mod pacing;
mod precision;
mod quantiles;
mod ranks;
mod recorded;
mod script;
mod shard;
mod sizes;
mod stepper;
mod workspace;

pub use exact_sum::ExactSum;
pub use grower::Grower;
pub use objective::{Labels, Metric, Objective, exact_wgsl};
pub use options::{GrowOptions, GrowPolicy};
pub use ranks::{Alone, Peers, Ranks};
