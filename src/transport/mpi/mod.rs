//! Ranks as MPI processes.

mod calls;
mod shelves;

use std::{
    collections::VecDeque,
    ffi::c_int,
    ptr,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use mpi::ffi::{self, MPI_Comm, MPI_Status};

use self::{
    calls::{NAP, Pending, call, complete, gather, get},
    shelves::{Shelves, no_such_slot},
};
use super::{Carrier, MAX_MESSAGE_BYTES, Sink, Transport, WIRE_VERSION, brief};
use crate::{Error, Result, error::check_limit};

const DATA: c_int = 0;
const LEFT: c_int = 1;
const FAILED: c_int = 2;
const SHELVED: c_int = 3;

/// Sends under way to one peer, and emptied vectors that are kept.
const QUEUE: usize = 4;

/// Whether ringfold started MPI, and how many transports have not left in good order. The last of
/// them finalizes, so after any failure none does.
static STARTED_HERE: AtomicBool = AtomicBool::new(false);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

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
    shelves: Option<Shelves>,
    spare: Vec<Vec<u8>>,
    timeout: Duration,
    failure: Option<Error>,
    /// Messages that have gone or come.
    moved: u64,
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

        let settings = gather(comm, [WIRE_VERSION.into(), segment.unwrap_or(0) as u64], timeout)?;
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
        let shelves = Shelves::open(machine, rank, timeout)?;
        call!(MPI_Comm_free(&mut machine))?;
        let peers = (0..size).map(|_| Peer::default()).collect();
        Ok(Self {
            comm,
            rank,
            local_rank,
            peers,
            shelves,
            spare: Vec::new(),
            timeout,
            failure: None,
            moved: 0,
        })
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
        self.moved += 1;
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

    /// The tag and the bytes of the next message that is data or names a slot.
    fn next(&mut self, from: usize) -> Result<Option<(c_int, Vec<u8>)>> {
        if self.peers[from].left {
            return self.check_failure().and(Err(Error::PeerLeft { rank: from }));
        }
        let (mut pending, tag) = match self.peers[from].receiving.take() {
            Some(receiving) => receiving,
            // SAFETY: a constant of the MPI library.
            None => match self.probe(from as c_int, unsafe { ffi::RSMPI_ANY_TAG })? {
                Some(status) => (self.start_receive(&status)?, status.MPI_TAG),
                None => return Ok(None),
            },
        };
        if !pending.test()? {
            self.peers[from].receiving = Some((pending, tag));
            return Ok(None);
        }
        let bytes = std::mem::take(&mut pending.bytes);
        match tag {
            DATA | SHELVED => return Ok(Some((tag, bytes))),
            LEFT => self.peers[from].left = true,
            _ => self.note_failure(&bytes),
        }
        Ok(None)
    }

    fn take_shelved(&mut self, from: usize, slot: Vec<u8>, read: impl FnOnce(&[u8])) -> Result<usize> {
        let (Some(shelves), &[index]) = (&self.shelves, &slot[..]) else { return Err(no_such_slot(from)) };
        shelves.take(from, index, read).inspect(|_| self.recycle(slot))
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
        match self.shelves.as_mut().and_then(|shelves| shelves.put(to, message)) {
            Some(slot) => self.post(to, SHELVED, &[slot])?,
            None => self.post(to, DATA, message)?,
        }
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
        match self.next(from)? {
            None => return Ok(false),
            Some((DATA, bytes)) => self.recycle(std::mem::replace(message, bytes)),
            Some((_, slot)) => _ = self.take_shelved(from, slot, |bytes| bytes.clone_into(message))?,
        }
        Ok(true)
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        for peer in 0..self.size() {
            if self.retire(peer)? > 0 {
                return Ok(Some(peer));
            }
        }
        Ok(None)
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.check_failure()?;
        std::thread::sleep(timeout.min(NAP));
        Ok(())
    }

    fn progress(&mut self) -> u64 {
        self.moved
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

impl Carrier for MpiTransport {
    fn try_deliver(&mut self, from: usize, _: &mut Vec<u8>, sink: &mut dyn Sink) -> Result<Option<usize>> {
        match self.next(from)? {
            None => Ok(None),
            Some((DATA, bytes)) => {
                let len = bytes.len();
                sink.take(&bytes);
                self.recycle(bytes);
                Ok(Some(len))
            }
            Some((_, slot)) => self.take_shelved(from, slot, |bytes| sink.take(bytes)).map(Some),
        }
    }
}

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
