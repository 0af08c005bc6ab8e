//! The messages that admit a peer and keep the job together; see `CONTRIBUTING.md`.

use std::io;

use serde::{Deserialize, Serialize};

use super::frame::Framed;
use crate::{Error, transport::WIRE_VERSION};

/// In every wire version, a connection's first message and any refusal of it start with this and the version.
const MAGIC: &[u8; 9] = b"\0ringfold";

pub(super) type Nonce = [u8; 32];

/// What all ranks must agree on, and who is calling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Hello {
    pub rank: usize,
    pub size: usize,
    /// 0 unless the job sets one.
    pub segment: usize,
    /// Whether the connection is for news. When joining it always is, and this is not set.
    pub is_control: bool,
    /// Whether the rank wants links between machines encrypted.
    pub encryption: bool,
    /// A hash of what the launcher calls the job, or 0. The caller compares it with the listener's.
    pub name: u64,
    /// Zeros when joining; afterwards what rank 0 gave out.
    pub job: Nonce,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Message {
    Hello(Hello),
    /// The wire version alone: all that is known of another version's message, and all that it is told.
    Version(u32),
    Challenge {
        nonce: Nonce,
        name: u64,
    },
    /// A message of the Noise handshake.
    Proof(Vec<u8>),
    WrongToken,
    /// Where the sender listens. Addresses travel as text, which keeps IPv6's scope.
    Address(String),
    Table {
        job: Nonce,
        addresses: Vec<String>,
    },
    Refused(Refusal),
    /// Rank 0 is still in an earlier job.
    Busy,
    Failed {
        rank: usize,
        reason: String,
    },
    Left {
        rank: usize,
        /// The error after which it left, or nothing.
        cause: String,
    },
    Announced {
        rank: usize,
        bytes: Vec<u8>,
    },
}

/// Why rank 0 gave the job up before it started.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Refusal {
    WorldSize { rank: usize, value: usize, expected: usize },
    SegmentSize { rank: usize, value: usize, expected: usize },
    Encryption { rank: usize, value: bool },
    Duplicate { rank: usize },
    Missing { ranks: Vec<usize>, detail: String },
    Other { reason: String },
}

impl Refusal {
    pub(super) fn into_error(self, address: &str) -> Error {
        let mismatch = |setting, rank, values: [usize; 2]| {
            Error::setting_mismatch(setting, rank, values.map(|value| value as u64), Some(address))
        };
        match self {
            Self::WorldSize { rank, value, expected } => mismatch("world size", rank, [value, expected]),
            Self::SegmentSize { rank, value, expected } => mismatch("segment size", rank, [value, expected]),
            Self::Encryption { rank, value } => {
                mismatch("encryption", rank, [value, !value].map(usize::from))
            }
            Self::Duplicate { rank } => Error::DuplicateRank { rank, address: address.into() },
            Self::Missing { ranks, detail } => Error::MissingRanks { ranks, detail },
            Self::Other { reason } => Error::transport(reason),
        }
    }
}

impl Message {
    pub(super) fn encode(&self) -> Vec<u8> {
        let start = [&MAGIC[..], &WIRE_VERSION.to_le_bytes()].concat();
        postcard::to_extend(self, start).expect("a vector has room")
    }

    pub(super) fn decode(frame: &[u8]) -> io::Result<Self> {
        let (version, rest) =
            frame.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(unexpected)?;
        match u32::from_le_bytes(*version) {
            WIRE_VERSION => postcard::from_bytes(rest).map_err(|_| unexpected()),
            other => Ok(Self::Version(other)),
        }
    }
}

pub(super) fn unexpected() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the other end does not speak ringfold's protocol")
}

impl Framed {
    pub(super) fn tell(&mut self, message: &Message) -> io::Result<()> {
        self.send(0, &message.encode())
    }

    /// The next message, if all of it has come. Also moves queued sends along.
    pub(super) fn hear(&mut self) -> io::Result<Option<Message>> {
        // A peer that has closed may have said why, so reading comes before a failed write.
        let flushed = self.flush();
        match self.recv_vec()? {
            Some(frame) => Message::decode(&frame).map(Some),
            None => flushed.map(|_| None),
        }
    }
}
