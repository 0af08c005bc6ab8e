//! The listening end of the handshake, and connections that are being closed.

use std::{
    collections::VecDeque,
    io,
    net::{Shutdown, SocketAddr},
    time::{Duration, Instant},
};

use mio::{Poll, Registry, net::TcpListener};
use socket2::Socket;

use super::{
    frame::Framed,
    handshake::{Identity, nonce},
    message::{Hello, Message, unexpected},
    socket::{self, Stream, is_out_of_descriptors, sleep, watch},
};
use crate::transport::WIRE_VERSION;

/// Unproved connections kept beyond one a rank. The oldest gives way.
const SPARE_STRANGERS: usize = 64;

/// While descriptors are short, how long a connection may take to prove itself.
const PROOF_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a peer has to read a last message and close its end.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

struct Stranger {
    framed: Framed,
    since: Instant,
    challenged: Option<(Hello, Message)>,
}

pub(super) struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    /// A descriptor to give up when there is no other, in order to see who is calling.
    reserve: Option<Socket>,
    strangers: VecDeque<Stranger>,
    closing: Vec<(Instant, Framed)>,
    /// Why a would-be rank was last turned away, to explain one that never arrives.
    pub last_refusal: Option<String>,
    /// Set once a peer has needed the last descriptor.
    pub shortage: Option<io::Error>,
}

impl Listener {
    pub(super) fn open(registry: &Registry, address: SocketAddr) -> io::Result<Self> {
        Self::new(registry, socket::listen(address)?)
    }

    pub(super) fn new(registry: &Registry, mut socket: TcpListener) -> io::Result<Self> {
        watch(registry, &mut socket)?;
        let address = socket.local_addr()?;
        Ok(Self {
            address,
            socket,
            reserve: Some(socket::open(address)?),
            strangers: VecDeque::new(),
            closing: Vec::new(),
            last_refusal: None,
            shortage: None,
        })
    }

    /// Moves every handshake along, and returns the peers that have finished theirs.
    pub(super) fn admit(&mut self, registry: &Registry, own: &Identity) -> Vec<(Hello, Framed)> {
        self.drain();
        let capacity = own.hello.size + SPARE_STRANGERS;
        // The bound keeps a flood from starving the rest; what stays queued is taken next time.
        for _ in 0..capacity {
            let Some(stream) = self.accept() else { break };
            let stranger = |framed| Stranger { framed, since: Instant::now(), challenged: None };
            self.strangers.extend(Framed::with_stranger(registry, stream).map(stranger));
        }
        let mut admitted = Vec::new();
        for mut stranger in std::mem::take(&mut self.strangers) {
            match self.advance(&mut stranger, own) {
                Ok(Some(hello)) => admitted.push((hello, stranger.framed)),
                Ok(None) => self.strangers.push_back(stranger),
                Err(error) => log::debug!("dropped a connection: {error}"),
            }
        }
        self.strangers.drain(..self.strangers.len().saturating_sub(capacity));
        if self.reserve.is_none() {
            self.strangers.retain(|stranger| stranger.since.elapsed() < PROOF_TIMEOUT);
            match socket::open(self.address) {
                Ok(reserve) => self.reserve = Some(reserve),
                Err(error) if self.strangers.is_empty() && !admitted.is_empty() => {
                    self.shortage = Some(error)
                }
                Err(_) => {}
            }
        }
        admitted
    }

    fn accept(&mut self) -> Option<Stream> {
        match self.socket.accept() {
            Ok((stream, _)) => Some(Stream(stream)),
            Err(error) if is_out_of_descriptors(&error) => {
                drop(self.reserve.take()?);
                self.accept()
            }
            Err(_) => None,
        }
    }

    fn advance(&mut self, stranger: &mut Stranger, own: &Identity) -> io::Result<Option<Hello>> {
        let Stranger { framed, challenged, .. } = stranger;
        while let Some(message) = framed.hear()? {
            let (reply, why) = match (message, &*challenged) {
                (Message::Hello(hello), None) => {
                    let challenge = Message::Challenge { nonce: nonce()?, name: own.hello.name };
                    framed.tell(&challenged.insert((hello, challenge)).1)?;
                    continue;
                }
                (Message::Proof(theirs), Some((hello, challenge))) => {
                    if own.admit(framed, hello, challenge, &theirs)? {
                        return Ok(Some(hello.clone()));
                    }
                    (Message::WrongToken, format!("one that claimed rank {} had the wrong token", hello.rank))
                }
                (Message::Version(version), None) => (
                    Message::Version(WIRE_VERSION),
                    format!("one had wire version {version}, not {WIRE_VERSION}"),
                ),
                _ => return Err(unexpected()),
            };
            log::warn!("refused a connection: {why}");
            self.last_refusal = Some(why.clone());
            // The caller sends nothing while it waits for this, so closing will not reset the connection.
            framed.tell(&reply)?;
            return Err(io::Error::other(why));
        }
        Ok(None)
    }

    /// Sends a last message, and keeps reading until the peer closes. Closing a socket with unread bytes would
    /// reset it, and Winsock then discards what the peer has yet to read.
    pub(super) fn dismiss(&mut self, mut framed: Framed, message: &Message) {
        if framed.tell(message).is_ok() {
            self.closing.push((Instant::now(), framed));
            self.drain();
        }
    }

    fn drain(&mut self) {
        self.closing.retain_mut(|(since, framed)| {
            if let Ok(true) = framed.flush() {
                let _ = framed.stream().0.shutdown(Shutdown::Write);
            }
            let is_open = std::iter::from_fn(|| framed.hear().transpose()).all(|message| message.is_ok());
            is_open && since.elapsed() < CLOSE_TIMEOUT
        });
    }

    /// Waits for the dismissed peers.
    pub(super) fn close(mut self, poll: &mut Poll) {
        while !self.closing.is_empty() {
            sleep(poll, CLOSE_TIMEOUT / 10);
            self.drain();
        }
    }
}
