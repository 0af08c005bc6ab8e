//! Memory that the ranks of one machine share.
//!
//! MPI's own shared-memory path copies between private buffers. A message on its sender's shelf is
//! folded where it lies, and only its slot's number goes through MPI. Shelves are mapped files and not an
//! MPI window, since making and freeing a window block with no deadline when one rank fails.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Release},
    },
    time::Duration,
};

use memmap2::MmapRaw;
use mpi::ffi::MPI_Comm;
use tempfile::TempPath;

use super::calls::{gather, get};
use crate::{Error, Result};

const FOLDER: &str = "/dev/shm";

const SLOTS: usize = 2;
const SLOT_BYTES: usize = 1 << 20;

/// A shorter message is cheap to copy, and should not hold a slot.
const SHORTEST: usize = 4 << 10;

/// With more ranks on a machine, the shelves might leave MPI no room in a container's `/dev/shm`.
const MAX_SHARERS: usize = 16;

#[repr(C, align(4096))]
struct Slot {
    /// The message's length, or 0 while the slot is free. Its owner sets it, and the reader clears it.
    len: AtomicU32,
    /// See `LONG_HEADER` of the TCP frames.
    padding: [u8; 252],
    bytes: [u8; SLOT_BYTES],
}

const SHELF_BYTES: usize = SLOTS * size_of::<Slot>();

pub(super) struct Shelves {
    rank: usize,
    /// Each rank of this machine, with its shelf.
    shelves: Vec<(usize, MmapRaw)>,
}

fn file_name(id: u64) -> String {
    format!("ringfold-{id:016x}")
}

/// Writing the zeros claims the pages, so a full folder is an error here and not a crash later.
fn create(id: u64) -> io::Result<TempPath> {
    let mut file = tempfile::Builder::new().prefix(&file_name(id)).rand_bytes(0).tempfile_in(FOLDER)?;
    file.write_all(&vec![0; SHELF_BYTES]).map(|()| file.into_temp_path())
}

fn map(id: u64) -> io::Result<MmapRaw> {
    let shelf = MmapRaw::map_raw(
        &File::options().read(true).write(true).open(PathBuf::from(FOLDER).join(file_name(id)))?,
    )?;
    if shelf.len() == SHELF_BYTES { Ok(shelf) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

impl Shelves {
    /// Every rank of `machine` calls this, with its `rank` in the job. All get shelves, or none does.
    pub(super) fn open(machine: MPI_Comm, rank: usize, timeout: Duration) -> Result<Option<Self>> {
        if !(2..=MAX_SHARERS).contains(&(get!(MPI_Comm_size(machine))? as usize)) {
            return Ok(None);
        }
        let id = getrandom::u64().map_err(Error::other)?;
        // The file is removed on return, when all have mapped it.
        let own = create(id);
        let owners = gather(machine, [rank as u64, id], timeout)?;
        let shelves: io::Result<_> =
            owners.into_iter().map(|[rank, id]| Ok((rank as usize, map(id)?))).collect();
        if let Some(error) = own.as_ref().err().or(shelves.as_ref().err()) {
            log::info!("messages will not go through {FOLDER}: {error}");
        }
        let all_mapped = !gather(machine, [shelves.is_ok().into(); 2], timeout)?.contains(&[0; 2]);
        Ok(shelves.ok().filter(|_| all_mapped).map(|shelves| Self { rank, shelves }))
    }

    fn slot(&self, owner: usize, index: usize) -> Option<(&AtomicU32, *mut u8)> {
        let (_, shelf) = self.shelves.iter().find(|(rank, _)| *rank == owner && index < SLOTS)?;
        let slot = shelf.as_mut_ptr().cast::<Slot>().wrapping_add(index);
        // SAFETY: a shelf is `SLOTS` slots from a page boundary, and stays mapped as long as `self`.
        Some(unsafe { (&(*slot).len, (&raw mut (*slot).bytes).cast()) })
    }

    /// Returns the slot that now holds `message`, if that suits it and `to` can read it there.
    pub(super) fn put(&mut self, to: usize, message: &[u8]) -> Option<u8> {
        self.slot(to, 0).filter(|_| (SHORTEST..=SLOT_BYTES).contains(&message.len()))?;
        (0..SLOTS).find_map(|index| {
            let (len, bytes) = self.slot(self.rank, index).filter(|(len, _)| len.load(Acquire) == 0)?;
            // SAFETY: the message fits, and no other rank touches a free slot.
            unsafe { bytes.copy_from_nonoverlapping(message.as_ptr(), message.len()) };
            len.store(message.len() as u32, Release);
            Some(index as u8)
        })
    }

    /// Shows `read` the message in a slot of `from`, frees the slot, and returns the length.
    pub(super) fn take(&self, from: usize, index: u8, read: impl FnOnce(&[u8])) -> Result<usize> {
        let (len, bytes) = self.slot(from, index.into()).ok_or_else(|| no_such_slot(from))?;
        let count = SLOT_BYTES.min(len.load(Acquire) as usize);
        // SAFETY: that is within the slot, which its owner leaves alone until `len` is cleared.
        read(unsafe { std::slice::from_raw_parts(bytes, count) });
        len.store(0, Release);
        Ok(count)
    }
}

pub(super) fn no_such_slot(rank: usize) -> Error {
    Error::PeerFailed { rank, reason: "it named a slot of shared memory that does not exist".into() }
}
