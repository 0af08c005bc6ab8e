//! The ranks of a job.

use std::{sync::Mutex, time::Duration};

use pyo3::{exceptions::PyValueError, prelude::*, types::PyBytes};
use ringfold::{Job, SharedCommunicator, TcpOptions};

use crate::error::detached;

/// One rank of a job, for an estimator's `fit`. `ringfold.join` gives one.
#[pyclass(frozen, module = "ringfold")]
pub struct Rank(pub SharedCommunicator);

#[pymethods]
impl Rank {
    #[staticmethod]
    fn _threads(py: Python<'_>, size: usize) -> PyResult<Vec<Self>> {
        // A thread cannot vanish as a machine can, so it may take any time.
        let job = Job::new().timeout(Duration::from_secs(365 * 24 * 3600));
        Ok(detached(py, || job.local_ranks(size))?.into_iter().map(Self).collect())
    }

    #[staticmethod]
    fn _from_launcher(py: Python<'_>) -> PyResult<Self> {
        detached(py, ringfold::join_shared).map(Self)
    }

    #[staticmethod]
    fn _over_tcp(
        py: Python<'_>,
        address: String,
        rank: usize,
        size: usize,
        token: String,
        bind: Option<String>,
        point: Option<&MeetingPoint>,
    ) -> PyResult<Self> {
        let taken = |point: &MeetingPoint| point.point.lock().ok().and_then(|mut point| point.take());
        let point = point.map(|point| {
            taken(point).ok_or_else(|| PyValueError::new_err("the meeting point has been used"))
        });
        let point = point.transpose()?;
        let options = TcpOptions::new(rank, size, address).token(token);
        let options = bind.into_iter().fold(options, TcpOptions::bind);
        let join = move || match point {
            Some(point) => Job::new().join_tcp_at(point, &options),
            None => Job::new().join_tcp(&options),
        };
        detached(py, || SharedCommunicator::join_with(join)).map(Self)
    }

    /// Its index in the job, from 0.
    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The number of ranks in the job.
    #[getter]
    fn size(&self) -> usize {
        self.0.size()
    }

    /// End the job, from any thread. The other ranks get `reason` as an error.
    fn abort(&self, reason: &str) {
        self.0.abort_handle().abort(reason);
    }

    fn _all_gather<'py>(&self, py: Python<'py>, own: &[u8]) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let mut all = Vec::new();
        let lens = detached(py, || self.0.all_gather_v(own, &mut all))?;
        let mut rest = &all[..];
        Ok(lens.into_iter().map(|len| PyBytes::new(py, rest.split_off(..len).unwrap_or_default())).collect())
    }

    fn __repr__(&self) -> String {
        format!("<ringfold rank {} of {}>", self.0.rank(), self.0.size())
    }
}

/// A port at which a job will meet. Rank 0 makes it from one of its machine's addresses, tells the other ranks its
/// `address`, and passes it to `ringfold.join`. With no port, the system chooses one.
#[pyclass(frozen, module = "ringfold")]
pub struct MeetingPoint {
    point: Mutex<Option<ringfold::MeetingPoint>>,
    /// Where it listens, as `host:port`.
    #[pyo3(get)]
    address: String,
}

#[pymethods]
impl MeetingPoint {
    #[new]
    fn new(py: Python<'_>, address: &str) -> PyResult<Self> {
        let point = detached(py, || ringfold::MeetingPoint::bind(address))?;
        Ok(Self { address: point.address().to_string(), point: Mutex::new(Some(point)) })
    }
}
