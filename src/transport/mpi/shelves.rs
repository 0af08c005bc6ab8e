//! Memory that the ranks of one machine share, through an MPI window.
//!
//! MPI's own shared-memory path copies between private buffers. A message on its sender's shelf is
//! folded where it lies, and only its slot's number goes through MPI.

use std::{
    ffi::c_int,
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, Release},
    },
};

use mpi::ffi::{self, MPI_Comm, MPI_Win};

use super::calls::{call, get};
use crate::{Error, Result};

const SLOTS: usize = 2;
const SLOT_BYTES: usize = 1 << 20;

/// MPI sends a shorter message in less time than it takes to send a slot's number and read the slot.
const SHORTEST: usize = 4 << 10;

/// With more ranks on a machine, the shelves might not fit in a container's `/dev/shm`.
const MAX_SHARERS: usize = 16;

#[repr(C, align(4096))]
struct Slot {
    /// The message's length, or 0 while the slot is free. Its owner sets it, and the reader clears it.
    len: AtomicU32,
    /// See `LONG_HEADER` of the TCP frames.
    padding: [u8; 252],
    bytes: [u8; SLOT_BYTES],
}

pub(super) struct Shelves {
    window: MPI_Win,
    rank: usize,
    /// Each rank of this machine, with its first slot.
    shelves: Vec<(usize, *mut Slot)>,
}

impl Shelves {
    /// Every rank of `machine` calls this, with its `rank` in the job. All get the same kind of answer.
    pub(super) fn open(machine: MPI_Comm, rank: usize) -> Result<Option<Self>> {
        let sharers = get!(MPI_Comm_size(machine))? as usize;
        if !(2..=MAX_SHARERS).contains(&sharers) {
            return Ok(None);
        }
        let (bytes, mut base) = (SLOTS * size_of::<Slot>() + align_of::<Slot>(), std::ptr::null_mut::<u8>());
        let window = get!(MPI_Win_allocate_shared(
            bytes as _,
            1,
            ffi::RSMPI_INFO_NULL,
            machine,
            (&raw mut base).cast()
        ))
        .inspect_err(|error| log::info!("messages will not go through shared memory: {error}"));
        let (own, mut ranks) = (if window.is_ok() { rank as i32 } else { -1 }, vec![0i32; sharers]);
        call!(MPI_Allgather(
            (&raw const own).cast(),
            1,
            ffi::RSMPI_INT32_T,
            ranks.as_mut_ptr().cast(),
            1,
            ffi::RSMPI_INT32_T,
            machine
        ))?;
        let (Ok(window), false) = (window, ranks.contains(&-1)) else { return Ok(None) };

        let mut shelves = Vec::new();
        for (sharer, rank) in ranks.into_iter().enumerate() {
            call!(MPI_Win_shared_query(window, sharer as c_int, &mut 0, &mut 0, (&raw mut base).cast()))?;
            // Every process maps the window on a page boundary, so all skip the same bytes.
            shelves.push((rank as usize, base.map_addr(|at| at.next_multiple_of(align_of::<Slot>())).cast()));
        }
        let this = Self { window, rank, shelves };
        (0..SLOTS).filter_map(|index| this.slot(rank, index)).for_each(|(len, _)| len.store(0, Release));
        Ok(Some(this))
    }

    fn slot(&self, owner: usize, index: usize) -> Option<(&AtomicU32, *mut u8)> {
        let &(_, first) = self.shelves.iter().find(|(rank, _)| *rank == owner && index < SLOTS)?;
        // SAFETY: each shelf has `SLOTS` aligned slots, which stay mapped until `close`.
        Some(unsafe { (&(*first.add(index)).len, (&raw mut (*first.add(index)).bytes).cast()) })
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

    /// Every rank of the machine calls this.
    pub(super) fn close(mut self) -> Result<()> {
        call!(MPI_Win_free(&mut self.window))
    }
}

pub(super) fn no_such_slot(rank: usize) -> Error {
    Error::PeerFailed { rank, reason: "it named a slot of shared memory that does not exist".into() }
}
