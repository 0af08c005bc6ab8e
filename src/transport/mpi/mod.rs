//! Ranks as MPI processes.

mod calls;
mod launch;

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::c_int,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::{Duration, Instant},
};

use mpi::{ffi::MPI_Comm, raw::AsRaw, topology::SimpleCommunicator};

use self::calls::{Comm, Envelope, POLL_INTERVAL, Request};
pub(crate) use self::launch::prefers_mpi;
use super::{
    Incoming, MAX_MESSAGE_BYTES, Outgoing, Seat, Sink, TaggedTransport, WIRE_VERSION, brief,
    launcher::{Environment, process_environment},
};
use crate::{Error, Result, error::check_limit};

/// MPI's tags, which give a message's kind. The engine's tag is in the last bytes of `DATA`.
const DATA: c_int = 0;
const LEFT: c_int = 1;
const FAILED: c_int = 2;
const ANNOUNCED: c_int = 3;

/// How long an abort waits for its notices to go.
const NOTICE_TIMEOUT: Duration = Duration::from_millis(200);

/// Sends under way to one peer, and emptied vectors that are kept.
const QUEUE: usize = 4;

/// Whether ringfold started MPI, and how many transports have not left in good order. The last of
/// them finalizes, so after any failure none does.
static STARTED_HERE: AtomicBool = AtomicBool::new(false);
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

#[derive(Default)]
struct Peer {
    sending: VecDeque<(Request, c_int)>,
    receiving: Option<(Request, c_int)>,
    left: bool,
    /// The error after which it left, or nothing.
    cause: String,
}

pub(crate) struct MpiTransport {
    comm: Comm,
    rank: usize,
    local_rank: usize,
    peers: Vec<Peer>,
    spare: Vec<Vec<u8>>,
    timeout: Duration,
    failure: Option<Error>,
    /// The latest of each rank.
    announcements: BTreeMap<usize, Vec<u8>>,
    /// Messages of data that have gone or come. A roll call's must not put off the deadline that it is held for.
    moved: u64,
}

impl MpiTransport {
    /// Joins `MPI_COMM_WORLD`, starting MPI if the application has not.
    pub(crate) fn world(timeout: Duration, segment: Option<usize>) -> Result<Self> {
        let environment = Environment(&process_environment);
        // The first reading must come before MPI starts.
        let own_local_rank = environment.own_local_rank();
        STARTED_HERE.fetch_or(calls::initialize()?, SeqCst);
        let mut world = Self::adopt(&SimpleCommunicator::world(), timeout, segment)?;
        launch::check_world(environment, world.seat().size)?;
        if world.seat().size == 1 {
            world.local_rank = own_local_rank?.unwrap_or(0);
        }
        Ok(world)
    }

    pub(crate) fn adopt(
        parent: &impl AsRaw<Raw = MPI_Comm>,
        timeout: Duration,
        segment: Option<usize>,
    ) -> Result<Self> {
        // A duplicate that times out counts for ever. A refusal before any rank is involved does not.
        UNFINISHED.fetch_add(1, SeqCst);
        let comm = Comm::duplicate(parent, timeout).inspect_err(|error| {
            UNFINISHED.fetch_sub(usize::from(!matches!(error, Error::Timeout { .. })), SeqCst);
        })?;
        let (rank, size) = (comm.rank()?, comm.size()?);

        let settings = comm.all_gather([WIRE_VERSION.into(), segment.unwrap_or(0) as u64], timeout)?;
        for (field, setting) in ["wire version", "segment size"].into_iter().enumerate() {
            if let Some(rank) = settings.iter().position(|other| other[field] != settings[0][field]) {
                let values = [settings[rank][field], settings[0][field]];
                return Err(Error::setting_mismatch(setting, rank, values, None));
            }
        }

        // This one blocks, but every rank has just been heard from.
        let mut machine = comm.machine()?;
        let local_rank = machine.rank()?;
        machine.free()?;
        log::info!("rank {rank} of {size} joined the job over MPI");
        let peers = (0..size).map(|_| Peer::default()).collect();
        Ok(Self {
            comm,
            rank,
            local_rank,
            peers,
            spare: Vec::new(),
            timeout,
            failure: None,
            announcements: BTreeMap::new(),
            moved: 0,
        })
    }

    fn post(&mut self, to: usize, kind: c_int, parts: &[&[u8]]) -> Result<()> {
        let mut bytes = self.spare.pop().unwrap_or_default();
        bytes.clear();
        bytes.reserve_exact(parts.iter().map(|part| part.len()).sum());
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        let request = self.comm.start_send(to, kind, bytes)?;
        self.peers[to].sending.push_back((request, kind));
        Ok(())
    }

    /// The ranks other than this one.
    fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let rank = self.rank;
        (0..self.peers.len()).filter(move |&peer| peer != rank)
    }

    fn post_to_all(&mut self, kind: c_int, message: &[u8]) -> Result<()> {
        self.others().try_for_each(|peer| self.post(peer, kind, &[message]))
    }

    fn recycle(&mut self, kind: c_int, bytes: Vec<u8>) {
        self.moved += u64::from(kind == DATA);
        if self.spare.len() < 2 * QUEUE {
            self.spare.push(bytes);
        }
    }

    fn start_receive(&mut self, envelope: &Envelope) -> Result<Request> {
        check_limit("an MPI message's length", envelope.len as u64, MAX_MESSAGE_BYTES as u64)?;
        self.comm.start_receive(envelope, self.spare.pop().unwrap_or_default())
    }

    /// The next message that is data.
    fn next(&mut self, from: usize) -> Result<Option<Vec<u8>>> {
        if self.peers[from].left {
            return self.check_failure().and(Err(Error::peer_left(from, &self.peers[from].cause)));
        }
        let (mut request, kind) = match self.peers[from].receiving.take() {
            Some(receiving) => receiving,
            None => match self.comm.probe(Some(from), None)? {
                Some(envelope) => (self.start_receive(&envelope)?, envelope.tag),
                None => return Ok(None),
            },
        };
        let Some(bytes) = request.test()? else {
            self.peers[from].receiving = Some((request, kind));
            return Ok(None);
        };
        match kind {
            DATA => return Ok(Some(bytes)),
            LEFT => {
                (self.peers[from].left, self.peers[from].cause) =
                    (true, String::from_utf8_lossy(&bytes).into())
            }
            ANNOUNCED => _ = self.announcements.insert(from, bytes),
            _ => self.note_failure(&bytes),
        }
        Ok(None)
    }

    /// Receives a short message of this kind from any rank, ahead of that rank's data.
    fn notice(&mut self, kind: c_int) -> Result<Option<(usize, Vec<u8>)>> {
        let Some(envelope) = self.comm.probe(None, Some(kind))? else { return Ok(None) };
        Ok(Some((envelope.from, self.start_receive(&envelope)?.complete(self.timeout)?)))
    }

    fn note_failure(&mut self, notice: &[u8]) {
        let (rank, reason) = notice.split_first_chunk().unwrap_or((&[0; 4], &[]));
        self.failure.get_or_insert(Error::PeerFailed {
            rank: u32::from_le_bytes(*rank) as usize,
            reason: String::from_utf8_lossy(reason).into(),
        });
    }

    fn check_failure(&mut self) -> Result<()> {
        if let Some((_, notice)) = self.notice(FAILED)? {
            self.note_failure(&notice);
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Freeing and finalizing may block, so they happen only once every rank has left in good order.
    fn leave(&mut self) -> Result<()> {
        self.check_failure()?;
        let cause = self.peers[self.rank].cause.clone();
        self.post_to_all(LEFT, cause.as_bytes())?;
        let started = Instant::now();
        for peer in self.others() {
            while !self.peers[peer].left || self.unfinished(peer)? > 0 {
                if started.elapsed() >= self.timeout {
                    return Err(Error::timeout(format!("rank {peer} to leave"), self.timeout));
                }
                if !self.peers[peer].left {
                    self.next(peer)?;
                }
                self.wait(POLL_INTERVAL)?;
            }
        }
        self.comm.free()?;
        if UNFINISHED.fetch_sub(1, SeqCst) == 1 && STARTED_HERE.load(SeqCst) {
            // SAFETY: ringfold started MPI, and this is its last transport. A later join asks first.
            unsafe { self.comm.finalize() }?;
        }
        Ok(())
    }
}

impl TaggedTransport for MpiTransport {
    fn seat(&self) -> Seat {
        Seat { rank: self.rank, size: self.peers.len(), local_rank: self.local_rank }
    }

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool> {
        if self.unfinished(to)? >= QUEUE {
            return Ok(false);
        }
        self.post(to, DATA, &[message.bytes(), &tag.to_le_bytes()]).map(|()| true)
    }

    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool> {
        let Some(mut bytes) = self.next(from)? else { return Ok(false) };
        let Some((body, &tag)) = bytes.split_last_chunk() else {
            return Err(Error::PeerFailed { rank: from, reason: "it sent a message with no tag".into() });
        };
        bytes.truncate(body.len());
        sink.take(u64::from_le_bytes(tag), Incoming::Owned(&mut bytes));
        self.recycle(DATA, bytes);
        Ok(true)
    }

    fn unfinished(&mut self, to: usize) -> Result<usize> {
        while let Some(&mut (ref mut request, kind)) = self.peers[to].sending.front_mut()
            && let Some(bytes) = request.test()?
        {
            self.peers[to].sending.pop_front();
            self.recycle(kind, bytes);
        }
        Ok(self.peers[to].sending.len())
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.check_failure()?;
        std::thread::sleep(timeout.min(POLL_INTERVAL));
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
            while self.others().any(|peer| matches!(self.unfinished(peer), Ok(1..)))
                && started.elapsed() < NOTICE_TIMEOUT
            {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        self.note_failure(&notice);
    }

    fn leave_after(&mut self, cause: &str) {
        self.peers[self.rank].cause = cause.into();
    }

    fn announce(&mut self, message: &[u8]) -> bool {
        self.post_to_all(ANNOUNCED, message).is_ok()
    }

    fn announcements(&mut self) -> Vec<(usize, Vec<u8>)> {
        while let Ok(Some((rank, message))) = self.notice(ANNOUNCED) {
            self.announcements.insert(rank, message);
        }
        std::mem::take(&mut self.announcements).into_iter().collect()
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
