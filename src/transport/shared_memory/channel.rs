//! A queue of messages each way between two processes, in memory that both map; see `CONTRIBUTING.md`.
//!
//! The rule that makes this safe is kept here alone. A cell, and the blocks that it names, are the sender's until
//! it counts the cell as written, and then the receiver's until that counts it as read.

use std::{
    fs::File,
    io,
    mem::offset_of,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use memmap2::MmapRaw;

use super::file::claim;

const CELLS: usize = 16;
const INLINE_BYTES: usize = 240;
const BLOCKS: usize = u64::BITS as usize;
const BLOCK_BYTES: usize = 64 << 10;

/// In place of a cell's first block: the message is in the cell, or comes over the network.
const INLINE: u32 = u32::MAX;
const ON_NETWORK: u32 = u32::MAX - 1;

/// Aligned, so that the two processes never write one cache line.
#[repr(C, align(128))]
struct Counter(AtomicU64);

#[repr(C)]
struct Cell {
    tag: u64,
    len: u32,
    block: u32,
    bytes: [u8; INLINE_BYTES],
}

/// One direction. It is aligned for any size of page.
#[repr(C, align(65536))]
struct Queue {
    written: Counter,
    read: Counter,
    /// 1 while the sender sleeps, until the other wakes it.
    asleep: Counter,
    unused: Counter,
    cells: [Cell; CELLS],
    /// It puts the blocks 256 bytes into a page: see `LONG_HEADER` of the TCP frames.
    padding: [u8; 3840],
    blocks: [u8; BLOCKS * BLOCK_BYTES],
}

pub(super) const FILE_BYTES: u64 = 2 * size_of::<Queue>() as u64;

const BLOCKS_START: usize = offset_of!(Queue, blocks);

/// What became of a message.
#[derive(PartialEq, Eq)]
pub(super) enum Sent {
    Yes,
    /// There will be room once earlier messages have been read.
    NotYet,
    /// It must go over the network, and a cell is free to say so.
    TooLong,
}

pub(super) enum Next<'a> {
    Message(u64, &'a [u8]),
    OnNetwork,
    Malformed,
}

pub(super) struct Channel {
    mapping: MmapRaw,
    /// Where the queue that this rank writes starts, and the one that it reads.
    outgoing: usize,
    incoming: usize,
    written: u64,
    read: u64,
    /// How many of the written cells are known to have been read, and the blocks that each of the others holds.
    freed: u64,
    held: [u64; CELLS],
    /// The blocks that have memory.
    claimed: usize,
}

impl Channel {
    /// Of its two ends, one `is_first`.
    pub(super) fn map(file: &File, is_first: bool) -> io::Result<Self> {
        let mapping = MmapRaw::map_raw(file)?;
        if mapping.len() as u64 != FILE_BYTES {
            return Err(io::Error::other(format!("its file has {} bytes, not {FILE_BYTES}", mapping.len())));
        }
        let [outgoing, incoming] =
            [!is_first, is_first].map(|second| usize::from(second) * size_of::<Queue>());
        for queue in [outgoing, incoming] {
            claim(&mapping, queue..queue + BLOCKS_START)?;
        }
        Ok(Self { mapping, outgoing, incoming, written: 0, read: 0, freed: 0, held: [0; CELLS], claimed: 0 })
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.mapping.as_mut_ptr().wrapping_add(offset)
    }

    fn counter(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers pass the offset of a counter, which is aligned, lives as long as the mapping, and is
        // only used atomically.
        unsafe { AtomicU64::from_ptr(self.at(offset).cast()) }
    }

    fn cell(&self, queue: usize, count: u64) -> *mut Cell {
        self.at(queue + offset_of!(Queue, cells)).cast::<Cell>().wrapping_add(count as usize % CELLS)
    }

    /// Messages that this rank has sent.
    pub(super) fn written(&self) -> u64 {
        self.written
    }

    /// How many of those the peer has read.
    pub(super) fn delivered(&self) -> u64 {
        self.counter(self.outgoing + offset_of!(Queue, read)).load(SeqCst).clamp(self.freed, self.written)
    }

    fn arrived(&self) -> u64 {
        self.counter(self.incoming + offset_of!(Queue, written)).load(SeqCst)
    }

    /// A number that changes whenever the peer writes or reads.
    pub(super) fn activity(&self) -> u64 {
        self.arrived().wrapping_add(self.delivered())
    }

    /// `budget` is the bytes of memory that this rank may still claim, on all its channels.
    pub(super) fn try_send(&mut self, tag: u64, message: &[u8], budget: &mut usize) -> Sent {
        let is_inline = message.len() <= INLINE_BYTES;
        // The peer's counter is in the peer's cache, so it is read only when it matters.
        if !is_inline || self.written - self.freed == CELLS as u64 {
            let delivered = self.delivered();
            (self.freed..delivered).for_each(|count| self.held[count as usize % CELLS] = 0);
            self.freed = delivered;
        }
        if self.written - self.freed == CELLS as u64 {
            return Sent::NotYet;
        }
        let (block, start) = if is_inline {
            (
                INLINE,
                self.cell(self.outgoing, self.written).cast::<u8>().wrapping_add(offset_of!(Cell, bytes)),
            )
        } else if let Some(block) = self.reserve(message.len().div_ceil(BLOCK_BYTES), budget) {
            (block as u32, self.at(self.outgoing + BLOCKS_START + block * BLOCK_BYTES))
        } else {
            return if self.held == [0; CELLS] { Sent::TooLong } else { Sent::NotYet };
        };
        // SAFETY: the message fits there, and the cell and its blocks are the sender's.
        unsafe { start.copy_from_nonoverlapping(message.as_ptr(), message.len()) };
        self.publish(tag, message.len() as u32, block);
        Sent::Yes
    }

    /// Keeps the place of the message that was [`Sent::TooLong`].
    pub(super) fn send_marker(&mut self) {
        assert!(self.written - self.freed < CELLS as u64);
        self.publish(0, 0, ON_NETWORK);
    }

    /// Takes the first `count` free blocks in a row, so that as few as can be are ever used.
    fn reserve(&mut self, count: usize, budget: &mut usize) -> Option<usize> {
        let run = u64::MAX >> BLOCKS.checked_sub(count)?;
        let held = self.held.iter().fold(0, |all, blocks| all | blocks);
        let first = (0..=BLOCKS - count).find(|&first| held & run << first == 0)?;
        if first + count > self.claimed {
            let [start, end] =
                [self.claimed, first + count].map(|block| self.outgoing + BLOCKS_START + block * BLOCK_BYTES);
            *budget = budget.checked_sub(end - start)?;
            if let Err(error) = claim(&self.mapping, start..end) {
                log::warn!("shared memory is full, so long messages will go over the network: {error}");
                *budget = 0;
                return None;
            }
            self.claimed = first + count;
        }
        self.held[self.written as usize % CELLS] = run << first;
        Some(first)
    }

    fn publish(&mut self, tag: u64, len: u32, block: u32) {
        let cell = self.cell(self.outgoing, self.written);
        // SAFETY: the cell is in the mapping, and is the sender's.
        unsafe { ((*cell).tag, (*cell).len, (*cell).block) = (tag, len, block) };
        self.written += 1;
        self.counter(self.outgoing + offset_of!(Queue, written)).store(self.written, SeqCst);
    }

    /// It stays until [`pop`](Self::pop).
    pub(super) fn peek(&self) -> Option<Next<'_>> {
        if self.arrived() == self.read {
            return None;
        }
        // SAFETY: the cell is in the mapping, and is the receiver's until `pop`, which needs `&mut self`.
        let cell = unsafe { &*self.cell(self.incoming, self.read) };
        let (len, start) = (cell.len as usize, cell.block as u64 * BLOCK_BYTES as u64);
        Some(match cell.block {
            ON_NETWORK => Next::OnNetwork,
            INLINE if len <= INLINE_BYTES => Next::Message(cell.tag, &cell.bytes[..len]),
            _ if start + len as u64 <= (BLOCKS * BLOCK_BYTES) as u64 => {
                let start = self.at(self.incoming + BLOCKS_START + start as usize);
                // SAFETY: these bytes are in the blocks, and are the receiver's as long as the cell is.
                Next::Message(cell.tag, unsafe { std::slice::from_raw_parts(start, len) })
            }
            _ => Next::Malformed,
        })
    }

    pub(super) fn pop(&mut self) {
        self.read += 1;
        self.counter(self.incoming + offset_of!(Queue, read)).store(self.read, SeqCst);
    }

    /// Tells the peer whether this rank sleeps. Returns whether it had been asleep, and nobody had woken it.
    pub(super) fn set_asleep(&self, asleep: bool) -> bool {
        self.counter(self.outgoing + offset_of!(Queue, asleep)).swap(asleep.into(), SeqCst) != 0
    }

    pub(super) fn is_peer_asleep(&self) -> bool {
        self.counter(self.incoming + offset_of!(Queue, asleep)).load(SeqCst) != 0
    }

    /// Returns whether the peer was asleep. If so, it now counts on a doorbell.
    pub(super) fn claim_sleeper(&self) -> bool {
        self.counter(self.incoming + offset_of!(Queue, asleep)).swap(0, SeqCst) != 0
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{collections::VecDeque, os::unix::fs::FileExt};

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::{super::file, *};

    fn pair() -> (File, [Channel; 2]) {
        let (own, offer) = file::create(FILE_BYTES).unwrap();
        let ends =
            [Channel::map(&own, true).unwrap(), Channel::map(&file::open(offer).unwrap(), false).unwrap()];
        (own, ends)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn messages_arrive_whole_and_an_empty_queue_never_refuses(
            sends in vec((prop_oneof![6 => 0..300usize, 3 => 0..3 * BLOCK_BYTES, 1 => 0..70 * BLOCK_BYTES], 0..9), 0..60),
            mut budget in prop_oneof![0..5 * BLOCK_BYTES, Just(usize::MAX)],
        ) {
            let ((_, [mut sender, mut receiver]), mut due, allowed) = (pair(), VecDeque::new(), budget);
            for (tag, (len, dice)) in (1..).zip(sends) {
                let message = vec![tag as u8; len];
                match sender.try_send(tag, &message, &mut budget) {
                    Sent::Yes => due.push_back(Some((tag, message))),
                    Sent::NotYet => prop_assert!(!due.is_empty()),
                    Sent::TooLong => {
                        prop_assert!(len.next_multiple_of(BLOCK_BYTES) > allowed.min(BLOCKS * BLOCK_BYTES));
                        sender.send_marker();
                        due.push_back(None);
                    }
                }
                for expected in due.drain(..if dice == 0 { due.len() } else { 0 }) {
                    match (receiver.peek().unwrap(), expected) {
                        (Next::Message(tag, bytes), Some(expected)) => prop_assert!((tag, bytes) == (expected.0, &expected.1[..])),
                        (next, expected) => prop_assert!(matches!(next, Next::OnNetwork) && expected.is_none()),
                    }
                    receiver.pop();
                }
                prop_assert_eq!(receiver.peek().is_none(), due.is_empty());
            }
            prop_assert!(sender.claimed * BLOCK_BYTES <= allowed);
        }
    }

    #[test]
    fn the_layout_is_the_documented_one_and_a_cell_cannot_point_outside() {
        let (file, [mut first, second]) = pair();
        let bytes = |at: u64, len: usize| {
            Some(vec![0; len])
                .map(|mut read| file.read_exact_at(&mut read, at).map(|()| read))
                .unwrap()
                .unwrap()
        };
        assert!(first.try_send(7, &[9; 300], &mut { usize::MAX }) == Sent::Yes);
        assert_eq!(bytes(0, 1), [1]);
        assert_eq!(bytes(512, 16), [7, 0, 0, 0, 0, 0, 0, 0, 44, 1, 0, 0, 0, 0, 0, 0]);
        assert_eq!((bytes(8448, 300), FILE_BYTES), (vec![9; 300], 2 * 4_259_840));
        for block in [64, INLINE] {
            file.write_all_at(&block.to_le_bytes(), 524).unwrap();
            assert!(matches!(second.peek(), Some(Next::Malformed)));
        }
        assert!(file.set_len(0).is_err());
    }
}
