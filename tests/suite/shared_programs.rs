//! Random programs on shared communicators, with calls of several groups under way at once.

use std::thread;

use ringfold::{
    DeviceBuffer, ElementType, Error, Failed, Pending, ReduceOp, Resizable, Result, SharedCommunicator,
    TcpOptions,
    oracle::trial::{Collective, Trial, neighbours},
};

use crate::{
    narrow::Narrow,
    processes::loopback,
    programs::{Cut, Dice, Plan, in_threads, plans},
    support::*,
};

/// A source and a destination after their call, and the lengths that it gave.
type After<B> = (B, B, Vec<usize>);
type Wait<T> = Box<dyn FnOnce() -> Result<T>>;

fn then<B: 'static, T: 'static, U>(pending: Pending<B, T>, tidy: impl FnOnce(T) -> U + 'static) -> Wait<U> {
    Box::new(move || Ok(tidy(pending.wait()?)))
}

fn start<B: Resizable + Send + 'static>(
    comm: &SharedCommunicator,
    trial: Trial,
    src: B,
    dst: B,
) -> Wait<After<B>>
where
    ReduceOp: Into<B::Op>,
{
    let (Trial { op, root, .. }, parts) = (trial, trial.part_lengths(comm.size(), comm.rank()));
    let (to, from) = neighbours(comm.size(), comm.rank());
    // The root's buffer goes to the call, and another rank's stays here.
    let at_root = |buffer: B| if comm.rank() == root { (Some(buffer), None) } else { (None, Some(buffer)) };
    let both = |(src, dst)| (src, dst, vec![]);
    match trial.collective {
        Collective::AllReduce => then(comm.start_all_reduce(dst, op), |dst| (src, dst, vec![])),
        Collective::AllReduceInto => then(comm.start_all_reduce_into(src, dst, op), both),
        Collective::ReduceInPlace => {
            then(comm.start_reduce_in_place(dst, op, root), |dst| (src, dst, vec![]))
        }
        Collective::ReduceScatter => then(comm.start_reduce_scatter(src, dst, op), both),
        Collective::ReduceScatterInPlace => {
            then(comm.start_reduce_scatter_in_place(dst, op), |dst| (src, dst, vec![]))
        }
        Collective::Broadcast => then(comm.start_broadcast(dst, root), |dst| (src, dst, vec![])),
        Collective::AllGather => then(comm.start_all_gather(src, dst), both),
        Collective::AllGatherInPlace => then(comm.start_all_gather_in_place(dst), |dst| (src, dst, vec![])),
        Collective::AllGatherV => then(comm.start_all_gather_v(src, dst), |after| after),
        Collective::AllToAll => then(comm.start_all_to_all(src, dst), both),
        Collective::AllToAllV => then(comm.start_all_to_all_v(src, &parts, dst), |after| after),
        Collective::SendRecv => then(comm.start_send_recv(src, to, dst, from), both),
        Collective::SendThenRecv => {
            let (sent, received) = (comm.start_send(src, to), comm.start_recv(dst, from));
            Box::new(|| Ok((sent.wait()?, received.wait()?, vec![])))
        }
        Collective::Reduce | Collective::Gather => {
            let (given, kept) = at_root(dst);
            let pending = if trial.collective.reduces() {
                comm.start_reduce(src, given, op, root)
            } else {
                comm.start_gather(src, given, root)
            };
            then(pending, |(src, dst)| (src, dst.or(kept).unwrap(), vec![]))
        }
        Collective::GatherV => {
            let (given, kept) = at_root(dst);
            then(comm.start_gather_v(src, given, root), |(src, dst, lengths)| {
                (src, dst.or(kept).unwrap(), lengths)
            })
        }
        Collective::Scatter | Collective::ScatterV => {
            let (given, kept) = at_root(src);
            let pending = if trial.collective.resizes() {
                comm.start_scatter_v(given.map(|src| (src, &parts[..])), dst, root)
            } else {
                comm.start_scatter(given, dst, root)
            };
            then(pending, |(src, dst)| (src.or(kept).unwrap(), dst, vec![]))
        }
    }
}

fn block<B: Resizable + Send + 'static>(
    comm: &SharedCommunicator,
    trial: Trial,
    source: B,
    mut destination: B,
) -> Wait<After<B>>
where
    ReduceOp: Into<B::Op>,
{
    let (Trial { op, root, .. }, parts) = (trial, trial.part_lengths(comm.size(), comm.rank()));
    let ((to, from), is_root) = (neighbours(comm.size(), comm.rank()), comm.rank() == root);
    let (src, dst, mut lengths) = (&source, &mut destination, vec![]);
    let keep = |returned| lengths = returned;
    let outcome = match trial.collective {
        Collective::AllReduce => comm.all_reduce(dst, op),
        Collective::AllReduceInto => comm.all_reduce_into(src, dst, op),
        Collective::Reduce => comm.reduce(src, is_root.then_some(dst), op, root),
        Collective::ReduceInPlace => comm.reduce_in_place(dst, op, root),
        Collective::ReduceScatter => comm.reduce_scatter(src, dst, op),
        Collective::ReduceScatterInPlace => comm.reduce_scatter_in_place(dst, op),
        Collective::Broadcast if is_root => comm.broadcast_from(dst),
        Collective::Broadcast => comm.broadcast(dst, root),
        Collective::AllGather => comm.all_gather(src, dst),
        Collective::AllGatherInPlace => comm.all_gather_in_place(dst),
        Collective::AllGatherV => comm.all_gather_v(src, dst).map(keep),
        Collective::Gather => comm.gather(src, is_root.then_some(dst), root),
        Collective::GatherV => comm.gather_v(src, is_root.then_some(dst), root).map(keep),
        Collective::Scatter => comm.scatter(is_root.then_some(src), dst, root),
        Collective::ScatterV => comm.scatter_v(is_root.then_some((src, &parts[..])), dst, root),
        Collective::AllToAll => comm.all_to_all(src, dst),
        Collective::AllToAllV => comm.all_to_all_v(src, &parts, dst).map(keep),
        Collective::SendThenRecv if comm.rank() % 2 == 1 => {
            comm.recv(dst, from).and_then(|()| comm.send(src, to))
        }
        Collective::SendThenRecv if comm.size() > 1 => comm.send(src, to).and_then(|()| comm.recv(dst, from)),
        Collective::SendRecv | Collective::SendThenRecv => comm.send_recv(src, to, dst, from),
    };
    Box::new(|| outcome.map(|()| (source, destination, lengths)))
}

/// Starts a call or, if it `blocks`, makes it. The result waits for it and checks it.
fn step(comm: &SharedCommunicator, plan: Plan, dice: &mut Dice, blocks: bool) -> Result<Wait<()>> {
    let (ranks, rank, mut own) = (comm.size(), comm.rank(), dice.fork(comm.rank()));
    let comm = dice
        .pick(&crate::programs::ALGORITHMS)
        .map_or(comm.clone(), |algorithm| comm.with_algorithm(algorithm));
    if dice.below(10) == 0 {
        return Ok(refusal(&comm, dice.below(ranks)));
    }
    let collective = dice.pick(&[&Collective::REDUCING[..], &Collective::MOVING].concat());
    let (op, count) =
        (dice.pick(&[ReduceOp::Sum, ReduceOp::LogicalOr]), dice.length(plan.longest_bytes() / 2));
    let trial = Trial { root: dice.below(ranks), ..Trial::new(collective, ElementType::I16, op, count) };
    let [src, dst] = trial.inputs::<i16>(ranks, rank);
    let after: Wait<After<Vec<i16>>> = if own.below(2) == 0 {
        (if blocks { block } else { start })(&comm, trial, src, dst)
    } else {
        let call = if blocks { block::<DeviceBuffer<i16>> } else { start };
        // A host fold maps buffers, which no other thread may use meanwhile: these are this call's alone.
        let wait =
            call(&comm.fold_on_host(own.below(2) == 0), trial, gpu().upload(&src)?, gpu().upload(&dst)?);
        Box::new(|| wait().and_then(|(src, dst, lengths)| Ok((src.to_vec()?, dst.to_vec()?, lengths))))
    };
    if own.below(8) == 0 && plan.abort.is_none() {
        // The other ranks' results show that a dropped call still runs.
        return Ok(Box::new(|| Ok(())));
    }
    Ok(Box::new(move || {
        let (src, dst, lengths) = after()?;
        let wrong =
            trial.wrong_in_source(ranks, rank, &src) + trial.wrong_in_result(ranks, rank, &dst, &lengths);
        assert_eq!(wrong, 0, "{plan:?}, {trial:?}, rank {rank} of {ranks}");
        Ok(())
    }))
}

fn refusal(comm: &SharedCommunicator, culprit: usize) -> Wait<()> {
    let (comm, is_bad) = (comm.clone(), comm.rank() == culprit);
    let pending = comm.start_broadcast(vec![comm.rank(); 3], if is_bad { comm.size() } else { culprit });
    Box::new(move || {
        let Failed { error, buffers, .. } = pending.wait().unwrap_err();
        match error {
            Error::RootOutOfRange { .. } => assert!(is_bad),
            Error::PeerRefused { .. } => assert!(!is_bad),
            error => return Err(error),
        }
        assert_eq!(buffers, [comm.rank(); 3]);
        Ok(())
    })
}

/// Ranks make the calls of each group in one order, but mix the groups in orders of their own.
fn program(comm: &SharedCommunicator, plan: Plan, mut dice: Dice) -> Result<()> {
    const STEPS: usize = 5;
    let mut own = dice.fork(comm.rank());
    let (mut group, mut members) = (comm.clone(), (0..comm.size()).collect::<Vec<_>>());
    let mut scripts = vec![(comm.clone(), dice.fork(0)), (comm.split(0, 0)?, dice.fork(0))];
    for _ in 0..2 {
        let (cut, inner) = Cut::draw(&mut dice, &members, group.rank());
        group = match cut {
            Cut::Group { stride, size } => group.start_group(stride, size).wait()?,
            Cut::Split { color, key } => group.start_split(color, key).wait()?,
        };
        (dice, members) = (dice.fork(inner[0]), inner);
        scripts.push((group.clone(), dice.fork(0)));
    }
    if own.below(2) == 0 {
        let run = |(group, mut dice)| (0..STEPS).try_for_each(|_| step(&group, plan, &mut dice, true)?());
        return thread::scope(|scope| {
            let threads: Vec<_> =
                scripts.into_iter().map(|script| scope.spawn(move || run(script))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().unwrap())
        });
    }
    let mut turns: Vec<_> = (0..scripts.len() * STEPS).map(|turn| turn / STEPS).collect();
    let mut waits = Vec::new();
    while !turns.is_empty() {
        let (group, dice) = &mut scripts[turns.swap_remove(own.below(turns.len()))];
        waits.push(step(group, plan, dice, false)?);
    }
    waits.into_iter().rev().try_for_each(|wait| wait())
}

pub fn rank_main(comm: &SharedCommunicator, plan: Plan) {
    plan.run(comm.rank(), comm.abort_handle(), |dice| program(comm, plan, dice));
}

#[test]
fn on_local_ranks() {
    for (ranks, plan) in plans(400..430) {
        in_threads(plan.job().local_ranks(ranks).unwrap(), |comm| rank_main(&comm, plan));
    }
}

#[test]
fn on_tcp() {
    for (ranks, plan) in plans(500..515) {
        let address = loopback();
        in_threads(0..ranks, |rank| {
            let options = TcpOptions::new(rank, ranks, &address);
            rank_main(&SharedCommunicator::join_with(move || plan.job().join_tcp(&options)).unwrap(), plan);
        });
    }
}

#[test]
fn on_a_callers_transport() {
    for (ranks, plan) in plans(600..615) {
        in_threads(Narrow::job(ranks), |transport| {
            rank_main(
                &SharedCommunicator::join_with(move || plan.job().join_transport(transport)).unwrap(),
                plan,
            );
        });
    }
}
