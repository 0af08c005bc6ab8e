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
    /// Zeros when joining; afterwards what rank 0 gave out.
    pub job: Nonce,
    pub nonce: Nonce,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Message {
    Hello(Hello),
    /// A `Hello` of another version, of which nothing more is known.
    OtherVersion(u32),
    Challenge(Nonce),
    Proof([u8; 32]),
    WrongToken,
    /// Where the sender listens.
    Address(SocketAddr),
    Table {
        job: Nonce,
        addresses: Vec<SocketAddr>,
    },
    Refused(Refusal),
    Failed {
        rank: usize,
        reason: String,
    },
    Left {
        rank: usize,
    },
}

/// Why rank 0 gave the job up before it started.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Refusal {
    WorldSize { rank: usize, value: usize, expected: usize },
    SegmentSize { rank: usize, value: usize, expected: usize },
    Duplicate { rank: usize },
    Missing { ranks: Vec<usize>, detail: String },
    Other { reason: String },
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let mismatch = |setting, rank, value, expected| Self::SettingMismatch {
            setting,
            rank,
            value: value as u64,
            expected: expected as u64,
        };
        match refusal {
            Refusal::WorldSize { rank, value, expected } => mismatch("world size", rank, value, expected),
            Refusal::SegmentSize { rank, value, expected } => mismatch("segment size", rank, value, expected),
            Refusal::Duplicate { rank } => Self::DuplicateRank { rank },
            Refusal::Missing { ranks, detail } => Self::MissingRanks { ranks, detail },
            Refusal::Other { reason } => Self::transport(reason),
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
            Self::Hello(Hello { rank, size, segment, job, nonce }) => frame(
                0,
                &[MAGIC, &WIRE_VERSION.to_le_bytes(), &numbers(&[*rank, *size, *segment]), job, nonce],
            ),
            Self::OtherVersion(version) => frame(0, &[MAGIC, &version.to_le_bytes()]),
            Self::Challenge(nonce) => frame(1, &[nonce]),
            Self::Proof(proof) => frame(2, &[proof]),
            Self::WrongToken => frame(3, &[]),
            Self::Address(address) => frame(4, &[address.to_string().as_bytes()]),
            Self::Table { job, addresses } => frame(
                5,
                &[job, addresses.iter().map(SocketAddr::to_string).collect::<Vec<_>>().join(" ").as_bytes()],
            ),
            Self::Failed { rank, reason } => frame(6, &[&numbers(&[*rank]), reason.as_bytes()]),
            Self::Left { rank } => frame(7, &[&numbers(&[*rank])]),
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
                WIRE_VERSION if !self.0.is_empty() => Message::Hello(Hello {
                    rank: self.number()?,
                    size: self.number()?,
                    segment: self.number()?,
                    job: self.bytes()?,
                    nonce: self.bytes()?,
                }),
                version => Message::OtherVersion(version),
            },
            1 => Message::Challenge(self.bytes()?),
            2 => Message::Proof(self.bytes()?),
            3 => Message::WrongToken,
            4 => Message::Address(self.text()?.parse().ok()?),
            5 => Message::Table {
                job: self.bytes()?,
                addresses: self.text()?.split(' ').map(|text| text.parse().ok()).collect::<Option<_>>()?,
            },
            6 => Message::Failed { rank: self.number()?, reason: self.text()?.into() },
            7 => Message::Left { rank: self.number()? },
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
            _ => return None,
        })
    }
}

impl Framed {
    pub(super) fn tell(&mut self, message: &Message) -> io::Result<()> {
        self.send(&message.encode())
    }

    /// The next message, if all of it has come. Also moves queued sends along.
    pub(super) fn hear(&mut self) -> io::Result<Option<Message>> {
        // A peer that has closed may have said why, so reading comes before a failed write.
        let flushed = self.flush();
        let mut frame = Vec::new();
        if self.recv(&mut frame)? { Message::decode(&frame).map(Some) } else { flushed.map(|_| None) }
    }
}
