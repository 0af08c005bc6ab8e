//! How two ranks find out, when they first need each other, whether they can share memory.
//!
//! Each says which machine it is on. If that is the same, the lower rank offers a file, and the higher answers.
//! These are the first messages of their link.

use std::{fs::File, io};

use log::Level;

use super::{
    channel::{Channel, FILE_BYTES},
    file::{create, open},
};
use crate::{
    Result,
    transport::{PAIRING, TaggedTransport, WholeMessage},
};

#[derive(Default)]
pub(super) enum Pairing {
    #[default]
    Unstarted,
    Introduced,
    AwaitingOffer,
    /// The file stays open until the peer has opened it too.
    Offered(File, Box<Channel>),
    /// The last message is on its way.
    Decided(Outcome),
}

/// A channel, or why there is none and how loudly to say so.
pub(super) type Outcome = Result<Box<Channel>, (Level, String)>;

fn failed(reason: impl ToString) -> Outcome {
    Err((Level::Warn, reason.to_string()))
}

impl Pairing {
    /// Goes on as far as it can. `machine` is empty if this rank shares nothing.
    pub(super) fn advance(
        &mut self,
        network: &mut impl TaggedTransport,
        peer: usize,
        machine: &str,
    ) -> Result<Option<Outcome>> {
        // With nothing else under way, a link always takes a message.
        while network.unfinished(peer)? == 0 {
            let mut heard = WholeMessage::default();
            if !matches!(self, Self::Unstarted | Self::Decided(_)) && !network.try_recv(peer, &mut heard)? {
                break;
            }
            let (next, reply) = match std::mem::take(self) {
                Self::Unstarted => (Self::Introduced, Some(machine.into())),
                Self::Introduced => Self::compare(machine, &heard.bytes, network.seat().rank < peer),
                Self::AwaitingOffer => Self::answer(&heard.bytes),
                Self::Offered(_file, channel) if heard.bytes == [1] => (Self::Decided(Ok(channel)), None),
                Self::Offered(..) => (Self::Decided(failed("the peer cannot map this rank's memory")), None),
                Self::Decided(outcome) => return Ok(Some(outcome)),
            };
            *self = next;
            reply.map(|reply| network.try_send(peer, PAIRING, &mut &reply[..])).transpose()?;
        }
        Ok(None)
    }

    fn compare(own: &str, theirs: &[u8], offers: bool) -> (Self, Option<Vec<u8>>) {
        let apart = |reason: &str| (Self::Decided(Err((Level::Info, reason.into()))), None);
        let offer = || {
            let (file, offer) = create(FILE_BYTES)?;
            io::Result::Ok((Box::new(Channel::map(&file, true)?), file, offer))
        };
        match () {
            () if own.is_empty() || theirs.is_empty() => apart("one of them has it turned off, or has none"),
            () if own.as_bytes() != theirs => {
                apart("they are on different machines, or in different containers")
            }
            () if !offers => (Self::AwaitingOffer, None),
            () => match offer() {
                Ok((channel, file, offer)) => {
                    (Self::Offered(file, channel), Some(bytemuck::bytes_of(&offer).into()))
                }
                Err(error) => (Self::Decided(failed(error)), Some(Vec::new())),
            },
        }
    }

    fn answer(offer: &[u8]) -> (Self, Option<Vec<u8>>) {
        let Ok(offer) = bytemuck::try_pod_read_unaligned(offer) else {
            return (Self::Decided(failed("the peer could make none")), None);
        };
        match open(offer).and_then(|file| Channel::map(&file, false)) {
            Ok(channel) => (Self::Decided(Ok(Box::new(channel))), Some(vec![1])),
            Err(error) => (Self::Decided(failed(error)), Some(vec![0])),
        }
    }
}
