//! The host's account of the work that it has asked a device for, and has not yet seen done.
//!
//! Drivers report work as finished that they dropped or killed. On Metal that can be one pass, or one run of copies,
//! in the middle of a submission. So each such piece of work gets a *receipt*: a slot on the device, which the piece
//! *stamps* as its last act. Before the host uses anything that it has read back, it checks the slots of all the pieces
//! that went before.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{BuildHasher, RandomState},
};

use crate::{Error, Result};

/// The slots in one buffer. The first such page comes back with every readback.
pub(super) const PAGE_SLOTS: usize = 120;

/// What is written to a slot. Its users take these in turn, so that the stamp of the one before does not pass.
#[derive(Clone, Copy)]
pub(super) struct Stamps(pub [u32; 2]);

impl Default for Stamps {
    /// They are random, since memory whose clearing was dropped may hold those of another device.
    fn default() -> Self {
        let odd = RandomState::new().hash_one(0) as u32 | 1;
        Self([odd, odd ^ 2])
    }
}

/// A place in the order of all that the ledger is told.
pub(super) type Moment = u64;

/// When a submission was made.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Submitted {
    pub before: Moment,
    /// This is also when its own pieces were sent.
    pub after: Moment,
}

#[derive(Clone, Copy)]
enum State {
    Recorded,
    /// ringfold put it in the queue then.
    Sent(Moment),
    /// It is in a caller's encoder, of which wgpu said then that it had run.
    Finished(Moment),
}

#[derive(Default)]
pub(super) struct Ledger {
    pub stamps: Stamps,
    clock: Moment,
    /// Each open receipt's slot and state, by when it was issued.
    open: BTreeMap<Moment, (usize, State)>,
    /// How many of those are still `Recorded`.
    recorded: usize,
    /// For each slot, the index of its next stamp.
    turns: Vec<usize>,
    free: BTreeSet<usize>,
    /// Some receipt has been stamped.
    has_run: bool,
    /// Later work has built on what was dropped, so this stays.
    dropped: Option<&'static str>,
}

impl Ledger {
    pub(super) fn now(&mut self) -> Moment {
        self.clock += 1;
        self.clock
    }

    /// Opens a receipt. Returns when, its slot, and the index of its stamp.
    pub(super) fn issue(&mut self) -> (Moment, usize, usize) {
        let slot = self.free.pop_first().unwrap_or_else(|| {
            self.turns.push(0);
            self.turns.len() - 1
        });
        let issued = self.now();
        self.open.insert(issued, (slot, State::Recorded));
        self.recorded += 1;
        (issued, slot, self.turns[slot])
    }

    /// Notes that these pieces are in the queue or, with `by_caller`, have passed through it.
    pub(super) fn send(&mut self, receipts: impl IntoIterator<Item = Moment>, by_caller: bool) -> Moment {
        let now = self.now();
        for issued in receipts {
            if let Some((_, state)) = self.open.get_mut(&issued) {
                *state = if by_caller { State::Finished(now) } else { State::Sent(now) };
                self.recorded -= 1;
            }
        }
        now
    }

    /// Closes a receipt whose piece will never be submitted. It does nothing if that has been.
    pub(super) fn withdraw(&mut self, issued: Moment) {
        if let Some(&(slot, State::Recorded)) = self.open.get(&issued) {
            self.open.remove(&issued);
            self.free.insert(slot);
            self.recorded -= 1;
        }
    }

    /// How many pieces have been sent, and not seen done.
    pub(super) fn unchecked(&self) -> usize {
        self.open.len() - self.recorded
    }

    /// Checks the slots of a page, as the submission `read` has found them.
    pub(super) fn check_page(
        &mut self,
        page: usize,
        slots: &[u32; PAGE_SLOTS],
        read: Submitted,
    ) -> Result<()> {
        let (mut stamped, mut is_missing) = (Vec::new(), false);
        // A later receipt's slot may have had several users since it was read.
        for (&issued, &(slot, state)) in self.open.range(..read.before) {
            match state {
                State::Sent(sent) | State::Finished(sent) if slot / PAGE_SLOTS == page => {
                    if slots[slot % PAGE_SLOTS] == self.stamps.0[self.turns[slot]] {
                        stamped.push((issued, slot));
                    } else {
                        is_missing |= sent < read.before || sent == read.after;
                    }
                }
                _ => {}
            }
        }
        for (issued, slot) in stamped {
            self.open.remove(&issued);
            self.turns[slot] ^= 1;
            self.free.insert(slot);
            self.has_run = true;
        }
        if is_missing {
            self.note_dropped("a pass, a copy or a write did not reach its end, as when a watchdog kills it or wgpu refuses your encoder");
        }
        self.status()
    }

    /// The pages with open receipts that were sent before the submission `read`, or may have been.
    pub(super) fn pages_due(&self, read: Submitted) -> BTreeSet<usize> {
        let is_due = |state| match state {
            State::Recorded => false,
            State::Sent(sent) => sent < read.before || sent == read.after,
            State::Finished(_) => true,
        };
        let due = self.open.range(..read.before).filter(|(_, (_, state))| is_due(*state));
        due.map(|(_, (slot, _))| slot / PAGE_SLOTS).collect()
    }

    pub(super) fn note_dropped(&mut self, evidence: &'static str) {
        let nothing_ran = "no work has reached its end, as when a driver does not run compute shaders";
        self.dropped.get_or_insert(if self.has_run { evidence } else { nothing_ran });
    }

    pub(super) fn status(&self) -> Result<()> {
        self.dropped.map_or(Ok(()), |evidence| Err(Error::DroppedWork { evidence }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A submission with no receipts of its own.
    fn read(ledger: &mut Ledger) -> Submitted {
        Submitted { before: ledger.now(), after: ledger.send([], false) }
    }

    #[test]
    fn the_stamp_of_a_slots_last_user_does_not_pass() {
        let (mut ledger, mut page) = (Ledger::default(), [0; PAGE_SLOTS]);
        for is_stamped in [true, true, false] {
            let (issued, slot, turn) = ledger.issue();
            assert_eq!(slot, 0);
            ledger.send([issued], false);
            if is_stamped {
                page[slot] = ledger.stamps.0[turn];
            }
            let read = read(&mut ledger);
            assert_eq!(ledger.check_page(0, &page, read).is_ok(), is_stamped);
        }
        page[0] = ledger.stamps.0[0];
        let read = read(&mut ledger);
        assert!(ledger.check_page(0, &page, read).is_err(), "the error stays");
    }

    #[test]
    fn a_readback_judges_only_what_surely_went_before_it() {
        let (mut ledger, unstamped) = (Ledger::default(), [0; PAGE_SLOTS]);
        let [never, later, callers] = [(); 3].map(|()| ledger.issue().0);
        let first = read(&mut ledger);
        ledger.send([later], false);
        ledger.check_page(0, &unstamped, first).unwrap();
        assert!(ledger.pages_due(first).is_empty());

        // Only another look can tell whether this one went before.
        ledger.send([callers], true);
        ledger.check_page(0, &unstamped, first).unwrap();
        assert_eq!(Vec::from_iter(ledger.pages_due(first)), [0]);

        ledger.withdraw(never);
        ledger.withdraw(callers);
        assert_eq!((ledger.unchecked(), ledger.issue().1), (2, 0));
        let second = read(&mut ledger);
        assert!(ledger.check_page(0, &unstamped, second).is_err());
    }
}
