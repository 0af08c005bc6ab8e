//! Ranks as MPI processes.
//!
//! This uses the raw bindings: the crate's own requests panic when dropped while pending, and its
//! calls ignore error codes. A pending request only ever points at a vector that this transport
//! owns, and after a failure those are leaked, not freed.

use std::{
    collections::VecDeque,
    ffi::c_int,
    mem::MaybeUninit,
    ptr,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use mpi::ffi::{self, MPI_Comm, MPI_Request, MPI_Status};

use super::{Carrier, MAX_MESSAGE_BYTES, Transport, WIRE_VERSION, brief};
use crate::{Error, Result, error::check_limit};

const DATA: c_int = 0;
const LEFT: c_int = 1;
const FAILED: c_int = 2;

/// Sends under way to one peer, and emptied vectors that are kept.
const QUEUE: usize = 4;

/// MPI cannot sleep until a message comes or a deadline passes, so waits are naps of this length.
const NAP: Duration = Duration::from_micros(200);

/// Whether ringfold started MPI, and how many transports have not left in good order. The last of
/// them finalizes, so after any failure none does.
static STARTED_HERE: AtomicBool = AtomicBool::new(false);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// Calls an MPI function and turns its code into a `Result`.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: MPI is initialised and may be called from this thread, as the transport is not
        // `Send`. Pointers are to locals that outlive the call, or to a `Pending`'s vector, which is
        // neither touched nor freed until its request completes.
        check(stringify!($function), unsafe { ffi::$function($($argument),*) })
    }};
}

/// Calls an MPI function whose last argument receives its result.
macro_rules! get {
    ($function:ident($($argument:expr),*)) => {{
        let mut value = MaybeUninit::zeroed();
        // SAFETY: MPI's handles, statuses and integers are all valid as zeros.
        call!($function($($argument,)* value.as_mut_ptr())).map(|()| unsafe { value.assume_init() })
    }};
}

fn check(function: &str, code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let (mut text, mut len) = ([0u8; ffi::MPI_MAX_ERROR_STRING as usize], 0);
    // SAFETY: `text` has the length that MPI asks for.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len) };
    Err(Error::transport(format!("{function} failed: {}", String::from_utf8_lossy(&text[..len as usize]))))
}

struct Pending {
    request: MPI_Request,
    bytes: Vec<u8>,
    done: bool,
}

impl Pending {
    fn new(request: MPI_Request, bytes: Vec<u8>) -> Self {
        Self { request, bytes, done: false }
    }

    fn test(&mut self) -> Result<bool> {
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

#[derive(Default)]
struct Peer {
    sending: VecDeque<Pending>,
    receiving: Option<(Pending, c_int)>,
    left: bool,
}

pub(crate) struct MpiTransport {
    comm: MPI_Comm,
    rank: usize,
    local_rank: usize,
    peers: Vec<Peer>,
    spare: Vec<Vec<u8>>,
    timeout: Duration,
    failure: Option<Error>,
    moved: bool,
}

impl MpiTransport {
    /// Joins `MPI_COMM_WORLD`, starting MPI if the application has not.
    pub(crate) fn world(timeout: Duration, segment: Option<usize>) -> Result<Self> {
        if !mpi::environment::is_initialized() {
            get!(MPI_Init_thread(ptr::null_mut(), ptr::null_mut(), ffi::RSMPI_THREAD_FUNNELED))?;
            STARTED_HERE.store(true, SeqCst);
        }
        // SAFETY: a constant of the MPI library.
        Self::adopt(unsafe { ffi::RSMPI_COMM_WORLD }, timeout, segment)
    }

    pub(crate) fn adopt(parent: MPI_Comm, timeout: Duration, segment: Option<usize>) -> Result<Self> {
        if mpi::environment::is_finalized() {
            return Err(Error::transport("MPI has been finalized, and a process can start it only once"));
        }
        let serialized = mpi::environment::threading_support() >= mpi::Threading::Serialized;
        if !serialized && get!(MPI_Is_thread_main())? == 0 {
            return Err(Error::transport(
                "MPI may be called only from the thread that started it; ask for MPI_THREAD_SERIALIZED",
            ));
        }
        if get!(MPI_Comm_test_inter(parent))? != 0 {
            return Err(Error::invalid("an MPI intercommunicator cannot be adopted"));
        }
        UNFINISHED.fetch_add(1, SeqCst);
        // Leaked, because MPI may still write the handle after a timeout.
        let duplicate = Box::leak(Box::new(parent));
        complete(Pending::new(get!(MPI_Comm_idup(parent, duplicate))?, Vec::new()), timeout)?;
        let comm = *duplicate;
        call!(MPI_Comm_set_errhandler(comm, ffi::RSMPI_ERRORS_RETURN))?;
        let (rank, size) = (get!(MPI_Comm_rank(comm))? as usize, get!(MPI_Comm_size(comm))? as usize);

        // An all-gather: each rank fills its own row of the first half, and the second gets their OR.
        let mut rows = vec![[0u64; 2]; 2 * size];
        rows[rank] = [WIRE_VERSION.into(), segment.unwrap_or(0) as u64];
        let mut both = bytemuck::cast_slice::<_, u8>(&rows).to_vec();
        let (count, send) = (both.len() / 2, both.as_mut_ptr());
        let request = get!(MPI_Iallreduce(
            send.cast(),
            send.add(count).cast(),
            count as c_int,
            ffi::RSMPI_UINT8_T,
            ffi::RSMPI_BOR,
            comm
        ))?;
        let settings: Vec<[u64; 2]> =
            bytemuck::pod_collect_to_vec(&complete(Pending::new(request, both), timeout)?[count..]);
        for (field, setting) in ["wire version", "segment size"].into_iter().enumerate() {
            if let Some(rank) = settings.iter().position(|other| other[field] != settings[0][field]) {
                return Err(Error::SettingMismatch {
                    setting,
                    rank,
                    value: settings[rank][field],
                    expected: settings[0][field],
                });
            }
        }

        // This one blocks, but every rank has just been heard from.
        let mut machine =
            get!(MPI_Comm_split_type(comm, ffi::RSMPI_COMM_TYPE_SHARED, 0, ffi::RSMPI_INFO_NULL))?;
        let local_rank = get!(MPI_Comm_rank(machine))? as usize;
        call!(MPI_Comm_free(&mut machine))?;
        let peers = (0..size).map(|_| Peer::default()).collect();
        Ok(Self { comm, rank, local_rank, peers, spare: Vec::new(), timeout, failure: None, moved: false })
    }

    fn post(&mut self, to: usize, tag: c_int, message: &[u8]) -> Result<()> {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        bytes.extend_from_slice(message);
        let request = get!(MPI_Isend(
            bytes.as_ptr().cast(),
            bytes.len() as c_int,
            ffi::RSMPI_UINT8_T,
            to as c_int,
            tag,
            self.comm
        ))?;
        self.peers[to].sending.push_back(Pending::new(request, bytes));
        Ok(())
    }

    fn post_to_all(&mut self, tag: c_int, message: &[u8]) -> Result<()> {
        let rank = self.rank;
        (0..self.size()).filter(|&peer| peer != rank).try_for_each(|peer| self.post(peer, tag, message))
    }

    fn recycle(&mut self, bytes: Vec<u8>) {
        self.moved = true;
        if self.spare.len() < 2 * QUEUE {
            self.spare.push(bytes);
        }
    }

    /// Returns how many sends to `to` are still under way.
    fn retire(&mut self, to: usize) -> Result<usize> {
        while let Some(pending) = self.peers[to].sending.front_mut() {
            if !pending.test()? {
                break;
            }
            let bytes = std::mem::take(&mut pending.bytes);
            self.peers[to].sending.pop_front();
            self.recycle(bytes);
        }
        Ok(self.peers[to].sending.len())
    }

    fn probe(&self, from: c_int, tag: c_int) -> Result<Option<MPI_Status>> {
        let mut flag = 0;
        let status = get!(MPI_Iprobe(from, tag, self.comm, &mut flag))?;
        Ok((flag != 0).then_some(status))
    }

    fn start_receive(&mut self, status: &MPI_Status) -> Result<Pending> {
        let len = get!(MPI_Get_count(status, ffi::RSMPI_UINT8_T))?;
        check_limit("an MPI message's length", len as u64, MAX_MESSAGE_BYTES as u64)?;
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.resize(len as usize, 0);
        let request = get!(MPI_Irecv(
            bytes.as_mut_ptr().cast(),
            len,
            ffi::RSMPI_UINT8_T,
            status.MPI_SOURCE,
            status.MPI_TAG,
            self.comm
        ))?;
        Ok(Pending::new(request, bytes))
    }

    fn note_failure(&mut self, notice: &[u8]) {
        let (rank, reason) = notice.split_first_chunk().unwrap_or((&[0; 4], &[]));
        self.failure.get_or_insert(Error::PeerFailed {
            rank: u32::from_le_bytes(*rank) as usize,
            reason: String::from_utf8_lossy(reason).into(),
        });
    }

    fn check_failure(&mut self) -> Result<()> {
        // SAFETY: a constant of the MPI library.
        if let Some(status) = self.probe(unsafe { ffi::RSMPI_ANY_SOURCE }, FAILED)? {
            let notice = complete(self.start_receive(&status)?, self.timeout)?;
            self.note_failure(&notice);
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Freeing and finalizing may block, so they happen only once every rank has left in good order.
    fn leave(&mut self) -> Result<()> {
        self.check_failure()?;
        self.post_to_all(LEFT, &[])?;
        let (started, rank) = (Instant::now(), self.rank);
        for peer in (0..self.size()).filter(|&peer| peer != rank) {
            while !self.peers[peer].left || self.retire(peer)? > 0 {
                match self.try_recv(peer, &mut Vec::new()) {
                    Ok(_) | Err(Error::PeerLeft { .. }) if started.elapsed() < self.timeout => {
                        self.wait(NAP)?
                    }
                    Ok(_) => {
                        return Err(Error::Timeout {
                            waiting_for: format!("rank {peer} to leave"),
                            after: self.timeout,
                        });
                    }
                    Err(error) => return Err(error),
                };
            }
        }
        call!(MPI_Comm_free(&mut self.comm))?;
        if UNFINISHED.fetch_sub(1, SeqCst) == 1 && STARTED_HERE.load(SeqCst) {
            call!(MPI_Finalize())
        } else {
            Ok(())
        }
    }
}

fn complete(mut pending: Pending, after: Duration) -> Result<Vec<u8>> {
    let started = Instant::now();
    while !pending.test()? {
        if started.elapsed() > after {
            return Err(Error::Timeout { waiting_for: "every MPI rank to join".into(), after });
        }
        std::thread::sleep(NAP);
    }
    Ok(std::mem::take(&mut pending.bytes))
}

impl Transport for MpiTransport {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.peers.len()
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        if self.retire(to)? >= QUEUE {
            return Ok(false);
        }
        self.post(to, DATA, message).map(|()| true)
    }

    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
        if self.peers[from].left {
            return self.check_failure().and(Err(Error::PeerLeft { rank: from }));
        }
        let (mut pending, tag) = match self.peers[from].receiving.take() {
            Some(receiving) => receiving,
            // SAFETY: a constant of the MPI library.
            None => match self.probe(from as c_int, unsafe { ffi::RSMPI_ANY_TAG })? {
                Some(status) => (self.start_receive(&status)?, status.MPI_TAG),
                None => return Ok(false),
            },
        };
        if !pending.test()? {
            self.peers[from].receiving = Some((pending, tag));
            return Ok(false);
        }
        let bytes = std::mem::take(&mut pending.bytes);
        match tag {
            DATA => self.recycle(std::mem::replace(message, bytes)),
            LEFT => self.peers[from].left = true,
            _ => self.note_failure(&bytes),
        }
        Ok(tag == DATA)
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        for peer in 0..self.size() {
            if self.retire(peer)? > 0 {
                return Ok(Some(peer));
            }
        }
        Ok(None)
    }

    fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.check_failure()?;
        std::thread::sleep(timeout.min(NAP));
        Ok(std::mem::take(&mut self.moved))
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        let notice = [&(culprit as u32).to_le_bytes(), brief(reason).as_bytes()].concat();
        if self.failure.is_none() && self.post_to_all(FAILED, &notice).is_ok() {
            // Notices are short enough to go eagerly, but a connection may have to open first.
            let started = Instant::now();
            while matches!(self.flush(), Ok(Some(_))) && started.elapsed() < Duration::from_millis(200) {
                std::thread::sleep(NAP);
            }
        }
        self.note_failure(&notice);
    }
}

impl Carrier for MpiTransport {}

impl Drop for MpiTransport {
    fn drop(&mut self) {
        if self.failure.is_none()
            && !mpi::environment::is_finalized()
            && let Err(error) = self.leave()
        {
            log::warn!("MPI is left as it is: {error}");
        }
    }
}
