//! Calling MPI, and waiting for its requests.
//!
//! This uses the raw bindings: the crate's own requests panic when dropped while pending, and its
//! calls ignore error codes. A pending request only ever points at a vector that the transport
//! owns, and after a failure those are leaked, not freed.

use std::{
    ffi::c_int,
    time::{Duration, Instant},
};

use mpi::ffi::{self, MPI_Comm, MPI_Request};

use crate::{Error, Result};

/// MPI cannot sleep until a message comes or a deadline passes, so waits are naps of this length.
pub(super) const NAP: Duration = Duration::from_micros(200);

/// Calls an MPI function and turns its code into a `Result`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: MPI is initialised and may be called from this thread, as the transport is not
        // `Send`. Pointers are to locals that outlive the call, or to a `Pending`'s vector, which is
        // neither touched nor freed until its request completes.
        $crate::transport::mpi::calls::check(stringify!($function), unsafe { mpi::ffi::$function($($argument),*) })
    }};
}

/// Calls an MPI function whose last argument receives its result.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut value = std::mem::MaybeUninit::zeroed();
        $crate::transport::mpi::calls::call!($function($($argument,)* value.as_mut_ptr()))
            // SAFETY: MPI's handles, statuses and integers are all valid as zeros.
            .map(|()| unsafe { value.assume_init() })
    }};
}

pub(super) use {call, get};

pub(super) fn check(function: &str, code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let (mut text, mut len) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: `text` has the length that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    Err(Error::transport(format!("{function} failed: {}", String::from_utf8_lossy(&text[..len as usize]))))
}

pub(super) struct Pending {
    request: MPI_Request,
    pub bytes: Vec<u8>,
    done: bool,
}

impl Pending {
    pub(super) fn new(request: MPI_Request, bytes: Vec<u8>) -> Self {
        Self { request, bytes, done: false }
    }

    pub(super) fn test(&mut self) -> Result<bool> {
        let mut flag = 0;
        call!(MPI_Test(&mut self.request, &mut flag, ffi::RSMPI_STATUS_IGNORE))?;
        self.done = flag != 0;
        Ok(self.done)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if !self.done {
            std::mem::take(&mut self.bytes).leak();
        }
    }
}

pub(super) fn complete(mut pending: Pending, after: Duration) -> Result<Vec<u8>> {
    let started = Instant::now();
    while !pending.test()? {
        if started.elapsed() > after {
            return Err(Error::Timeout { waiting_for: "every MPI rank to join".into(), after });
        }
        std::thread::sleep(NAP);
    }
    Ok(std::mem::take(&mut pending.bytes))
}

/// Every rank's `own`, in rank order.
pub(super) fn gather(comm: MPI_Comm, own: [u64; 2], timeout: Duration) -> Result<Vec<[u64; 2]>> {
    const ROW: usize = size_of::<[u64; 2]>();
    let mut rows = bytemuck::bytes_of(&own).repeat(1 + get!(MPI_Comm_size(comm))? as usize);
    let (send, count) = (rows.as_mut_ptr(), ROW as c_int);
    let request = get!(MPI_Iallgather(
        send.cast(),
        count,
        ffi::RSMPI_UINT8_T,
        send.add(ROW).cast(),
        count,
        ffi::RSMPI_UINT8_T,
        comm
    ))?;
    Ok(bytemuck::pod_collect_to_vec(&complete(Pending::new(request, rows), timeout)?[ROW..]))
}
