//! The course of one call: agree, choose a path, and run it.

use super::{
    agreement::{Agreement, NOTHING, Offer, REFUSAL, SOURCE},
    communicator::Group,
    endpoint::Endpoint,
    executor::Executor,
    job::Settings,
    layout::Layout,
    memory::Memory,
    request::Call,
    signature::Signature,
};
use crate::{
    Algorithm, Error, ReduceOp, Result,
    error::check_limit,
    reduce::OpName,
    schedule::{Collective, Schedule, Shape},
    transport::{MAX_MESSAGE_BYTES, brief},
};

/// The most bytes of sources that travel with the signatures, from all ranks together.
pub(super) const MAX_SHORT_BYTES: usize = MAX_MESSAGE_BYTES / 2;

/// One rank's part in one call. Methods that return two layers of `Result` follow
/// [`Communicator::turn`](super::Communicator::turn).
pub(super) struct Turn<'a> {
    pub endpoint: &'a mut Endpoint,
    pub group: &'a Group,
    pub settings: &'a Settings,
    pub algorithm: Algorithm,
    /// The group, the call's number and the collective.
    pub heading: Signature,
}

impl Turn<'_> {
    /// A whole call that moves no data.
    pub(super) fn agree_on(&mut self, signature: Result<Signature>) -> Result<Result<()>> {
        let block = Agreement::block(self.endpoint);
        let agreement =
            self.exchange(signature.map(|signature| Offer { signature, ..Offer::default() }), block)?;
        Ok(agreement.map(|agreement| agreement.recycle(self.endpoint)))
    }

    /// A whole call whose destination is known from the start.
    pub(super) fn run(&mut self, mut prepared: Result<(Call, impl Memory)>) -> Result<Result<()>> {
        match (self.agree(&mut prepared)?, prepared) {
            (Ok(agreement), Ok((call, mut memory))) => self.execute(&call, &mut memory, agreement).map(Ok),
            (Err(refusal), _) | (_, Err(refusal)) => Ok(Err(refusal)),
        }
    }

    /// The first half of an all-gather-v. Returns each rank's length, and gives the call a
    /// destination of their total, which fits on every rank.
    pub(super) fn agree_on_lengths(
        &mut self,
        mut prepared: Result<(Call, impl Memory)>,
    ) -> Result<Result<(Call, Agreement, Vec<usize>)>> {
        let agreement = self.agree(&mut prepared)?;
        Ok(agreement.and_then(|agreement| {
            let (mut call, _) = prepared?;
            let total =
                agreement.offers.iter().fold(0, |total: u64, offer| total.saturating_add(offer.source_bytes));
            let capacity =
                agreement.offers.iter().fold(isize::MAX as u64, |least, offer| least.min(offer.capacity));
            check_limit("the total of an all-gather-v in bytes", total, capacity)?;
            call.target = Layout::joined([total as usize]);
            let lens =
                agreement.offers.iter().map(|offer| offer.source_bytes as usize / call.item.size()).collect();
            Ok((call, agreement, lens))
        }))
    }

    fn agree(&mut self, prepared: &mut Result<(Call, impl Memory)>) -> Result<Result<Agreement>> {
        let mut block = Agreement::block(self.endpoint);
        let (call, memory) = match prepared {
            Ok((call, memory)) => (&*call, memory),
            Err(error) if error.is_device_failure() => return Err(error.clone()),
            Err(error) => return self.exchange(Err(error.clone()), block),
        };
        let (pace, bytes) = (memory.pace().unwrap_or(self.settings.host_pace), call.source.len());
        let short = self.is_short(call, self.settings.short_bytes.unwrap_or(pace.short));
        if short && bytes > 0 {
            Executor {
                endpoint: self.endpoint,
                memory,
                group: self.group,
                call,
                exact: false,
                gathered: None,
            }
            .read_source(&mut block)?;
        }
        let offer = Offer {
            signature: Signature {
                algorithm: if call.collective.reduces() { self.algorithm as u64 } else { 0 },
                ..call.signature()
            },
            segment: self.settings.segment_bytes.unwrap_or(pace.segment) as u32,
            depth: pace.depth as u32,
            source_bytes: bytes as u64,
            capacity: call.capacity,
            payload_kind: if short { SOURCE } else { NOTHING },
            payload_bytes: 0,
        };
        self.exchange(Ok(offer), block)
    }

    /// Whether this rank's source should travel with its signature. Every rank then folds every
    /// element, which a custom operator cannot be trusted to do alike on different machines.
    fn is_short(&self, call: &Call, threshold: usize) -> bool {
        let (ranks, bytes) = (self.group.members.len(), call.source.len());
        let small = bytes.saturating_mul(ranks)
            <= if bytes / call.item.size() < ranks { MAX_SHORT_BYTES } else { threshold };
        let needed = call.collective != Collective::Broadcast || self.group.rank == call.root;
        small
            && needed
            && ranks > 1
            && !matches!(call.op, Some(OpName::Custom(_) | OpName::Builtin(ReduceOp::Local)))
    }

    fn exchange(&mut self, offer: Result<Offer>, mut block: Vec<u8>) -> Result<Result<Agreement>> {
        let mut own = offer.clone().unwrap_or_else(|error| {
            block.extend_from_slice(brief(&error.to_string()).as_bytes());
            Offer { payload_kind: REFUSAL, ..Offer::default() }
        });
        let Signature { group, sequence, collective, .. } = self.heading;
        own.signature = Signature { group, sequence, collective, ..own.signature };
        let agreement = Agreement::reach(self.endpoint, self.group, own, block)?;
        Ok(offer.and_then(|_| agreement.refusal(self.group).map_or(Ok(agreement), Err)))
    }

    pub(super) fn execute(
        &mut self,
        call: &Call,
        memory: &mut impl Memory,
        agreement: Agreement,
    ) -> Result<()> {
        let offers = &agreement.offers;
        let lens: Vec<_> = offers.iter().map(|offer| offer.source_bytes as usize).collect();
        if let Some(member) = lens
            .iter()
            .position(|&len| len != call.source.len())
            .filter(|_| call.collective != Collective::AllGatherV)
        {
            return Err(Error::PeerFailed {
                rank: self.group.members[member],
                reason: "its length contradicts its signature".into(),
            });
        }
        let shape = Shape {
            collective: call.collective,
            rank: self.group.rank,
            root: call.root,
            lens: &lens,
            grain: call.grain(),
        };
        let senders =
            if call.collective == Collective::Broadcast { &offers[call.root..=call.root] } else { offers };
        let short = senders.iter().all(|offer| offer.payload_kind == SOURCE);
        let builtin = if let Some(OpName::Builtin(op)) = call.op { Some(op) } else { None };

        let schedule = if lens.len() == 1 || builtin == Some(ReduceOp::Local) {
            let finish = builtin.is_some_and(|op| !op.keeps_lone_input());
            (finish || !call.in_place).then(|| Schedule::local(&shape, finish))
        } else {
            Some(if short { Schedule::gathered(&shape) } else { Schedule::long(&shape, self.algorithm) })
        };
        if let Some(schedule) = schedule {
            let least = |field: fn(&Offer) -> u32| offers.iter().map(field).min().unwrap_or(0) as usize;
            let exact = short || self.algorithm == Algorithm::Ordered;
            Executor {
                endpoint: self.endpoint,
                memory,
                group: self.group,
                call,
                exact,
                gathered: short.then_some(&agreement),
            }
            .run(schedule.tasks(least(|offer| offer.segment), least(|offer| offer.depth)))?;
        }
        agreement.recycle(self.endpoint);
        Ok(())
    }
}
