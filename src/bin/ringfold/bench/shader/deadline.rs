//! Giving up on a driver, which cannot be interrupted.

use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Instant,
};

/// Ends the process with `message`, unless `work` returns by `deadline`.
pub fn within<T>(deadline: Option<Instant>, message: String, work: impl FnOnce() -> T) -> T {
    let Some(deadline) = deadline else { return work() };
    let (_working, done) = mpsc::channel::<()>();
    thread::spawn(move || {
        if done.recv_timeout(deadline.saturating_duration_since(Instant::now()))
            == Err(RecvTimeoutError::Timeout)
        {
            give_up(&message);
        }
    });
    work()
}

/// Returning would destroy pipelines, and an ordinary exit runs the driver's handlers. Either may wait for the shader.
pub fn give_up(message: &str) -> ! {
    eprintln!("ringfold: {message}");
    #[cfg(unix)]
    // SAFETY: it may be called at any time, and all output has been written.
    unsafe {
        libc::_exit(1)
    }
    #[cfg(not(unix))]
    std::process::exit(1)
}
