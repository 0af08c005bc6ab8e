//! Devices.

use std::mem::ManuallyDrop;

use pyo3::prelude::*;
use ringfold::{Gpu, wgpu::DeviceType};

use crate::error::detached;

/// As `ringfold.Device` has it.
type Adapter = (String, String, String, String, bool);

#[pyfunction]
pub fn adapters(py: Python<'_>) -> PyResult<Vec<Adapter>> {
    let all = detached(py, || Gpu::builder().adapters())?;
    let describe = |info: ringfold::wgpu::AdapterInfo| {
        let driver = format!("{} {}", info.driver, info.driver_info).trim().into();
        (
            info.name,
            info.backend.to_string(),
            driver,
            info.device_pci_bus_id,
            info.device_type == DeviceType::Cpu,
        )
    };
    Ok(all.into_iter().map(describe).collect())
}

/// It is never closed: in a forked child, that would wait for the parent's threads.
#[pyclass(frozen, module = "ringfold._core")]
pub struct Device(pub ManuallyDrop<Gpu>);

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, index: usize) -> PyResult<Self> {
        detached(py, || Gpu::for_local_rank(index)).map(|gpu| Self(ManuallyDrop::new(gpu)))
    }

    fn works(&self, py: Python<'_>) -> bool {
        detached(py, || self.0.synchronize()).is_ok()
    }
}
