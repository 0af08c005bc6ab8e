//! Ranks as processes, joined by TCP. A connection opens when it is first needed, by the higher rank.

mod address;
mod cipher;
mod frame;
mod handshake;
mod host;
mod listener;
mod meeting;
mod meeting_point;
mod message;
mod news;
mod options;
mod socket;
mod user_token;
mod visitor;
mod watcher;

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    task::{self, Wake},
    time::{Duration, Instant},
};

pub(crate) use address::Address;
pub use meeting_point::MeetingPoint;
use mio::{Poll, Token, Waker};
pub use options::TcpOptions;

use self::{
    address::is_loopback,
    frame::Framed,
    handshake::{Answer, Dial, Identity},
    meeting::{Joined, Meeting},
    message::{Hello, Nonce},
    news::News,
    socket::{is_out_of_descriptors, sleep, socket_error, watch},
    watcher::{Post, Watcher},
};
use super::{Outgoing, Seat, Sink, TaggedTransport};
use crate::{Error, Result};

/// How long to wait for news of why a connection broke, before blaming the rank at its other end.
const CAUSE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Link {
    dial: Option<Dial>,
    open: Option<Framed>,
    /// The tag and the bytes of a message that was sent before the connection opened.
    held: Option<(u64, Vec<u8>)>,
}

pub(crate) struct TcpTransport {
    /// First, so that the farewell is sent before the data connections close.
    watcher: Watcher,
    own: Identity,
    local_rank: usize,
    addresses: Vec<SocketAddr>,
    links: Vec<Link>,
    poll: Poll,
    waker: Arc<Waker>,
}

impl TcpTransport {
    pub(crate) fn join(
        options: &TcpOptions,
        point: Option<MeetingPoint>,
        timeout: Duration,
        segment: Option<usize>,
    ) -> Result<Self> {
        let (rank, size, name) = (options.rank, options.size, options.name);
        let (segment, job, encryption) = (segment.unwrap_or(0), Nonce::default(), options.encryption);
        let hello = Hello { rank, size, segment, is_control: false, encryption, name, job };
        let token = if options.token.is_empty() { user_token::get()? } else { options.token.clone() };
        let mut own = Identity::new(hello, &token, timeout);
        let mut meeting = Meeting::new(options, &own)?;
        // These come first, so that a shortage of descriptors shows while the others can still be told.
        let failed = |error| socket_error(rank, size, &error);
        let poll = Poll::new().map_err(failed)?;
        let waker = Arc::new(Waker::new(poll.registry(), Token(1)).map_err(failed)?);
        let watchers_waker = Waker::new(meeting.poll.registry(), Token(1)).map_err(failed)?;
        let Joined { listener, control, job, addresses } =
            if rank == 0 { host::host(&mut meeting, point) } else { visitor::visit(&mut meeting) }?;
        let watchers_poll = meeting.poll;
        own.hello.job = job;
        log::info!("rank {rank} of {size} joined the job over TCP at {}", options.address);

        let is_neighbour = |&&address: &&SocketAddr| {
            address.ip() == addresses[rank].ip() || (is_loopback(address) && is_loopback(addresses[rank]))
        };
        let local_rank =
            options.local_rank.unwrap_or_else(|| addresses[..rank].iter().filter(is_neighbour).count());
        let post = Post {
            poll: watchers_poll,
            listener,
            own: own.clone(),
            addresses: addresses.clone(),
            rank: waker.clone(),
        };
        Ok(Self {
            watcher: Watcher::start(post, News::new(rank, size, control), watchers_waker).map_err(failed)?,
            own,
            local_rank,
            addresses,
            links: (0..size).map(|_| Link::default()).collect(),
            poll,
            waker,
        })
    }

    /// Runs `work` on the link to `peer`, if that is open or can be opened now.
    fn with_link<R: Default>(
        &mut self,
        peer: usize,
        work: impl FnOnce(&mut Framed) -> io::Result<R>,
    ) -> Result<R> {
        self.open(peer)
            .and_then(|framed| framed.map_or(Ok(R::default()), work))
            .map_err(|error| self.explain(peer, &error))
    }

    fn open(&mut self, peer: usize) -> io::Result<Option<&mut Framed>> {
        if self.links[peer].open.is_none() {
            if peer < self.own.hello.rank { self.call(peer)? } else { self.await_call(peer)? }
        }
        let Link { open: Some(framed), held, .. } = &mut self.links[peer] else { return Ok(None) };
        if !std::mem::replace(&mut framed.tagged, true) {
            framed.stream().unpace_if_local();
        }
        held.take().map_or(Ok(()), |(tag, message)| framed.send(tag, &message))?;
        Ok(Some(framed))
    }

    fn call(&mut self, peer: usize) -> io::Result<()> {
        let link = &mut self.links[peer];
        let address = self.addresses[peer];
        let mut dial = link
            .dial
            .take()
            .map_or_else(|| Dial::start(self.poll.registry(), address, &self.own.hello), Ok)?;
        match dial.advance(&self.own)? {
            None => link.dial = Some(dial),
            Some(Answer::Admitted) => link.open = Some(dial.framed),
            Some(_) => return Err(io::Error::other("another job answers there")),
        }
        Ok(())
    }

    fn await_call(&mut self, peer: usize) -> io::Result<()> {
        let mut news = self.watcher.news();
        for (rank, mut framed) in news.arrivals.drain(..) {
            watch(self.poll.registry(), &mut framed.stream().0)?;
            self.links[rank].open.get_or_insert(framed);
        }
        if self.links[peer].open.is_none() {
            if news.peers[peer].has_left || news.peers[peer].is_gone {
                return Err(io::Error::other("it has ended or left the job"));
            }
            if news.follow(peer) {
                self.watcher.wake();
            }
        }
        Ok(())
    }

    /// A connection also closes when its rank gives up because of another, who is the one to name.
    fn explain(&mut self, peer: usize, error: &io::Error) -> Error {
        let (rank, address, started) = (self.own.hello.rank, self.addresses[peer], Instant::now());
        if is_out_of_descriptors(error) {
            return socket_error(rank, self.own.hello.size, error);
        }
        while let Some(left) = CAUSE_TIMEOUT.checked_sub(started.elapsed()) {
            let news = self.watcher.news();
            if let Err(failure) = news.check() {
                return failure;
            }
            if news.peers[peer].has_left {
                return Error::peer_left(peer, &news.peers[peer].cause);
            }
            drop(news);
            sleep(&mut self.poll, left);
        }
        let reason = if peer < rank && self.links[peer].open.is_none() {
            format!(
                "rank {rank} cannot connect to it at {address}: {error}; if it is running, its RINGFOLD_BIND or \
                 RINGFOLD_ADVERTISE must give an address and a port that are open to its peers"
            )
        } else {
            format!("rank {rank} lost its connection to {address}: {error}")
        };
        Error::PeerFailed { rank: peer, reason }
    }
}

/// Ends a wait on the sockets.
struct Interrupt(Arc<Waker>);

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        // At worst, a lost wake-up is made good by a timeout.
        let _ = self.0.wake();
    }
}

impl TaggedTransport for TcpTransport {
    fn seat(&self) -> Seat {
        Seat { rank: self.own.hello.rank, size: self.own.hello.size, local_rank: self.local_rank }
    }

    fn try_send(&mut self, to: usize, tag: u64, message: &mut dyn Outgoing) -> Result<bool> {
        if self.unfinished(to)? > 0 {
            return Ok(false);
        }
        let message = message.bytes();
        if !self.with_link(to, |framed| framed.send(tag, message).map(|()| true))? {
            self.links[to].held = Some((tag, message.to_vec()));
        }
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, sink: &mut dyn Sink) -> Result<bool> {
        self.with_link(from, |framed| framed.recv(sink))
    }

    fn unfinished(&mut self, to: usize) -> Result<usize> {
        let Link { open, held, .. } = &self.links[to];
        let has_unsent = held.is_some() || open.as_ref().is_some_and(Framed::has_unsent);
        Ok(usize::from(has_unsent && !self.with_link(to, Framed::flush)?))
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.watcher.news().check()?;
        for link in &mut self.links {
            let framed = link.open.as_mut().or(link.dial.as_mut().map(|dial| &mut dial.framed));
            framed
                .map_or(Ok(()), |framed| framed.watch_for_room(self.poll.registry()))
                .map_err(|error| socket_error(self.own.hello.rank, self.own.hello.size, &error))?;
        }
        sleep(&mut self.poll, timeout);
        Ok(())
    }

    fn waker(&self) -> Option<task::Waker> {
        Some(Arc::new(Interrupt(self.waker.clone())).into())
    }

    fn progress(&mut self) -> u64 {
        self.links.iter().filter_map(|link| link.open.as_ref()).map(|framed| framed.moved).sum()
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.watcher.news().fail(culprit, reason);
    }

    fn leave_after(&mut self, cause: &str) {
        self.watcher.news().own_cause = cause.into();
    }

    fn announce(&mut self, message: &[u8]) -> bool {
        self.watcher.news().announce(message)
    }

    fn announcements(&mut self) -> Vec<(usize, Vec<u8>)> {
        std::mem::take(&mut self.watcher.news().announcements).into_iter().collect()
    }
}
