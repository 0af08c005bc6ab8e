//! What needs both kernels and ranks: a job's [cuts](crate::tree::Cuts::quantiles), and the tree [`Grower`].
//!
//! Both give the same bits on any number of ranks, however the rows are sharded, and on any mix of devices.
//! For one device, pass [`Alone`] in place of a communicator.

mod draft;
mod features;
mod grower;
pub(crate) mod kernels;
mod options;
mod pacing;
mod precision;
mod quantiles;
mod ranks;
mod recorded;
mod script;
mod sizes;
mod stepper;
mod workspace;

pub use grower::Grower;
pub use options::{GrowOptions, GrowPolicy};
pub use ranks::{Alone, Ranks};
