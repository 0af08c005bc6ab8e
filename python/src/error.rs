//! From ringfold's errors to Python's.

use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
};

use pyo3::{
    create_exception,
    exceptions::{PyMemoryError, PyRuntimeError, PyValueError},
    prelude::*,
};
use ringfold::Error;

create_exception!(ringfold, RingfoldError, PyRuntimeError, "A device, a driver or another rank has failed.");
create_exception!(ringfold._core, PeerError, RingfoldError, "The cause is on another rank.");

fn convert(py: Python<'_>, error: &Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::Other(inner) => match (inner.downcast_ref::<PyErr>(), inner.downcast_ref::<io::Error>()) {
            (Some(own), _) => own.clone_ref(py),
            (_, Some(file)) => io::Error::new(file.kind(), message).into(),
            _ => RingfoldError::new_err(message),
        },
        Error::OutOfMemory { .. } | Error::DataTooLarge { .. } => PyMemoryError::new_err(message),
        Error::PeerRefused { .. } | Error::PeerFailed { .. } | Error::PeerLeft { .. } => {
            PeerError::new_err(message)
        }
        Error::InvalidArgument { .. }
        | Error::LengthMismatch { .. }
        | Error::LimitExceeded { .. }
        | Error::BadCategory { .. }
        | Error::BadCsr { .. }
        | Error::BadCuts { .. }
        | Error::BadGradient { .. }
        | Error::BadModel { .. }
        | Error::BadTree { .. }
        | Error::ModelMismatch { .. }
        | Error::TokenRequired { .. } => PyValueError::new_err(message),
        _ => RingfoldError::new_err(message),
    }
}

/// Runs `work` without the GIL. A panic becomes an ordinary exception.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> ringfold::Result<T> + Send) -> PyResult<T> {
    match py.detach(|| catch_unwind(AssertUnwindSafe(work))) {
        Ok(outcome) => outcome.map_err(|error| convert(py, &error)),
        Err(panic) => {
            let message =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
            Err(RingfoldError::new_err(format!(
                "this is a bug in ringfold: {}",
                message.unwrap_or("it panicked")
            )))
        }
    }
}

/// Runs `work` with the GIL. Its exception passes through ringfold unchanged.
pub fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> ringfold::Result<T> {
    Python::attach(work).map_err(Error::other)
}
