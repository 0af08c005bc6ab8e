//! Lets many calls share the one ordered link between two ranks, without one holding up another.

use std::collections::{BTreeMap, BTreeSet, VecDeque, btree_map::Entry};

use super::{early::Early, memory::ReceiveTarget, tag::Tag};
use crate::{
    Error, Result,
    transport::{Incoming, Outgoing, Sink, TaggedTransport, WholeMessage},
};

/// A lane's tag and, for sends or receives, the rank at its other end.
pub(crate) type Lane = (Tag, Option<usize>);

#[derive(Default)]
struct Outbox {
    /// Copies of messages that the transport has had no room for.
    held: VecDeque<(Tag, Vec<u8>)>,
    /// The tags of the messages that the transport has taken, and may not have finished.
    unfinished: VecDeque<Tag>,
    last: Option<Tag>,
    is_listed: bool,
}

pub(crate) struct Links {
    pub transport: Box<dyn TaggedTransport>,
    rank: usize,
    /// By sender. It has all that a call has waited for.
    early: BTreeMap<usize, Early>,
    outboxes: BTreeMap<usize, Outbox>,
    /// By lane and receiver, how many messages the outboxes have.
    unsent: BTreeMap<(Tag, usize), usize>,
    /// The peers whose outboxes may hold something.
    busy: Vec<usize>,
    changed: bool,
}

/// Where a message is wanted.
pub(super) enum Destination<'a> {
    Vector(&'a mut Vec<u8>),
    Target(&'a mut dyn ReceiveTarget),
}

/// Gives the wanted message to its destination, and keeps any other.
struct Sorter<'a, 'd> {
    wanted: Tag,
    destination: Destination<'d>,
    early: &'a mut Early,
    /// The wanted message's length, once it has come.
    len: Option<usize>,
}

/// Returns the message's length.
fn deliver(message: Incoming<'_>, destination: &mut Destination<'_>) -> usize {
    let len = match &message {
        Incoming::Borrowed(bytes) => bytes.len(),
        Incoming::Owned(bytes) => bytes.len(),
        Incoming::Placed(len) => *len,
    };
    match (message, destination) {
        (Incoming::Borrowed(bytes), Destination::Vector(vector)) => bytes.clone_into(vector),
        (Incoming::Owned(bytes), Destination::Vector(vector)) => std::mem::swap(bytes, vector),
        (Incoming::Borrowed(bytes), Destination::Target(target)) => target.take(bytes),
        (Incoming::Owned(bytes), Destination::Target(target)) => target.take(bytes),
        (Incoming::Placed(_), _) => {}
    }
    len
}

impl Sink for Sorter<'_, '_> {
    fn place(&mut self, tag: u64) -> Option<&mut [u8]> {
        match &mut self.destination {
            Destination::Target(target) if self.wanted.matches(Tag(tag)) => target.place(),
            _ => None,
        }
    }

    fn take(&mut self, tag: u64, message: Incoming<'_>) {
        if self.wanted.matches(Tag(tag)) {
            self.len = Some(deliver(message, &mut self.destination));
        } else {
            let mut bytes = Vec::new();
            deliver(message, &mut Destination::Vector(&mut bytes));
            self.early.keep(Tag(tag), bytes);
        }
    }
}

impl Links {
    pub(super) fn new(transport: Box<dyn TaggedTransport>) -> Self {
        let (rank, early, outboxes) = (transport.seat().rank, BTreeMap::new(), BTreeMap::new());
        Self { transport, rank, early, outboxes, unsent: BTreeMap::new(), busy: Vec::new(), changed: false }
    }

    /// Returns `false` only while an earlier message of the same tag is in the way. Schedules count on room
    /// for one message, and another call's must not use that up.
    pub(super) fn try_send(&mut self, to: usize, tag: Tag, message: &mut dyn Outgoing) -> Result<bool> {
        let may_refuse =
            self.outboxes.get(&to).and_then(|outbox| outbox.last).is_some_and(|last| last.matches(tag));
        self.put(to, tag, message, may_refuse)
    }

    /// Never refuses, so it is for short messages.
    pub(super) fn send(&mut self, to: usize, tag: Tag, mut message: &[u8]) -> Result<()> {
        self.put(to, tag, &mut message, false).map(drop)
    }

    fn put(&mut self, to: usize, tag: Tag, message: &mut dyn Outgoing, may_refuse: bool) -> Result<bool> {
        if to == self.rank {
            self.early.entry(to).or_default().keep(tag, message.bytes().to_vec());
            self.changed = true;
            return Ok(true);
        }
        let outbox = self.outboxes.entry(to).or_default();
        if outbox.held.is_empty() && self.transport.try_send(to, tag.0, message)? {
            outbox.unfinished.push_back(tag);
        } else if may_refuse {
            return Ok(false);
        } else {
            outbox.held.push_back((tag, message.bytes().to_vec()));
        }
        outbox.last = Some(tag);
        *self.unsent.entry((tag.lane(), to)).or_default() += 1;
        if !std::mem::replace(&mut outbox.is_listed, true) {
            self.busy.push(to);
        }
        Ok(true)
    }

    /// Returns the length of the next message with this tag, once it is in `destination`.
    pub(super) fn try_recv(
        &mut self,
        from: usize,
        wanted: Tag,
        mut destination: Destination<'_>,
    ) -> Result<Option<usize>> {
        let early = self.early.entry(from).or_default();
        if let Some(mut bytes) = early.take(wanted) {
            return Ok(Some(deliver(Incoming::Owned(&mut bytes), &mut destination)));
        }
        let mut sorter = Sorter { wanted, destination, early, len: None };
        while from != self.rank && sorter.len.is_none() && self.transport.try_recv(from, &mut sorter)? {
            self.changed = true;
        }
        Ok(sorter.len)
    }

    /// A header that shows rank `from` to be stuck in another call with this rank.
    pub(super) fn exclusive_header(&self, from: usize) -> Option<&[u8]> {
        self.early.get(&from)?.exclusive_header()
    }

    /// Keeps all that has come from rank `from`. If that rank is gone, a call that needs it finds out for itself.
    fn read_ahead(&mut self, from: usize) -> Result<()> {
        while from != self.rank {
            let mut message = WholeMessage::default();
            match self.transport.try_recv(from, &mut message) {
                Ok(true) => self.early.entry(from).or_default().keep(Tag(message.tag), message.bytes),
                Ok(false) | Err(Error::PeerLeft { .. } | Error::PeerFailed { .. }) => break,
                Err(error) => return Err(error),
            }
            self.changed = true;
        }
        Ok(())
    }

    /// Sends and receives what it can, for no call in particular. Returns whether anything moved.
    pub(crate) fn exchange(&mut self) -> Result<bool> {
        let before = self.take_change();
        self.pump()?;
        let senders: Vec<_> = self.early.keys().copied().collect();
        senders.into_iter().try_for_each(|from| self.read_ahead(from))?;
        let moved = self.changed;
        self.changed |= before;
        Ok(moved)
    }

    /// A rank that has begun a call with this one, in none of these lanes.
    pub(crate) fn unanswered(&mut self, lanes: &BTreeSet<Lane>) -> Result<Option<usize>> {
        (0..self.transport.seat().size).try_for_each(|from| self.read_ahead(from))?;
        let is_unanswered = |from: usize, tag: Tag| {
            tag.needs_a_call() && !lanes.contains(&(tag.lane(), (!tag.is_collective()).then_some(from)))
        };
        Ok(self
            .early
            .iter()
            .find_map(|(&from, early)| early.tags().any(|tag| is_unanswered(from, tag)).then_some(from)))
    }

    /// Moves all sends along.
    pub(crate) fn pump(&mut self) -> Result<()> {
        for index in (0..self.busy.len()).rev() {
            let to = self.busy[index];
            let outbox = self.outboxes.entry(to).or_default();
            while let Some((tag, bytes)) = outbox.held.front()
                && self.transport.try_send(to, tag.0, &mut &bytes[..])?
            {
                outbox.unfinished.push_back(*tag);
                outbox.held.pop_front();
                self.changed = true;
            }
            let finished = outbox.unfinished.len().saturating_sub(self.transport.unfinished(to)?);
            for tag in outbox.unfinished.drain(..finished) {
                if let Entry::Occupied(mut count) = self.unsent.entry((tag.lane(), to)) {
                    *count.get_mut() -= 1;
                    if *count.get() == 0 {
                        count.remove();
                    }
                }
            }
            self.changed |= finished > 0;
            if outbox.held.is_empty() && outbox.unfinished.is_empty() {
                outbox.is_listed = false;
                self.busy.swap_remove(index);
            }
        }
        Ok(())
    }

    /// A rank for which a message of this lane still needs this rank's calls.
    pub(super) fn unfinished(&mut self, lane: Tag) -> Result<Option<usize>> {
        self.pump()?;
        Ok(self.unsent.range((lane.lane(), 0)..=(lane.lane(), usize::MAX)).next().map(|(&(_, to), _)| to))
    }

    #[cfg(test)]
    pub(super) fn is_idle(&self) -> bool {
        self.early.values().all(|early| early.tags().next().is_none())
            && self.outboxes.values().all(|outbox| outbox.held.is_empty())
    }

    /// Whether something has happened since the last time, that a call which has stalled may not have seen.
    pub(crate) fn take_change(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }
}
