//! The course of one call: check the arguments, exchange headers, choose a schedule, and run it.
//!
//! Results have two layers. The inner error is a refusal, which all ranks share. The outer one ends the job.

use std::sync::Arc;

use super::{
    arguments::Arguments,
    call::{Call, Given},
    context::{Buffers, Context},
    credits::Credits,
    exchange::{agree, malformed},
    executor::{Executor, read_source},
    group::Group,
    header::{EAGER, Headers, MAY_HALVE, Summary},
    lengths::Lengths,
    memory::Memory,
    pipeline::{MAX_EAGER_BYTES, Pipeline},
    request::Request,
    signature::{Signature, item_code, op_code},
};
use crate::{
    Algorithm, Error, ReduceOp, Result,
    reduce::OpName,
    schedule::{Collective, Schedule, Shape, halving},
    transport::brief,
};

/// What a call gives, besides what it writes.
#[derive(Default)]
pub(crate) struct Outcome {
    /// Where lengths vary: that of each rank's part.
    pub lengths: Vec<usize>,
    /// Of a grouping or a split.
    group: Option<Group>,
}

impl Outcome {
    pub(crate) fn into_group(self) -> Arc<Group> {
        Arc::new(self.group.expect("a grouping or a split gives a group"))
    }
}

/// `checked` is what the handle has found of the arguments.
pub(super) async fn call(
    context: &Context,
    request: &Request,
    checked: Result<()>,
    arguments: &mut dyn Arguments,
) -> Result<Result<Outcome>> {
    context.signature.set(attempted(context, request, &arguments.given()));
    let mut buffers = context.engine.take_buffers();
    let outcome = exchange_and_run(context, request, checked, arguments, &mut buffers).await?;
    context.engine.return_buffers(buffers);
    context.flush(context.outgoing).await?;
    Ok(outcome)
}

/// The signature of the call as it was made, whether or not its arguments are good.
fn attempted(context: &Context, request: &Request, given: &Given) -> Signature {
    let (collective, group) = (request.collective(), &context.group);
    let (count, root) = match *request {
        Request::Group { stride, size } => (size, stride),
        _ if collective.varies() => (0, request.root()),
        _ if collective.is_point_to_point() => (given.count(collective), group.members[1 - group.rank]),
        _ => (given.count(collective), request.root()),
    };
    Signature {
        group: group.id,
        sequence: group.next_call(),
        collective: collective as u64,
        item: if collective.moves_data() { item_code(given.item) } else { 0 },
        op: given.op.as_ref().map_or(0, op_code),
        count: count as u64,
        root: root as u64,
        algorithm: if collective.reduces() { context.algorithm.unwrap_or_default() as u64 } else { 0 },
        layout: 0,
    }
}

async fn exchange_and_run(
    context: &Context,
    request: &Request,
    checked: Result<()>,
    arguments: &mut dyn Arguments,
    buffers: &mut Buffers,
) -> Result<Result<Outcome>> {
    let (group, headers) = (&context.group, &mut buffers.headers);
    let mut prepared = checked
        .and_then(|()| arguments.prepare(request, group))
        .and_then(|prepared| check_algorithm(context, &prepared.0).map(|()| prepared));
    let summary = match &mut prepared {
        Ok((call, memory)) => describe(context, call, &mut **memory, headers).await?,
        Err(error) if error.is_device_failure() => return Err(error.clone()),
        Err(error) => {
            headers.begin_refusal(group, brief(&error.to_string()));
            Summary::of(context.signature.get())
        }
    };
    headers.end(summary);
    context.signature.set(summary.signature);
    log::trace!("rank {} calls {}", group.job_rank(), summary.signature);
    agree(context, headers).await?;
    let (mut call, mut memory) = match (prepared, headers.refusal()) {
        (Err(error), _) => return Ok(Err(error)),
        (_, Some((member, reason))) => {
            return Ok(Err(Error::PeerRefused { rank: group.members[member], reason }));
        }
        (Ok(prepared), None) => prepared,
    };

    let mut outcome = Outcome { lengths: Vec::new(), group: subgroup(request, group, headers)? };
    if call.collective.moves_data() {
        let lengths = Lengths::read(&call, group, headers)?;
        let shape = lengths.shape(&call, group);
        if shape.collective.varies() {
            if let Err(refusal) = lengths.check_capacities(&shape) {
                return Ok(Err(refusal));
            }
            let to = if shape.collective.collects() { shape.root } else { group.rank };
            outcome.lengths =
                (0..group.size()).map(|from| shape.part(from, to).len() / call.item.size()).collect();
            drop(memory);
            arguments.resize(outcome.lengths.iter().sum())?;
            (call, memory) = arguments.prepare(request, group)?;
        }
        execute(context, &call, &mut *memory, &shape, buffers).await?;
        // Other threads may still be reading this memory.
        context.flush(context.outgoing).await?;
    }
    Ok(Ok(outcome))
}

fn check_algorithm(context: &Context, call: &Call) -> Result<()> {
    if context.algorithm == Some(Algorithm::Halving)
        && call.collective == Collective::AllReduce
        && !call.can_reread_target
    {
        bail!("halving keeps partial results in the destination, which needs the usage COPY_SRC");
    }
    Ok(())
}

/// Begins the entry of a good call, and returns its summary.
async fn describe(
    context: &Context,
    call: &Call,
    memory: &mut dyn Memory,
    headers: &mut Headers,
) -> Result<Summary> {
    let (settings, group, bytes) = (context.engine.settings, &context.group, call.source.len());
    let pipeline = memory.pipeline().unwrap_or(settings.host).for_chunks_of(bytes / group.size());
    let may_halve = context.algorithm.is_none()
        && call.collective == Collective::AllReduce
        && call.is_order_free()
        && call.can_reread_target
        && halving::is_faster(group.size(), bytes);
    let has_source = !call.collective.spreads() || group.rank == call.root;
    let eager = has_source && is_eager(context, call, pipeline, may_halve);

    let sizes = [bytes as u64, call.capacity].into_iter().filter(|_| call.collective.varies());
    let entry = headers.begin(group, sizes.chain(call.numbers.iter().map(|&number| number as u64)));
    if eager && bytes > 0 {
        read_source(context, call, memory, entry).await?;
    }
    let mut signature = Signature { layout: call.layout_hash, ..context.signature.get() };
    if call.collective.moves_data() && !call.collective.varies() {
        signature.count = call.count() as u64;
    }
    Ok(Summary {
        segment: settings.segment_bytes.unwrap_or(pipeline.segment) as u32,
        depth: pipeline.depth as u32,
        flags: if eager || !has_source { EAGER } else { 0 } | if may_halve { MAY_HALVE } else { 0 },
        ..Summary::of(signature)
    })
}

/// Whether this rank's source should travel with its header. Every rank then folds every element, which a
/// custom operator cannot be trusted to do alike on different machines.
fn is_eager(context: &Context, call: &Call, pipeline: Pipeline, may_halve: bool) -> bool {
    let (ranks, bytes) = (context.group.size(), call.source.len());
    let threshold = match context.engine.settings.eager_bytes {
        // Most of a ring's steps would be empty.
        _ if bytes / call.item.size() < ranks && !may_halve => MAX_EAGER_BYTES,
        Some(chosen) => chosen,
        None => pipeline.eager_bytes(ranks, call.is_order_free()),
    };
    bytes.saturating_mul(ranks) <= threshold
        && ranks > 1
        && !matches!(call.op, Some(OpName::Custom(_) | OpName::Builtin(ReduceOp::Local)))
}

fn subgroup(request: &Request, group: &Group, headers: &Headers) -> Result<Option<Group>> {
    let members = match *request {
        Request::Group { stride, size } => {
            let first = group.rank - group.rank % (stride * size) + group.rank % stride;
            (0..size).map(|member| first + member * stride).collect()
        }
        Request::Split { color, .. } => {
            let mut keyed = Vec::new();
            for member in 0..group.size() {
                let [theirs, key] = headers.numbers(member)[..] else {
                    return Err(malformed(group.members[member]));
                };
                keyed.extend((theirs == color as u64).then_some((key, member)));
            }
            keyed.sort_unstable();
            keyed.into_iter().map(|(_, member)| member).collect()
        }
        _ => return Ok(None),
    };
    Ok(Some(group.subgroup(members)))
}

async fn execute(
    context: &Context,
    call: &Call,
    memory: &mut dyn Memory,
    shape: &Shape<'_>,
    Buffers { segments, headers }: &mut Buffers,
) -> Result<()> {
    let (summary, eager) = (headers.summary, headers.summary.has(EAGER));
    let builtin = if let Some(OpName::Builtin(op)) = call.op { Some(op) } else { None };
    let alone = context.group.size() == 1;
    let schedule = if call.collective.reduces() && (alone || builtin == Some(ReduceOp::Local)) {
        Schedule::local(shape, builtin.is_some_and(|op| !op.keeps_lone_input()))
    } else if eager || alone {
        Schedule::eager(shape)
    } else if summary.has(MAY_HALVE) {
        Schedule::pipelined(shape, Algorithm::Halving)
    } else {
        Schedule::pipelined(shape, context.algorithm.unwrap_or_default())
    };
    let executor = Executor {
        context,
        memory,
        call,
        schedule: &schedule,
        segment: summary.segment as usize,
        exact: eager || context.algorithm == Some(Algorithm::Ordered),
        eager: eager.then_some(headers),
        credits: Credits::default(),
    };
    executor.run(summary.depth as usize, segments).await
}
