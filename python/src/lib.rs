//! `ringfold._core`: the booster, for the Python package. `ringfold/_core.pyi` describes it.

mod device;
mod error;
mod model;
mod rank;
mod rows;
mod train;

#[pyo3::pymodule]
mod _core {
    #[pymodule_export]
    use crate::{
        device::{Device, adapters},
        error::{PeerError, RingfoldError},
        model::Model,
        rank::{MeetingPoint, Rank},
        train::{are_same_params, parameter_names, train},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
