//! A clock, dice, and links that hold one message: the least that a transport may offer.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use crate::{
    Result,
    transport::{Incoming, Outgoing, Seat, Sink, TaggedTransport, ZeroCopyMessage},
};

/// The most ticks that a message or a task takes.
pub(super) const LONGEST_DELAY: u64 = 4;

enum Body {
    Copied(Vec<u8>),
    ZeroCopy(ZeroCopyMessage),
}

struct Message {
    tag: u64,
    body: Body,
    arrival: u64,
}

pub(super) struct Network {
    pub now: Cell<u64>,
    /// When a message was last sent or received.
    pub last_event: Cell<u64>,
    dice: Cell<u64>,
    ranks: usize,
    links: RefCell<Vec<Option<Message>>>,
}

impl Network {
    pub(super) fn new(ranks: usize, seed: u64) -> Rc<Self> {
        let links = RefCell::new((0..ranks * ranks).map(|_| None).collect());
        Rc::new(Self { now: Cell::new(0), last_event: Cell::new(0), dice: Cell::new(seed), ranks, links })
    }

    /// Knuth's linear congruential generator.
    pub(super) fn roll(&self, sides: u64) -> u64 {
        self.dice.set(
            self.dice.get().wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407),
        );
        (self.dice.get() >> 33) % sides
    }

    pub(super) fn soon(&self) -> u64 {
        self.now.get() + self.roll(LONGEST_DELAY + 1)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.links.borrow().iter().all(Option::is_none)
    }
}

pub(super) struct Port {
    pub network: Rc<Network>,
    pub rank: usize,
}

impl TaggedTransport for Port {
    fn seat(&self) -> Seat {
        Seat { rank: self.rank, size: self.network.ranks, local_rank: self.rank }
    }

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool> {
        let link = &mut self.network.links.borrow_mut()[self.rank * self.network.ranks + to];
        if link.is_some() {
            return Ok(false);
        }
        let body = match message.zero_copy() {
            Some(message) if self.network.roll(4) > 0 => Body::ZeroCopy(message),
            unused => {
                unused.inspect(ZeroCopyMessage::recall);
                Body::Copied(message.bytes().to_vec())
            }
        };
        *link = Some(Message { tag, body, arrival: self.network.soon() });
        self.network.last_event.set(self.network.now.get());
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool> {
        let (link, now) = (from * self.network.ranks + self.rank, self.network.now.get());
        let arrived = self.network.links.borrow_mut()[link].take_if(|message| message.arrival <= now);
        let Some(Message { tag, body, .. }) = arrived else { return Ok(false) };
        match body {
            Body::Copied(mut bytes) => sink.take(tag, Incoming::Owned(&mut bytes)),
            Body::ZeroCopy(message) => {
                let was_read = message.read(|bytes| sink.take(tag, Incoming::Borrowed(bytes)));
                assert!(was_read, "rank {from} wrote over bytes that were still to be read");
            }
        }
        self.network.last_event.set(now);
        Ok(true)
    }

    fn unfinished(&mut self, to: usize) -> Result<usize> {
        let link = &self.network.links.borrow()[self.rank * self.network.ranks + to];
        Ok(matches!(link, Some(Message { body: Body::ZeroCopy(_), .. })).into())
    }

    fn wait(&mut self, _: Duration) -> Result<()> {
        unreachable!("the engine never sleeps")
    }

    fn progress(&mut self) -> u64 {
        unreachable!("the engine keeps no deadline")
    }

    fn abort(&mut self, _: usize, _: &str) {
        unreachable!("only a driver ends a job")
    }
}
