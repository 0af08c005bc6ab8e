//! Safe forms of the MPI calls that the transport makes.
//!
//! This uses the raw bindings: the crate's own requests panic when dropped while pending, and its
//! calls ignore error codes.

use std::{
    ffi::{CStr, c_int},
    marker::PhantomData,
    mem::MaybeUninit,
    ptr,
    time::{Duration, Instant},
};

use mpi::{
    environment,
    ffi::{self, MPI_Comm, MPI_Request, MPI_Status},
    raw::AsRaw,
};

use crate::{Error, Result};

/// MPI cannot sleep until a message comes or a deadline passes, so waits look this often.
pub(super) const POLL_INTERVAL: Duration = Duration::from_micros(200);

fn check(function: &str, code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let (mut text, mut len) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: `text` has the length that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    Err(Error::transport(format!("{function} failed: {}", String::from_utf8_lossy(&text[..len as usize]))))
}

/// Starts MPI unless the application has, and returns whether it did.
pub(super) fn initialize() -> Result<bool> {
    if environment::is_initialized() {
        return Ok(false);
    }
    // SAFETY: MPI has not been started, and allows null for the program's arguments.
    check("MPI_Init_thread", unsafe {
        ffi::MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), ffi::RSMPI_THREAD_FUNNELED, &mut 0)
    })?;
    Ok(true)
}

/// Asks MPI's tool interface, which works before MPI starts.
#[cfg(not(windows))]
pub(super) fn has_control_variable(name: &CStr) -> bool {
    let success = ffi::MPI_SUCCESS as c_int;
    // SAFETY: the interface is started first, reads `name` to its end, and writes one integer in each call. It
    // stays started, which costs nothing, so that MPI does not load its components twice.
    unsafe {
        ffi::MPI_T_init_thread(ffi::RSMPI_THREAD_FUNNELED, &mut 0) == success
            && ffi::MPI_T_cvar_get_index(name.as_ptr(), &mut 0) == success
    }
}

/// MS-MPI has no tool interface.
#[cfg(windows)]
pub(super) fn has_control_variable(_: &CStr) -> bool {
    false
}

/// Every rank of `parent` calls this.
///
/// # Safety
/// `parent` is live, and this thread may call MPI.
#[cfg(not(windows))]
unsafe fn duplicate(parent: MPI_Comm, timeout: Duration) -> Result<MPI_Comm> {
    let (mut request, copy) = (Request::new(Vec::new()), Box::into_raw(Box::new(parent)));
    // SAFETY: `copy` is never freed, since MPI may still write it after a timeout.
    check("MPI_Comm_idup", unsafe { ffi::MPI_Comm_idup(parent, copy, &mut request.raw) })?;
    request.complete(timeout)?;
    // SAFETY: the request is complete, so MPI has written the handle.
    Ok(unsafe { *copy })
}

/// MS-MPI has only the form that blocks, so the deadline is kept by a barrier before it.
///
/// # Safety
/// `parent` is live, and this thread may call MPI.
#[cfg(windows)]
unsafe fn duplicate(parent: MPI_Comm, timeout: Duration) -> Result<MPI_Comm> {
    let (mut request, mut copy) = (Request::new(Vec::new()), parent);
    // SAFETY: as the caller promises.
    check("MPI_Ibarrier", unsafe { ffi::MPI_Ibarrier(parent, &mut request.raw) })?;
    request.complete(timeout)?;
    // SAFETY: MPI writes one handle.
    check("MPI_Comm_dup", unsafe { ffi::MPI_Comm_dup(parent, &mut copy) }).map(|()| copy)
}

/// A live communicator, on a thread that may call MPI. It is not `Send`, so that stays true.
pub(super) struct Comm {
    raw: MPI_Comm,
    thread: PhantomData<*const ()>,
}

/// A message that can be received.
pub(super) struct Envelope {
    pub from: usize,
    pub tag: c_int,
    pub len: usize,
}

impl Comm {
    /// A duplicate of `parent`, whose errors come back as codes. Every rank of `parent` calls this.
    pub(super) fn duplicate(parent: &impl AsRaw<Raw = MPI_Comm>, timeout: Duration) -> Result<Self> {
        if environment::is_finalized() {
            return Err(Error::transport("MPI has been finalized, and a process can start it only once"));
        }
        let (parent, mut is_main, mut is_inter) = (parent.as_raw(), 0, 0);
        // SAFETY: MPI is running, and any thread may ask this.
        check("MPI_Is_thread_main", unsafe { ffi::MPI_Is_thread_main(&mut is_main) })?;
        if is_main == 0 && environment::threading_support() < mpi::Threading::Serialized {
            return Err(Error::transport(
                "MPI may be called only from the thread that started it; ask for MPI_THREAD_SERIALIZED",
            ));
        }
        // SAFETY: `parent` is borrowed, and this thread may call MPI.
        check("MPI_Comm_test_inter", unsafe { ffi::MPI_Comm_test_inter(parent, &mut is_inter) })?;
        if is_inter != 0 {
            bail!("an MPI intercommunicator cannot be adopted");
        }
        // SAFETY: likewise.
        let raw = unsafe { duplicate(parent, timeout) }?;
        // SAFETY: the handle is live, and the handler is MPI's own.
        check("MPI_Comm_set_errhandler", unsafe {
            ffi::MPI_Comm_set_errhandler(raw, ffi::RSMPI_ERRORS_RETURN)
        })?;
        Ok(Self { raw, thread: PhantomData })
    }

    pub(super) fn rank(&self) -> Result<usize> {
        let mut rank = 0;
        // SAFETY: MPI writes one integer.
        check("MPI_Comm_rank", unsafe { ffi::MPI_Comm_rank(self.raw, &mut rank) })?;
        Ok(rank as usize)
    }

    pub(super) fn size(&self) -> Result<usize> {
        let mut size = 0;
        // SAFETY: MPI writes one integer.
        check("MPI_Comm_size", unsafe { ffi::MPI_Comm_size(self.raw, &mut size) })?;
        Ok(size as usize)
    }

    /// The ranks on this machine. It blocks until every rank has called it.
    pub(super) fn machine(&self) -> Result<Self> {
        let mut raw = self.raw;
        // SAFETY: MPI writes one handle.
        check("MPI_Comm_split_type", unsafe {
            ffi::MPI_Comm_split_type(self.raw, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL, &mut raw)
        })?;
        Ok(Self { raw, thread: PhantomData })
    }

    /// It may block until every rank has called it, so a drop does not do this.
    pub(super) fn free(&mut self) -> Result<()> {
        // SAFETY: MPI replaces the handle with the null one, which later calls refuse.
        check("MPI_Comm_free", unsafe { ffi::MPI_Comm_free(&mut self.raw) })
    }

    /// Ends MPI for the process.
    ///
    /// # Safety
    /// Nothing may call MPI afterwards.
    pub(super) unsafe fn finalize(&self) -> Result<()> {
        // SAFETY: as the caller promises.
        check("MPI_Finalize", unsafe { ffi::MPI_Finalize() })
    }

    pub(super) fn start_send(&self, to: usize, tag: c_int, bytes: Vec<u8>) -> Result<Request> {
        let mut request = Request::new(bytes);
        let (start, len) = (request.bytes.as_ptr().cast(), request.bytes.len() as c_int);
        // SAFETY: the request owns the bytes.
        check("MPI_Isend", unsafe {
            ffi::MPI_Isend(start, len, ffi::RSMPI_UINT8_T, to as c_int, tag, self.raw, &mut request.raw)
        })?;
        Ok(request)
    }

    /// `None` stands for any rank, or any tag.
    pub(super) fn probe(&self, from: Option<usize>, tag: Option<c_int>) -> Result<Option<Envelope>> {
        let (mut found, mut status, mut len) = (0, MaybeUninit::<MPI_Status>::zeroed(), 0);
        // SAFETY: MPI writes one integer and one status. The wildcards are its own constants.
        check("MPI_Iprobe", unsafe {
            let from = from.map_or(ffi::RSMPI_ANY_SOURCE, |rank| rank as c_int);
            ffi::MPI_Iprobe(
                from,
                tag.unwrap_or(ffi::RSMPI_ANY_TAG),
                self.raw,
                &mut found,
                status.as_mut_ptr(),
            )
        })?;
        if found == 0 {
            return Ok(None);
        }
        // SAFETY: MPI has filled it in.
        let status = unsafe { status.assume_init() };
        // SAFETY: MPI reads that status, and writes one integer.
        check("MPI_Get_count", unsafe { ffi::MPI_Get_count(&status, ffi::RSMPI_UINT8_T, &mut len) })?;
        Ok(Some(Envelope { from: status.MPI_SOURCE as usize, tag: status.MPI_TAG, len: len as usize }))
    }

    /// `spare` is any vector.
    pub(super) fn start_receive(&self, envelope: &Envelope, mut spare: Vec<u8>) -> Result<Request> {
        spare.resize(envelope.len, 0);
        let mut request = Request::new(spare);
        let (start, len, from) =
            (request.bytes.as_mut_ptr().cast(), envelope.len as c_int, envelope.from as c_int);
        // SAFETY: the request owns `len` bytes.
        check("MPI_Irecv", unsafe {
            ffi::MPI_Irecv(start, len, ffi::RSMPI_UINT8_T, from, envelope.tag, self.raw, &mut request.raw)
        })?;
        Ok(request)
    }

    /// Every rank's `own`, in rank order.
    pub(super) fn all_gather(&self, own: [u64; 2], timeout: Duration) -> Result<Vec<[u64; 2]>> {
        const ROW: usize = size_of::<[u64; 2]>();
        let mut request = Request::new(bytemuck::bytes_of(&own).repeat(1 + self.size()?));
        let (rows, count) = (request.bytes.as_mut_ptr(), ROW as c_int);
        // SAFETY: the request owns the bytes: one row to send, and then one to receive for each rank.
        check("MPI_Iallgather", unsafe {
            let (byte, all) = (ffi::RSMPI_UINT8_T, rows.add(ROW));
            ffi::MPI_Iallgather(rows.cast(), count, byte, all.cast(), count, byte, self.raw, &mut request.raw)
        })?;
        Ok(bytemuck::pod_collect_to_vec(&request.complete(timeout)?[ROW..]))
    }
}

/// A transfer under way. Its bytes are out of reach until it is complete, and are leaked if it never is.
pub(super) struct Request {
    raw: MPI_Request,
    bytes: Vec<u8>,
    thread: PhantomData<*const ()>,
}

impl Request {
    fn new(bytes: Vec<u8>) -> Self {
        // SAFETY: a constant of the MPI library.
        Self { raw: unsafe { ffi::RSMPI_REQUEST_NULL }, bytes, thread: PhantomData }
    }

    /// The bytes, if the transfer is complete.
    pub(super) fn test(&mut self) -> Result<Option<Vec<u8>>> {
        let mut complete = 0;
        // SAFETY: the handle is live or null, and MPI writes it and one integer.
        check("MPI_Test", unsafe { ffi::MPI_Test(&mut self.raw, &mut complete, ffi::RSMPI_STATUS_IGNORE) })?;
        Ok((complete != 0).then(|| std::mem::take(&mut self.bytes)))
    }

    pub(super) fn complete(mut self, timeout: Duration) -> Result<Vec<u8>> {
        let started = Instant::now();
        loop {
            if let Some(bytes) = self.test()? {
                return Ok(bytes);
            }
            if started.elapsed() > timeout {
                return Err(Error::timeout("every MPI rank to join", timeout));
            }
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        std::mem::take(&mut self.bytes).leak();
    }
}
