//! Ranks as processes, joined by TCP. A connection opens when it is first needed, by the higher rank.

mod frame;
mod handshake;
mod message;
mod options;
mod rendezvous;
mod watcher;

use std::{
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use mio::{Events, Poll, Token, Waker};
pub use options::TcpOptions;
pub(crate) use options::split_address;

use self::{
    frame::Framed,
    handshake::{Answer, Dial, watch},
    message::{Hello, Nonce},
    options::is_loopback,
    rendezvous::{Meeting, Rendezvous},
    watcher::Watcher,
};
use super::{Carrier, Sink, Transport, carrier::deliver_copy};
use crate::{Error, Result};

/// How long to wait for news of why a connection broke, before blaming the rank at its other end.
const VERDICT: Duration = Duration::from_secs(1);

fn socket_error(error: io::Error) -> Error {
    Error::transport(format!("a socket failed: {error}"))
}

#[derive(Default)]
struct Link {
    dial: Option<Dial>,
    open: Option<Framed>,
    /// A message that was sent before the connection opened.
    held: Option<Vec<u8>>,
}

pub(crate) struct TcpTransport {
    /// First, so that the farewell is sent before the data connections close.
    watcher: Watcher,
    hello: Hello,
    local_rank: usize,
    token: String,
    addresses: Vec<SocketAddr>,
    links: Vec<Link>,
    /// The peers whose links have something to write.
    unsent: Vec<usize>,
    poll: Poll,
    events: Events,
}

impl TcpTransport {
    pub(crate) fn join(options: &TcpOptions, timeout: Duration, segment: Option<usize>) -> Result<Self> {
        if !matches!(split_address(&options.address), Some((_, Some(1..)))) {
            return Err(Error::invalid(format!(
                "rank 0's address {:?} is not host:port or [IPv6]:port",
                options.address
            )));
        }
        let (rank, size) = (options.rank, options.size);
        let mut hello = Hello {
            rank,
            size,
            segment: segment.unwrap_or(0),
            job: Nonce::default(),
            nonce: Nonce::default(),
        };
        let Meeting { poll: watcher_poll, door, mut control, job, addresses } =
            Rendezvous::meet(options, &hello, timeout)?;
        hello.job = job;
        log::info!("rank {rank} of {size} joined the job at {}", options.address);

        let is_neighbour = |&&address: &&SocketAddr| {
            address.ip() == addresses[rank].ip() || (is_loopback(address) && is_loopback(addresses[rank]))
        };
        let local_rank =
            options.local_rank.unwrap_or_else(|| addresses[..rank].iter().filter(is_neighbour).count());
        // The table may be too long for one write; rank 0 must not leave before it has gone.
        let started = Instant::now();
        while control.iter_mut().any(|(_, framed)| matches!(framed.flush(), Ok(false)))
            && started.elapsed() < timeout
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        let poll = Poll::new().map_err(socket_error)?;
        let waker = Waker::new(poll.registry(), Token(1)).map_err(socket_error)?;
        Ok(Self {
            watcher: Watcher::start(watcher_poll, door, control, hello.clone(), waker)
                .map_err(socket_error)?,
            hello,
            local_rank,
            token: options.token.clone(),
            addresses,
            links: (0..size).map(|_| Link::default()).collect(),
            unsent: Vec::new(),
            poll,
            events: Events::with_capacity(64),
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
            if peer < self.hello.rank { self.call(peer)? } else { self.await_call(peer)? }
        }
        let Link { open: Some(framed), held, .. } = &mut self.links[peer] else { return Ok(None) };
        held.take().map_or(Ok(()), |message| framed.send(&message))?;
        Ok(Some(framed))
    }

    fn call(&mut self, peer: usize) -> io::Result<()> {
        let link = &mut self.links[peer];
        let address = self.addresses[peer];
        let mut dial =
            link.dial.take().map_or_else(|| Dial::start(self.poll.registry(), address, &self.hello), Ok)?;
        match dial.advance(&self.token)? {
            None => link.dial = Some(dial),
            Some(Answer::Admitted) => link.open = Some(dial.framed),
            Some(_) => return Err(io::Error::other("another job answers there")),
        }
        Ok(())
    }

    fn await_call(&mut self, peer: usize) -> io::Result<()> {
        let mut news = self.watcher.news();
        for (rank, mut framed) in news.arrivals.drain(..) {
            watch(self.poll.registry(), framed.stream())?;
            self.links[rank].open.get_or_insert(framed);
        }
        if self.links[peer].open.is_none() && news.left[peer] {
            return Err(io::ErrorKind::NotConnected.into());
        }
        Ok(())
    }

    /// A connection also closes when its rank gives up because of another, who is the one to name.
    fn explain(&mut self, peer: usize, error: &io::Error) -> Error {
        let started = Instant::now();
        while let Some(left) = VERDICT.checked_sub(started.elapsed()) {
            let news = self.watcher.news();
            if let Err(failure) = news.check() {
                return failure;
            }
            if news.left[peer] {
                return Error::PeerLeft { rank: peer };
            }
            drop(news);
            self.sleep(left);
        }
        let reason =
            format!("rank {} lost its connection to {}: {error}", self.hello.rank, self.addresses[peer]);
        Error::PeerFailed { rank: peer, reason }
    }

    fn sleep(&mut self, timeout: Duration) {
        // An interrupted wait is only an early wake-up.
        let _ = self.poll.poll(&mut self.events, Some(timeout));
    }
}

impl Transport for TcpTransport {
    fn rank(&self) -> usize {
        self.hello.rank
    }

    fn size(&self) -> usize {
        self.hello.size
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn try_send(&mut self, to: usize, message: &[u8]) -> Result<bool> {
        self.flush()?;
        if self.unsent.contains(&to) {
            return Ok(false);
        }
        if !self.with_link(to, |framed| framed.send(message).map(|()| true))? {
            self.links[to].held = Some(message.to_vec());
        }
        self.unsent.push(to);
        Ok(true)
    }

    fn try_recv(&mut self, from: usize, message: &mut Vec<u8>) -> Result<bool> {
        self.flush()?;
        self.with_link(from, |framed| framed.recv(message))
    }

    fn flush(&mut self) -> Result<Option<usize>> {
        for index in (0..self.unsent.len()).rev() {
            if self.with_link(self.unsent[index], Framed::flush)? {
                self.unsent.swap_remove(index);
            }
        }
        Ok(self.unsent.first().copied())
    }

    fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.watcher.news().check()?;
        for link in &mut self.links {
            let framed = link.open.as_mut().or(link.dial.as_mut().map(|dial| &mut dial.framed));
            framed
                .map_or(Ok(()), |framed| framed.watch_for_room(self.poll.registry()))
                .map_err(socket_error)?;
        }
        self.sleep(timeout);
        Ok(())
    }

    fn progress(&mut self) -> u64 {
        self.links.iter().filter_map(|link| link.open.as_ref()).map(|framed| framed.moved).sum()
    }

    fn abort(&mut self, culprit: usize, reason: &str) {
        self.watcher.abort(culprit, reason);
    }
}

impl Carrier for TcpTransport {
    fn try_deliver(
        &mut self,
        from: usize,
        spare: &mut Vec<u8>,
        sink: &mut dyn Sink,
    ) -> Result<Option<usize>> {
        let Some(place) = sink.place() else { return deliver_copy(self, from, spare, sink) };
        self.flush()?;
        self.with_link(from, |framed| framed.recv_into(place))
    }
}
