//! A communicator together with a device.

use std::ops::Deref;

use super::communicator::Communicator;
use crate::{Algorithm, Gpu, Result, engine::Scope};

/// A [`Communicator`] for one device's buffers, from [`Communicator::device`]. Its collectives also take views by value,
/// and refuse another device's buffers.
///
/// ```
/// use ringfold::Gpu;
/// let gathered = ringfold::run_threads(3, |comm| {
///     let gpu = Gpu::for_local_rank(comm.local_rank())?;
///     let ranks = gpu.upload(&[comm.rank() as u8; 2])?;
///     let mut all = gpu.zeros(0)?;
///     let lengths = comm.device(&gpu).all_gather_v(ranks.view(..comm.rank())?, &mut all)?;
///     assert_eq!(lengths, [0, 1, 2]);
///     all.to_vec()
/// })?;
/// assert_eq!(gathered[0], [1, 2, 2]);
/// # Ok::<(), ringfold::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct DeviceCommunicator(Communicator);

impl Communicator {
    /// The same group, for buffers of `gpu`.
    pub fn device(&self, gpu: &Gpu) -> DeviceCommunicator {
        DeviceCommunicator(self.with_scope(Scope { gpu: Some(gpu.clone()), ..self.scope.clone() }))
    }
}

impl DeviceCommunicator {
    /// See [`Communicator::with_algorithm`].
    #[must_use]
    pub fn with_algorithm(&self, algorithm: Algorithm) -> Self {
        Self(self.0.with_algorithm(algorithm))
    }

    /// See [`Communicator::fold_on_host`].
    #[must_use]
    pub fn fold_on_host(&self, host_fold: bool) -> Self {
        Self(self.0.fold_on_host(host_fold))
    }

    /// Waits for this device's queued work. No other rank takes part, but a lost device ends the job.
    pub fn synchronize(&self) -> Result<()> {
        self.scope.gpu.iter().try_for_each(Gpu::synchronize).inspect_err(|error| {
            if error.is_device_failure() {
                self.fail(error);
            }
        })
    }
}

impl Deref for DeviceCommunicator {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.0
    }
}
