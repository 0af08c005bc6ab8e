//! Both ends of a new connection prove that they hold the job's token, without sending it, and agree on keys.
//!
//! The caller proves first, so a stranger who connects learns nothing to guess the token from.

use std::{io, net::SocketAddr, time::Duration};

use mio::{Interest, Registry, Token};
use sha2::{Digest, Sha256};
use snow::HandshakeState;

use super::{
    cipher::Cipher,
    frame::Framed,
    message::{Hello, Message, Nonce, unexpected},
    socket::{Stream, watch},
};
use crate::transport::MAX_MESSAGE_BYTES;

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";

/// The longest frame from a peer that has proved nothing.
const STRANGER_LIMIT: usize = 256;

/// What a rank brings to each handshake.
#[derive(Clone)]
pub(super) struct Identity {
    pub hello: Hello,
    key: [u8; 32],
    pub timeout: Duration,
}

impl Identity {
    pub(super) fn new(hello: Hello, token: &str, timeout: Duration) -> Self {
        Self {
            hello,
            key: Sha256::new_with_prefix("ringfold token ").chain_update(token).finalize().into(),
            timeout,
        }
    }

    /// The two messages that went before are its prologue, so that nobody can change or replay them.
    fn noise(&self, hello: &Hello, challenge: &Message, is_caller: bool) -> io::Result<HandshakeState> {
        let prologue = [Message::Hello(hello.clone()).encode(), challenge.encode()].concat();
        let build = || {
            let builder = snow::Builder::new(PROTOCOL.parse()?).prologue(&prologue)?.psk(0, &self.key)?;
            if is_caller { builder.build_initiator() } else { builder.build_responder() }
        };
        build().map_err(io::Error::other)
    }

    /// Answers a caller's proof with the listener's. Returns `false`, and sends nothing, if the token is wrong.
    pub(super) fn admit(
        &self,
        framed: &mut Framed,
        hello: &Hello,
        challenge: &Message,
        proof: &[u8],
    ) -> io::Result<bool> {
        let mut noise = self.noise(hello, challenge, false)?;
        let Some(callers_ends) = read_proof(&mut noise, proof) else { return Ok(false) };
        // Through a relay, even one on this machine, the two ends see different addresses.
        let is_private =
            framed.stream().is_local()? && callers_ends == framed.stream().ends(false)?.as_bytes();
        let encrypts = !is_private && (hello.encryption || self.hello.encryption);
        framed.tell(&write_proof(&mut noise, &[encrypts.into()])?)?;
        framed.trust(self, encrypts.then_some(noise)).map(|()| true)
    }
}

fn write_proof(noise: &mut HandshakeState, payload: &[u8]) -> io::Result<Message> {
    let mut proof = [0; STRANGER_LIMIT];
    let len = noise.write_message(payload, &mut proof).map_err(io::Error::other)?;
    Ok(Message::Proof(proof[..len].to_vec()))
}

/// Returns the payload, if the other end has the token.
fn read_proof(noise: &mut HandshakeState, proof: &[u8]) -> Option<Vec<u8>> {
    let mut payload = [0; STRANGER_LIMIT];
    noise.read_message(proof, &mut payload).ok().map(|len| payload[..len].to_vec())
}

pub(super) fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce)?;
    Ok(nonce)
}

impl Framed {
    pub(super) fn with_stranger(registry: &Registry, mut stream: Stream) -> io::Result<Self> {
        watch(registry, &mut stream.0)?;
        Ok(Self::new(stream, STRANGER_LIMIT))
    }

    /// With a finished handshake, the connection is encrypted from here on.
    fn trust(&mut self, own: &Identity, noise: Option<HandshakeState>) -> io::Result<()> {
        if let Some(noise) = noise {
            self.encrypt_with(Cipher::new(noise.into_transport_mode().map_err(io::Error::other)?));
        }
        self.limit = MAX_MESSAGE_BYTES;
        self.stream().tune(own.timeout)
    }

    /// Call before sleeping. Only a stream with bytes to write asks to be woken for room: on Windows
    /// every failed read would raise that event again, and the sleeper would spin.
    pub(super) fn watch_for_room(&mut self, registry: &Registry) -> io::Result<()> {
        let wanted = self.has_unsent();
        if std::mem::replace(&mut self.awaits_room, wanted) == wanted {
            return Ok(());
        }
        let interest = if wanted { Interest::READABLE | Interest::WRITABLE } else { Interest::READABLE };
        registry.reregister(&mut self.stream().0, Token(0), interest)
    }
}

/// The calling end.
pub(super) struct Dial {
    pub framed: Framed,
    hello: Hello,
    /// Once the challenge has come.
    noise: Option<Box<HandshakeState>>,
}

pub(super) enum Answer {
    Admitted,
    WrongToken,
    OtherJob,
    OtherVersion(u32),
}

impl Dial {
    pub(super) fn start(registry: &Registry, address: SocketAddr, hello: &Hello) -> io::Result<Self> {
        let mut framed = Framed::with_stranger(registry, Stream::connect(address)?)?;
        framed.tell(&Message::Hello(hello.clone()))?;
        Ok(Self { framed, hello: hello.clone(), noise: None })
    }

    pub(super) fn is_answered(&self) -> bool {
        self.noise.is_some()
    }

    fn hear(&mut self) -> io::Result<Option<Message>> {
        self.framed.stream().0.take_error()?.map_or_else(|| self.framed.hear(), Err)
    }

    /// In place of the handshake: the name of the listener's job.
    pub(super) fn ask_name(&mut self) -> io::Result<Option<u64>> {
        let name = |message| {
            if let Message::Challenge { name, .. } = message { Ok(name) } else { Err(unexpected()) }
        };
        self.hear()?.map(name).transpose()
    }

    pub(super) fn advance(&mut self, own: &Identity) -> io::Result<Option<Answer>> {
        while let Some(message) = self.hear()? {
            match (message, self.noise.take()) {
                (Message::Challenge { name, .. }, None)
                    if name != self.hello.name && name != 0 && self.hello.name != 0 =>
                {
                    return Ok(Some(Answer::OtherJob));
                }
                (challenge @ Message::Challenge { .. }, None) => {
                    let noise = self.noise.insert(Box::new(own.noise(&self.hello, &challenge, true)?));
                    let ends = self.framed.stream().ends(true)?;
                    self.framed.tell(&write_proof(noise, ends.as_bytes())?)?;
                }
                (Message::Proof(proof), Some(mut noise)) => {
                    let Some(encrypts) = read_proof(&mut noise, &proof) else {
                        return Ok(Some(Answer::WrongToken));
                    };
                    return self
                        .framed
                        .trust(own, (encrypts != [0]).then_some(*noise))
                        .map(|()| Some(Answer::Admitted));
                }
                (Message::WrongToken, Some(_)) => return Ok(Some(Answer::WrongToken)),
                (Message::Version(version), None) => return Ok(Some(Answer::OtherVersion(version))),
                _ => return Err(unexpected()),
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HELLO: Hello =
        Hello { rank: 1, size: 2, segment: 0, is_control: false, encryption: true, name: 0, job: [0; 32] };

    fn start(token: &str, hello: &Hello, nonce: u8, is_caller: bool) -> HandshakeState {
        let challenge = Message::Challenge { nonce: [nonce; 32], name: 0 };
        Identity::new(HELLO, token, Duration::MAX).noise(hello, &challenge, is_caller).unwrap()
    }

    fn is_believed(from: &mut HandshakeState, by: &mut HandshakeState) -> bool {
        matches!(write_proof(from, b"payload"), Ok(Message::Proof(proof)) if read_proof(by, &proof).is_some())
    }

    #[test]
    fn a_proof_holds_only_for_its_token_its_hello_and_its_challenge() {
        let downgraded = Hello { encryption: false, ..HELLO };
        let [mut caller, mut listener] = [true, false].map(|is_caller| start("a", &HELLO, 0, is_caller));
        assert!(is_believed(&mut caller, &mut listener) && is_believed(&mut listener, &mut caller));
        for (token, hello, nonce) in [("b", &HELLO, 0), ("a", &downgraded, 0), ("a", &HELLO, 1)] {
            assert!(!is_believed(&mut start("a", &HELLO, 0, true), &mut start(token, hello, nonce, false)));
        }
    }
}
