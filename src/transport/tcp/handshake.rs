//! Both ends of a new connection prove that they hold the job's token, without sending it.
//!
//! The caller proves first, so a stranger who connects learns nothing to guess the token from.

use std::{collections::VecDeque, io, net::SocketAddr};

use hmac::{Hmac, KeyInit, Mac};
use mio::{
    Interest, Registry, Token,
    net::{TcpListener, TcpStream},
};
use sha2::Sha256;

use super::{
    frame::Framed,
    message::{Hello, Message, Nonce, unexpected},
};
use crate::transport::{MAX_MESSAGE_BYTES, WIRE_VERSION};

/// The longest frame from a peer that has proved nothing.
const STRANGER_LIMIT: usize = 256;

/// Unproved connections kept beyond one a rank. The oldest gives way.
const SPARE_STRANGERS: usize = 64;

pub(super) fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce)?;
    Ok(nonce)
}

/// Every wake-up tries every connection, so one token serves for all.
pub(super) fn watch(registry: &Registry, source: &mut impl mio::event::Source) -> io::Result<()> {
    registry.register(source, Token(0), Interest::READABLE)
}

impl Framed {
    /// Call before sleeping. Only a stream with bytes to write asks to be woken for room: on Windows
    /// every failed read would raise that event again, and the sleeper would spin.
    pub(super) fn watch_for_room(&mut self, registry: &Registry) -> io::Result<()> {
        let wanted = self.has_unsent();
        if std::mem::replace(&mut self.awaits_room, wanted) == wanted {
            return Ok(());
        }
        let interest = if wanted { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        registry.reregister(self.stream(), Token(0), interest)
    }
}

fn frame(registry: &Registry, mut stream: TcpStream) -> io::Result<Framed> {
    watch(registry, &mut stream)?;
    Ok(Framed::new(stream, STRANGER_LIMIT))
}

fn proved(framed: &mut Framed) -> io::Result<()> {
    framed.limit = MAX_MESSAGE_BYTES;
    framed.stream().set_nodelay(true)
}

fn proof(token: &str, role: &[u8], hello: &Hello, challenge: &Nonce) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(token.as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(role).chain_update(Message::Hello(hello.clone()).encode()).chain_update(challenge)
}

/// The calling end.
pub(super) struct Dial {
    pub framed: Framed,
    hello: Hello,
    challenge: Option<Nonce>,
}

pub(super) enum Answer {
    Admitted,
    WrongToken,
    OtherVersion(u32),
}

impl Dial {
    pub(super) fn start(registry: &Registry, address: SocketAddr, hello: &Hello) -> io::Result<Self> {
        let hello = Hello { nonce: nonce()?, ..*hello };
        let mut framed = frame(registry, TcpStream::connect(address)?)?;
        framed.tell(&Message::Hello(hello.clone()))?;
        Ok(Self { framed, hello, challenge: None })
    }

    pub(super) fn advance(&mut self, token: &str) -> io::Result<Option<Answer>> {
        if let Some(error) = self.framed.stream().take_error()? {
            return Err(error);
        }
        while let Some(message) = self.framed.hear()? {
            match (message, &self.challenge) {
                (Message::Challenge(challenge), None) => {
                    self.challenge = Some(challenge);
                    let proof = proof(token, b"caller", &self.hello, &challenge).finalize().into_bytes();
                    self.framed.tell(&Message::Proof(proof.into()))?;
                }
                (Message::Proof(theirs), Some(challenge))
                    if proof(token, b"listener", &self.hello, challenge).verify_slice(&theirs).is_ok() =>
                {
                    return proved(&mut self.framed).map(|()| Some(Answer::Admitted));
                }
                (Message::Proof(_) | Message::WrongToken, Some(_)) => return Ok(Some(Answer::WrongToken)),
                (Message::OtherVersion(version), None) => return Ok(Some(Answer::OtherVersion(version))),
                _ => return Err(unexpected()),
            }
        }
        Ok(None)
    }
}

/// The listening end: a socket, and the connections that have yet to prove themselves.
pub(super) struct Door {
    listener: TcpListener,
    token: String,
    capacity: usize,
    strangers: VecDeque<(Framed, Option<(Hello, Nonce)>)>,
    /// Why a would-be rank was last turned away, to explain one that never arrives.
    pub last_refusal: Option<String>,
}

impl Door {
    pub(super) fn new(
        registry: &Registry,
        mut listener: TcpListener,
        token: &str,
        ranks: usize,
    ) -> io::Result<Self> {
        registry.register(&mut listener, Token(0), Interest::READABLE)?;
        Ok(Self {
            listener,
            token: token.into(),
            capacity: ranks + SPARE_STRANGERS,
            strangers: VecDeque::new(),
            last_refusal: None,
        })
    }

    pub(super) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Moves every handshake along, and returns the peers that have finished theirs.
    pub(super) fn admit(&mut self, registry: &Registry) -> Vec<(Hello, Framed)> {
        // The bound keeps a flood from starving the rest; what stays queued is taken next time.
        for (stream, _) in std::iter::from_fn(|| self.listener.accept().ok()).take(self.capacity) {
            self.strangers.extend(frame(registry, stream).ok().map(|framed| (framed, None)));
        }
        let mut admitted = Vec::new();
        for (mut framed, mut state) in std::mem::take(&mut self.strangers) {
            match self.advance(&mut framed, &mut state) {
                Ok(Some(hello)) => admitted.push((hello, framed)),
                Ok(None) => self.strangers.push_back((framed, state)),
                Err(error) => log::debug!("dropped a connection: {error}"),
            }
        }
        self.strangers.drain(..self.strangers.len().saturating_sub(self.capacity));
        admitted
    }

    fn advance(
        &mut self,
        framed: &mut Framed,
        state: &mut Option<(Hello, Nonce)>,
    ) -> io::Result<Option<Hello>> {
        while let Some(message) = framed.hear()? {
            let (reply, why) = match (message, &*state) {
                (Message::Hello(hello), None) => {
                    let (_, challenge) = state.insert((hello, nonce()?));
                    framed.tell(&Message::Challenge(*challenge))?;
                    continue;
                }
                (Message::Proof(theirs), Some((hello, challenge))) => {
                    if proof(&self.token, b"caller", hello, challenge).verify_slice(&theirs).is_ok() {
                        proved(framed)?;
                        framed.tell(&Message::Proof(
                            proof(&self.token, b"listener", hello, challenge).finalize().into_bytes().into(),
                        ))?;
                        return Ok(Some(hello.clone()));
                    }
                    (Message::WrongToken, format!("one that claimed rank {} had the wrong token", hello.rank))
                }
                // The reply has only the part of a `Hello` that every version shares.
                (Message::OtherVersion(version), None) => (
                    Message::OtherVersion(WIRE_VERSION),
                    format!("one had wire version {version}, not {WIRE_VERSION}"),
                ),
                _ => return Err(unexpected()),
            };
            log::warn!("refused a connection: {why}");
            self.last_refusal = Some(why.clone());
            framed.tell(&reply)?;
            return Err(io::Error::other(why));
        }
        Ok(None)
    }
}
