//! What a call knows of its rank, and what it tells whoever polls it.

use std::{
    cell::{Cell, RefCell, RefMut},
    future::poll_fn,
    rc::Rc,
    sync::Arc,
    task::Poll,
};

use super::{
    device_memory::StagingPool,
    group::Group,
    header::Headers,
    links::{Lane, Links},
    pipeline::Settings,
    signature::Signature,
    tag::Tag,
};
use crate::{
    Algorithm, Result,
    gpu::Submission,
    schedule::{Collective, MAX_IN_FLIGHT, exchange},
    transport::TaggedTransport,
};

/// Sets of buffers that a rank keeps between calls.
const SPARE_SETS: usize = 2;

/// The vectors that a call needs for messages.
#[derive(Default)]
pub(super) struct Buffers {
    /// By slot, then by input.
    pub segments: [Vec<Vec<u8>>; MAX_IN_FLIGHT],
    pub headers: Headers,
}

/// What all the calls of one rank share.
pub(crate) struct Engine {
    links: RefCell<Links>,
    pub(super) settings: Settings,
    pub(super) staging: StagingPool,
    spare: RefCell<Vec<Buffers>>,
}

impl Engine {
    pub(crate) fn new(transport: Box<dyn TaggedTransport>, settings: Settings) -> Rc<Self> {
        Rc::new(Self {
            links: RefCell::new(Links::new(transport)),
            settings,
            staging: StagingPool::default(),
            spare: RefCell::default(),
        })
    }

    pub(crate) fn links(&self) -> RefMut<'_, Links> {
        self.links.borrow_mut()
    }

    pub(super) fn take_buffers(&self) -> Buffers {
        self.spare.borrow_mut().pop().unwrap_or_default()
    }

    pub(super) fn return_buffers(&self, buffers: Buffers) {
        let mut spare = self.spare.borrow_mut();
        if spare.len() < SPARE_SETS {
            spare.push(buffers);
        }
    }
}

/// What a call waits for. It may wait for a rank and for its device at once.
#[derive(Default)]
pub(crate) struct Stall {
    /// A rank of the whole job.
    pub peer: Option<usize>,
    pub device: Option<Submission>,
}

pub(crate) struct Context {
    pub(super) engine: Rc<Engine>,
    /// For a send or a receive, just its two ends.
    pub group: Arc<Group>,
    /// `None` leaves the choice to ringfold.
    pub(super) algorithm: Option<Algorithm>,
    /// Whether the rank can do nothing else until this call is over.
    pub(super) exclusive: bool,
    pub(super) outgoing: Tag,
    pub(super) incoming: Tag,
    pub signature: Cell<Signature>,
    pub stall: RefCell<Stall>,
    /// How many ranks' headers this rank has, its own included.
    pub(super) heard: Cell<usize>,
    moved: Cell<bool>,
}

impl Context {
    pub(super) fn new(
        engine: &Rc<Engine>,
        group: Arc<Group>,
        collective: Collective,
        algorithm: Option<Algorithm>,
        exclusive: bool,
    ) -> Self {
        let [outgoing, incoming] = Tag::both_ways(group.id, collective);
        Self {
            engine: engine.clone(),
            group,
            algorithm,
            exclusive,
            outgoing,
            incoming,
            signature: Cell::default(),
            stall: RefCell::default(),
            heard: Cell::new(1),
            moved: Cell::new(false),
        }
    }

    pub(super) fn links(&self) -> RefMut<'_, Links> {
        self.engine.links()
    }

    /// Where its messages come in.
    pub(crate) fn lane(&self) -> Lane {
        let peer = self.group.members.get(usize::from(self.group.rank == 0)).copied();
        (self.incoming.lane(), peer.filter(|_| !self.incoming.is_collective()))
    }

    pub(super) fn note_progress(&self) {
        self.moved.set(true);
    }

    /// Whether the call has moved since the last time.
    pub(crate) fn take_progress(&self) -> bool {
        self.moved.take()
    }

    /// The members whose headers have not come, as ranks of the whole job.
    pub(crate) fn unheard(&self) -> impl Iterator<Item = usize> {
        let Group { members, rank, .. } = &*self.group;
        let is_unheard =
            |&member: &usize| exchange::position(*rank, member, members.len()) >= self.heard.get();
        (0..members.len()).filter(is_unheard).map(|member| members[member])
    }

    /// Gives control back to whoever polls.
    pub(super) async fn pause(&self, stall: Stall) {
        self.stall.replace(stall);
        let mut paused = false;
        poll_fn(|_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Retries until `attempt` names no rank to wait for.
    pub(super) async fn until(
        &self,
        mut attempt: impl FnMut(&mut Links) -> Result<Option<usize>>,
    ) -> Result<()> {
        loop {
            let Some(peer) = attempt(&mut self.links())? else { break };
            self.pause(Stall { peer: Some(peer), device: None }).await;
        }
        self.note_progress();
        Ok(())
    }

    /// Waits until the link to rank `to` has taken `message`.
    pub(super) async fn send(&self, to: usize, tag: Tag, mut message: &[u8]) -> Result<()> {
        self.until(|links| Ok((!links.try_send(to, tag, &mut message)?).then_some(to))).await
    }

    /// Waits until this lane's messages will arrive whatever this rank does next.
    pub(super) async fn flush(&self, lane: Tag) -> Result<()> {
        self.until(|links| links.unfinished(lane)).await
    }
}
