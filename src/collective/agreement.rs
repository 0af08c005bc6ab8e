//! The start of every call: each rank learns what every other means to do.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{communicator::Group, endpoint::Endpoint, signature::Signature};
use crate::{Error, Result, schedule::exchange};

/// What follows an [`Offer`] in its block.
pub(super) const NOTHING: u64 = 0;
pub(super) const SOURCE: u64 = 1;
pub(super) const REFUSAL: u64 = 2;

/// A rank's signature, and the things about its call that may differ between ranks.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Offer {
    pub signature: Signature,
    /// The segment size and depth that suit this rank. All use the least of each.
    pub segment: u32,
    pub depth: u32,
    pub source_bytes: u64,
    /// The most bytes that its all-gather-v destination can hold.
    pub capacity: u64,
    pub payload_kind: u64,
    pub payload_bytes: u64,
}

/// Every rank's offer and payload.
pub(super) struct Agreement {
    pub offers: Vec<Offer>,
    payloads: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

impl Agreement {
    /// Starts this rank's block. Its payload can then be appended.
    pub(super) fn block(endpoint: &mut Endpoint) -> Vec<u8> {
        let mut block = std::mem::take(&mut endpoint.blocks[0]);
        block.clear();
        block.resize(size_of::<Offer>(), 0);
        block
    }

    /// Fails, on every rank, if two signatures differ.
    pub(super) fn reach(
        endpoint: &mut Endpoint,
        group: &Group,
        offer: Offer,
        block: Vec<u8>,
    ) -> Result<Self> {
        let agreement = Self::exchange(endpoint, group, offer, block)?;
        let refused = agreement.offers.iter().any(|offer| offer.payload_kind == REFUSAL);
        let first = agreement.offers[0].signature;
        let differing = (agreement.offers.iter().enumerate()).find_map(|(member, offer)| {
            first.difference(&offer.signature, refused).map(|field| (member, field))
        });
        let Some((member, field)) = differing else { return Ok(agreement) };
        // Ending the job at once could cut off a rank that is still learning of the mismatch. After a
        // second exchange, all know.
        let (offer, block) = (Offer { payload_kind: NOTHING, ..offer }, Self::block(endpoint));
        let _ = Self::exchange(endpoint, group, offer, block).and_then(|_| endpoint.flush());
        Err(Error::CallMismatch {
            field,
            rank: group.members[0],
            call: first.to_string(),
            other_rank: group.members[member],
            other_call: agreement.offers[member].signature.to_string(),
        })
    }

    fn exchange(
        endpoint: &mut Endpoint,
        group: &Group,
        mut offer: Offer,
        mut bytes: Vec<u8>,
    ) -> Result<Self> {
        let ranks = group.members.len();
        offer.payload_bytes = (bytes.len() - size_of::<Offer>()) as u64;
        bytes[..size_of::<Offer>()].copy_from_slice(bytemuck::bytes_of(&offer));
        let mut held = Vec::with_capacity(ranks);
        held.push((offer, size_of::<Offer>()..bytes.len()));

        let mut message = std::mem::take(&mut endpoint.blocks[1]);
        for round in exchange::rounds(group.rank, ranks) {
            let (to, from) = (group.members[round.to], group.members[round.from]);
            endpoint.until(to, |transport| transport.try_send(to, &bytes[..held[round.blocks - 1].1.end]))?;
            endpoint.until(from, |transport| transport.try_recv(from, &mut message))?;
            let (mut at, expected) = (bytes.len(), held.len() + round.blocks);
            bytes.extend_from_slice(&message);
            while let Some((theirs, payload)) = parse(&bytes, at) {
                // Ranks in different groups follow different patterns, so they stop here.
                if theirs.signature.group != offer.signature.group {
                    let (call, other_call) = (offer.signature.to_string(), theirs.signature.to_string());
                    return Err(Error::CallMismatch {
                        field: "group",
                        rank: group.members[group.rank],
                        call,
                        other_rank: from,
                        other_call,
                    });
                }
                at = payload.end;
                held.push((theirs, payload));
            }
            if at != bytes.len() || held.len() != expected {
                return Err(Error::PeerFailed { rank: from, reason: "it sent a malformed signature".into() });
            }
        }
        endpoint.blocks[1] = message;
        let (offers, payloads) =
            (0..ranks).map(|member| held[exchange::position(group.rank, member, ranks)].clone()).unzip();
        Ok(Self { offers, payloads, bytes })
    }

    pub(super) fn payload(&self, member: usize) -> &[u8] {
        &self.bytes[self.payloads[member].clone()]
    }

    /// The error for a call in which some rank had bad arguments.
    pub(super) fn refusal(&self, group: &Group) -> Option<Error> {
        let member = self.offers.iter().position(|offer| offer.payload_kind == REFUSAL)?;
        Some(Error::PeerRefused {
            rank: group.members[member],
            reason: String::from_utf8_lossy(self.payload(member)).into(),
        })
    }

    pub(super) fn recycle(self, endpoint: &mut Endpoint) {
        endpoint.blocks[0] = self.bytes;
    }
}

fn parse(bytes: &[u8], at: usize) -> Option<(Offer, Range<usize>)> {
    let start = at + size_of::<Offer>();
    let offer: Offer = bytemuck::pod_read_unaligned(bytes.get(at..start)?);
    let end =
        start.checked_add(usize::try_from(offer.payload_bytes).ok()?).filter(|&end| end <= bytes.len())?;
    (offer.payload_kind != SOURCE || offer.payload_bytes == offer.source_bytes).then_some((offer, start..end))
}
