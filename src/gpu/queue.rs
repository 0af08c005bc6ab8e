//! A queue that can be dropped while the device hangs.

use std::{
    ops::Deref,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use super::{instance, pipeline::Pipelines};

/// How long a drop waits for a device that has already outlasted a wait.
const OVERDUE_TIMEOUT: Duration = Duration::from_millis(100);

/// wgpu's last handle on a queue waits, with no deadline, for the device when it is dropped.
pub(super) struct Queue {
    /// `None` only while this is being dropped.
    raw: Option<(wgpu::Queue, wgpu::Device)>,
    timeout: Duration,
    overdue: AtomicBool,
    /// On lavapipe 26, destroying a pipeline waits for the device too.
    pub pipelines: Pipelines,
}

impl Queue {
    pub(super) fn new(queue: wgpu::Queue, device: wgpu::Device, timeout: Duration) -> Self {
        Self {
            raw: Some((queue, device)),
            timeout,
            overdue: AtomicBool::new(false),
            pipelines: Pipelines::default(),
        }
    }

    /// Notes whether the latest wait for the device ran out of time.
    pub(super) fn set_overdue(&self, overdue: bool) {
        self.overdue.store(overdue, Ordering::Relaxed);
    }
}

impl Deref for Queue {
    type Target = wgpu::Queue;

    fn deref(&self) -> &wgpu::Queue {
        &self.raw.as_ref().expect("only a drop takes the queue").0
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let Some((queue, device)) = self.raw.take() else { return };
        let pipelines = std::mem::take(&mut self.pipelines);
        let (done, until_done) = mpsc::channel::<()>();
        let close = move || {
            // These wait for the device, which must not keep other threads from opening theirs.
            drop((queue, pipelines));
            instance::release(device);
            drop(done);
        };
        let dropping = thread::Builder::new().name("ringfold drop".into()).spawn(close);
        let timeout = if *self.overdue.get_mut() { OVERDUE_TIMEOUT } else { self.timeout };
        match (dropping, until_done.recv_timeout(timeout)) {
            (_, Err(mpsc::RecvTimeoutError::Timeout)) => {
                log::warn!("the device is still busy, and will be closed in the background");
            }
            // A driver may keep state for this thread, which must go before the driver is unloaded.
            (Ok(thread), _) => _ = thread.join(),
            (Err(_), _) => {}
        }
    }
}
