//! Whatever a peer sends, a call ends with a result or an error. It never panics, and never runs on.

use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use proptest::{collection::vec, prelude::*, sample::Index};
use ringfold::{
    Algorithm, Communicator, ElementType, Error, ReduceOp, Result, Transport,
    oracle::{
        loaded::Rank,
        trial::{Collective, Trial},
    },
};

use crate::support::*;

const RANKS: usize = 3;

/// The tag and the version, after each message.
const TRAILER_BYTES: usize = 16;

/// By sender, the messages for one rank.
type Inbox = [VecDeque<Vec<u8>>; RANKS];

/// A rank of a job whose messages stay where they were put.
struct Recorded {
    rank: usize,
    inboxes: Arc<Mutex<[Inbox; RANKS]>>,
    read: [usize; RANKS],
    /// The other ranks have ended, and these many more sends would be a loop.
    sends_left: Option<Cell<u32>>,
}

impl Transport for Recorded {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        RANKS
    }

    fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        match &self.sends_left {
            Some(left) => left.set(left.get().checked_sub(1).expect("it sends without end")),
            None => self.inboxes.lock().unwrap()[to][self.rank].push_back(message.to_vec()),
        }
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
        match self.inboxes.lock().unwrap()[self.rank][from].get(self.read[from]) {
            Some(next) => next.clone_into(message),
            None if self.sends_left.is_some() => return Err(Error::PeerLeft { rank: from }),
            None => return Ok(false),
        }
        self.read[from] += 1;
        Ok(true)
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        Ok(None)
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        assert!(self.sends_left.is_none() || timeout.is_zero(), "it waits, and for no rank");
        Ok(())
    }
}

/// With no trial, it is a split.
type Call = (Algorithm, Option<Trial>);

fn make((algorithm, trial): Call, transport: Recorded) -> Result<usize> {
    let comm: Communicator = small_job().join_transport(transport)?.with_algorithm(algorithm);
    match trial {
        Some(trial) => trial.wrong(Rank { comm: &comm, gpu: None }),
        None => comm.split(comm.rank() % 2, 7).map(|_| 0),
    }
}

fn replay(call: Call, rank: usize, inboxes: [Inbox; RANKS]) -> Result<usize> {
    let inboxes = Arc::new(Mutex::new(inboxes));
    make(call, Recorded { rank, inboxes, read: [0; RANKS], sends_left: Some(10_000.into()) })
}

/// Every kind of call, short and long, with what a real job sent in it.
static RECORDINGS: LazyLock<Vec<(Call, [Inbox; RANKS])>> = LazyLock::new(|| {
    let mut calls = vec![(Algorithm::Ring, None)];
    for count in [2, 700] {
        let trial = |collective| Some(Trial::new(collective, ElementType::U32, ReduceOp::Sum, count));
        let all = Collective::REDUCING.into_iter().chain(Collective::MOVING);
        calls.extend(all.map(|collective| (Algorithm::Ring, trial(collective))));
        calls.extend([Algorithm::Ordered, Algorithm::Halving].map(|way| (way, trial(Collective::AllReduce))));
    }
    let record = |call| {
        let inboxes = Arc::<Mutex<[Inbox; RANKS]>>::default();
        std::thread::scope(|scope| {
            for (rank, inboxes) in [(); RANKS].map(|()| inboxes.clone()).into_iter().enumerate() {
                scope.spawn(move || {
                    make(call, Recorded { rank, inboxes, read: [0; RANKS], sends_left: None }).unwrap()
                });
            }
        });
        (call, inboxes.lock().unwrap().clone())
    };
    calls.into_iter().map(record).collect()
});

#[derive(Clone, Debug)]
enum Change {
    Word(Index, u64),
    HalfWord(Index, u32),
    Add(Index, i8),
    Resize(usize),
    Tag(u8),
    Drop,
    Repeat,
}

fn any_change() -> impl Strategy<Value = Change> {
    let word =
        prop_oneof![0..20u64, 0..3000u64, (47..64).prop_map(|bit| 1u64 << bit), u64::MAX - 40..=u64::MAX];
    let half_word =
        prop_oneof![0..20u32, any::<u32>(), (0..4u32).prop_map(|count| count << 16), Just(u32::MAX)];
    prop_oneof![
        4 => (any::<Index>(), word).prop_map(|(at, word)| Change::Word(at, word)),
        4 => (any::<Index>(), half_word).prop_map(|(at, word)| Change::HalfWord(at, word)),
        2 => (any::<Index>(), -9..9i8).prop_map(|(at, step)| Change::Add(at, step)),
        1 => (0..200usize).prop_map(Change::Resize),
        1 => (0..16u8).prop_map(Change::Tag),
        1 => Just(Change::Drop),
        1 => Just(Change::Repeat),
    ]
}

impl Change {
    /// `resizes` calls would rightly allocate whatever half a word asks for, so theirs stay.
    fn apply(&self, messages: &mut VecDeque<Vec<u8>>, place: usize, resizes: bool) {
        let Some(message) = messages.get_mut(place) else { return };
        let len = message.len() - TRAILER_BYTES;
        match *self {
            Self::Word(at, word) if len >= 8 => {
                message[8 * at.index(len / 8)..][..8].copy_from_slice(&word.to_le_bytes())
            }
            Self::HalfWord(at, word) if len >= 4 && !resizes => {
                message[4 * at.index(len / 4)..][..4].copy_from_slice(&word.to_le_bytes());
            }
            Self::Add(at, step) if len >= 8 => {
                let byte = &mut message[8 * at.index(len / 8)];
                *byte = byte.wrapping_add_signed(step);
            }
            Self::Resize(new_len) => {
                drop(message.splice(new_len.min(len)..len, vec![0; new_len.saturating_sub(len)]))
            }
            Self::Tag(tag) => message[len] = tag,
            Self::Drop => drop(messages.remove(place)),
            Self::Repeat => {
                let copy = message.clone();
                messages.insert(place, copy);
            }
            _ => {}
        }
    }
}

fn fuzz(cases: u32) {
    let places = prop_oneof![4 => Just(0usize), 1 => 0..6usize];
    let inputs = (any::<Index>(), 0..RANKS, vec((1..RANKS, places, any_change()), 1..4));
    proptest!(seeded(cases), |((recording, rank, changes) in inputs)| {
        let (call, mut inboxes) = recording.get(&RECORDINGS).clone();
        let resizes = call.1.is_some_and(|trial| trial.collective.resizes());
        for (distance, place, change) in changes {
            change.apply(&mut inboxes[rank][(rank + distance) % RANKS], place, resizes);
        }
        let outcome = replay(call, rank, inboxes);
        prop_assert!(!matches!(outcome, Err(Error::Timeout { .. })), "{call:?}");
    });
}

#[test]
fn a_recording_that_is_unchanged_gives_the_right_result() {
    for (call, inboxes) in &*RECORDINGS {
        (0..RANKS).for_each(|rank| assert_eq!(replay(*call, rank, inboxes.clone()).unwrap(), 0, "{call:?}"));
    }
}

#[test]
fn changed_messages_never_panic() {
    fuzz(10_000);
}

#[test]
#[ignore = "`scripts/stress` runs it"]
fn millions_of_changed_messages_never_panic() {
    fuzz(2_000_000);
}
