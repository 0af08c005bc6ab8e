//! The messages that admit a peer and keep the job together; see `docs/wire-format.md`.

use std::{io, net::SocketAddr};

use super::frame::Framed;
use crate::{Error, transport::WIRE_VERSION};

const MAGIC: &[u8; 8] = b"ringfold";

pub(super) type Nonce = [u8; 32];

/// What all ranks must agree on, and who is calling.
#[derive(Clone, Debug, PartialEq)]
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

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Message {
    Hello(Hello),
    /// A `Hello` of another version, of which nothing more is known.
    OtherVersion(u32),
    Challenge {
        nonce: Nonce,
        name: u64,
    },
    /// A message of the Noise handshake.
    Proof(Vec<u8>),
    WrongToken,
    /// Where the sender listens.
    Address(SocketAddr),
    Table {
        job: Nonce,
        addresses: Vec<SocketAddr>,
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
#[derive(Clone, Debug, PartialEq)]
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
        let numbers = |numbers: &[usize]| {
            numbers.iter().flat_map(|&number| (number as u32).to_le_bytes()).collect::<Vec<_>>()
        };
        let frame = |kind: u8, fields: &[&[u8]]| [&[kind][..], &fields.concat()].concat();
        match self {
            Self::Hello(Hello { rank, size, segment, is_control, encryption, name, job }) => {
                let flags = usize::from(*is_control) | usize::from(*encryption) << 1;
                let numbers = numbers(&[WIRE_VERSION as usize, *rank, *size, *segment, flags]);
                frame(0, &[MAGIC, &numbers, &name.to_le_bytes(), job])
            }
            Self::OtherVersion(version) => frame(0, &[MAGIC, &version.to_le_bytes()]),
            Self::Challenge { nonce, name } => frame(1, &[nonce, &name.to_le_bytes()]),
            Self::Proof(proof) => frame(2, &[proof]),
            Self::WrongToken => frame(3, &[]),
            Self::Address(address) => frame(4, &[address.to_string().as_bytes()]),
            Self::Table { job, addresses } => frame(
                5,
                &[job, addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(" ").as_bytes()],
            ),
            Self::Failed { rank, reason } => frame(6, &[&numbers(&[*rank]), reason.as_bytes()]),
            Self::Left { rank, cause } => frame(7, &[&numbers(&[*rank]), cause.as_bytes()]),
            &Self::Refused(Refusal::WorldSize { rank, value, expected }) => {
                frame(8, &[&numbers(&[rank, value, expected])])
            }
            &Self::Refused(Refusal::SegmentSize { rank, value, expected }) => {
                frame(9, &[&numbers(&[rank, value, expected])])
            }
            &Self::Refused(Refusal::Duplicate { rank }) => frame(10, &[&numbers(&[rank])]),
            Self::Refused(Refusal::Missing { ranks, detail }) => {
                frame(11, &[&numbers(&[ranks.len()]), &numbers(ranks), detail.as_bytes()])
            }
            Self::Refused(Refusal::Other { reason }) => frame(12, &[reason.as_bytes()]),
            Self::Announced { rank, bytes } => frame(13, &[&numbers(&[*rank]), bytes]),
            Self::Busy => frame(14, &[]),
            &Self::Refused(Refusal::Encryption { rank, value }) => {
                frame(15, &[&numbers(&[rank, value.into()])])
            }
        }
    }

    pub(super) fn decode(frame: &[u8]) -> io::Result<Self> {
        Fields(frame).message().ok_or_else(unexpected)
    }
}

pub(super) fn unexpected() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the other end does not speak ringfold's protocol")
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes<const N: usize>(&mut self) -> Option<[u8; N]> {
        let bytes;
        (bytes, self.0) = self.0.split_first_chunk()?;
        Some(*bytes)
    }

    fn number(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(self.bytes()?) as usize)
    }

    fn text(&self) -> Option<&'a str> {
        str::from_utf8(self.0).ok()
    }

    fn message(&mut self) -> Option<Message> {
        Some(match self.bytes::<1>()?[0] {
            0 if self.bytes()? == *MAGIC => match self.number()? as u32 {
                WIRE_VERSION if !self.0.is_empty() => {
                    let (rank, size, segment, flags) =
                        (self.number()?, self.number()?, self.number()?, self.number()?);
                    let (name, job) = (u64::from_le_bytes(self.bytes()?), self.bytes()?);
                    let (is_control, encryption) = (flags & 1 != 0, flags & 2 != 0);
                    Message::Hello(Hello { rank, size, segment, is_control, encryption, name, job })
                }
                version => Message::OtherVersion(version),
            },
            1 => Message::Challenge { nonce: self.bytes()?, name: u64::from_le_bytes(self.bytes()?) },
            2 => Message::Proof(self.0.to_vec()),
            3 => Message::WrongToken,
            4 => Message::Address(self.text()?.parse().ok()?),
            5 => Message::Table {
                job: self.bytes()?,
                addresses: self.text()?.split(' ').map(|text| text.parse().ok()).collect::<Option<_>>()?,
            },
            6 => Message::Failed { rank: self.number()?, reason: self.text()?.into() },
            7 => Message::Left { rank: self.number()?, cause: self.text()?.into() },
            8 => Message::Refused(Refusal::WorldSize {
                rank: self.number()?,
                value: self.number()?,
                expected: self.number()?,
            }),
            9 => Message::Refused(Refusal::SegmentSize {
                rank: self.number()?,
                value: self.number()?,
                expected: self.number()?,
            }),
            10 => Message::Refused(Refusal::Duplicate { rank: self.number()? }),
            11 => {
                let ranks = (0..self.number()?).map(|_| self.number()).collect::<Option<_>>()?;
                Message::Refused(Refusal::Missing { ranks, detail: self.text()?.into() })
            }
            12 => Message::Refused(Refusal::Other { reason: self.text()?.into() }),
            13 => Message::Announced { rank: self.number()?, bytes: self.0.to_vec() },
            14 => Message::Busy,
            15 => Message::Refused(Refusal::Encryption { rank: self.number()?, value: self.number()? != 0 }),
            _ => return None,
        })
    }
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
