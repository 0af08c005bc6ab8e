//! The sizes in which messages move. `docs/performance.md` has the measurements behind them.

use crate::schedule::WINDOW;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub segment: usize,
    /// Segments of one step that start before any of the next.
    pub depth: usize,
    /// A message is short if all ranks' sources together are at most this many bytes.
    pub short: usize,
}

impl Pace {
    /// Host memory between threads: segments are read where they lie, so long ones cost no cache.
    pub(super) const THREADS: Self = Self { segment: 512 << 10, depth: 1, short: 4 << 10 };

    /// Host memory between processes: each message costs system calls.
    pub(super) const PROCESSES: Self = Self { segment: 512 << 10, depth: 1, short: 128 << 10 };

    /// Device memory that is staged: each segment costs a submission, and several should be in flight.
    pub(super) const STAGED: Self = Self { segment: 1 << 20, depth: WINDOW, short: 128 << 10 };
}
