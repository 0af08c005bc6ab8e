//! The header exchange, with which every call starts: each rank learns whether all mean to do the same.

use std::ops::Range;

use super::{
    context::Context,
    header::{Headers, Summary},
    links::Destination,
    memory::ReceiveTarget,
    signature::Signature,
};
use crate::{Error, Result, schedule::exchange};

/// Completes `headers`, which has this rank's own. Fails, on every rank, if two signatures differ.
pub(super) async fn agree(context: &Context, headers: &mut Headers) -> Result<()> {
    exchange(context, headers).await?;
    let compared =
        if headers.refusal().is_some() { Signature::FIELDS_OF_REFUSED } else { Signature::FIELDS.len() };
    if headers.summary.equal_fields as usize >= compared {
        return Ok(());
    }
    Err(Box::pin(explain_mismatch(context, headers, compared)).await?)
}

/// Gathers all signatures, to show two whose first `compared` fields differ.
async fn explain_mismatch(context: &Context, headers: &mut Headers, compared: usize) -> Result<Error> {
    let (group, summary) = (&context.group, headers.summary);
    headers.begin(group, []).extend(bytemuck::bytes_of(&summary.signature));
    headers.end(summary);
    exchange(context, headers).await?;
    let signature = |member: usize| {
        bytemuck::try_pod_read_unaligned::<Signature>(headers.source(member))
            .map_err(|_| malformed(group.members[member]))
    };
    let (first, all) = (signature(0)?, (0..group.size()).map(signature).collect::<Result<Vec<_>>>()?);
    let member = all.iter().position(|other| first.equal_fields(other) < compared);
    let member = member.ok_or_else(|| Error::transport("a rank reported a mismatch where there is none"))?;
    // Ending the job at once could cut off a rank that is still learning of the mismatch. After one more
    // exchange, all know.
    headers.begin(group, []);
    headers.end(summary);
    if exchange(context, headers).await.is_ok() {
        let _ = context.flush(context.outgoing).await;
    }
    Ok(Error::CallMismatch {
        field: Signature::FIELDS[first.equal_fields(&all[member])],
        rank: group.members[0],
        call: first.to_string(),
        other_rank: group.members[member],
        other_call: all[member].to_string(),
    })
}

/// One round's message, on its way into the headers.
struct Arrival<'a> {
    headers: &'a mut Headers,
    positions: Range<usize>,
    is_good: bool,
}

impl ReceiveTarget for Arrival<'_> {
    fn take(&mut self, message: &[u8]) {
        self.is_good = self.headers.absorb(message, self.positions.clone()).is_some();
    }

    fn place(&mut self) -> Option<&mut [u8]> {
        None
    }
}

async fn exchange(context: &Context, headers: &mut Headers) -> Result<()> {
    let (group, mut heard) = (&context.group, 1);
    let outgoing = if context.exclusive { context.outgoing.exclusive() } else { context.outgoing };
    for round in exchange::rounds(group.rank, group.size()) {
        let (to, from) = (group.members[round.to], group.members[round.from]);
        context.send(to, outgoing, headers.message(round.blocks)).await?;
        let mut arrival = Arrival { headers, positions: heard..heard + round.blocks, is_good: false };
        context
            .until(|links| {
                if links.try_recv(from, context.incoming, Destination::Target(&mut arrival))?.is_some() {
                    return Ok(None);
                }
                match context
                    .exclusive
                    .then(|| links.exclusive_header(from))
                    .flatten()
                    .and_then(Summary::parse)
                {
                    Some(theirs) => Err(deadlock(context, from, theirs.signature)),
                    None => Ok(Some(from)),
                }
            })
            .await?;
        if !arrival.is_good {
            return Err(malformed(from));
        }
        heard += round.blocks;
        context.heard.set(heard);
    }
    Ok(())
}

pub(super) fn malformed(rank: usize) -> Error {
    Error::PeerFailed { rank, reason: "it sent a malformed header".into() }
}

/// This rank and `other_rank` each block in a call that needs the other.
fn deadlock(context: &Context, other_rank: usize, theirs: Signature) -> Error {
    let own = context.signature.get();
    let field = match () {
        () if own.group != theirs.group => "group",
        () if own.collective != theirs.collective => "collective",
        () => "direction",
    };
    let (rank, call, other_call) = (context.group.job_rank(), own.to_string(), theirs.to_string());
    Error::CallMismatch { field, rank, call, other_rank, other_call }
}
