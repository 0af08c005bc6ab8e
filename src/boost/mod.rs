//! A whole booster: from rows of floats to a model that XGBoost loads. It needs the feature `boost`.
//!
//! | Step | Type |
//! |---|---|
//! | Describe the data | [`Rows`], [`Dataset`] |
//! | Choose XGBoost's parameters | [`Params`], [`Objective`], [`Metric`] |
//! | Train, on one device or on every rank of a job | [`Trainer`] |
//! | Save, load and predict | [`Model`], [`Scorer`] |
//!
//! A model has the same bits on any ranks and drivers, however the rows are sharded. The module uses only the public
//! API of [`grow`](crate::grow) and [`tree`](crate::tree), so a booster of your own can do all that it does.

mod auc;
mod base_score;
mod booster;
mod custom;
mod dataset;
mod evaluation;
mod file;
mod importance;
mod job_order;
mod link;
mod metric;
mod model;
mod objective;
mod params;
mod parse;
mod resident;
mod rows;
mod schema;
mod scorer;
mod select;
mod stopping;
mod trainer;

pub use dataset::Dataset;
pub use evaluation::Score;
pub use file::Format;
pub use importance::Importance;
pub use metric::Metric;
pub use model::Model;
pub use objective::Objective;
pub use params::Params;
pub use rows::{Column, Float, Rows, Visit};
pub use schema::{Categories, Schema};
pub use scorer::Scorer;
pub use trainer::{Round, Trainer};
