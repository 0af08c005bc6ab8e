//! Runs schedules on symbols: each byte carries the list of source bytes that went into it, so a
//! lost or doubled rank shows. Links hold one message, the least that a transport may offer.

use std::collections::VecDeque;

use super::*;

#[derive(Clone, Debug, PartialEq)]
struct Symbol {
    /// The position in the sources, and the ranks folded, in order.
    position: usize,
    ranks: Vec<u8>,
    raw: bool,
    finished: bool,
}

struct Rank<'a> {
    todo: VecDeque<Task<'a>>,
    received: Vec<Vec<Symbol>>,
    sending: VecDeque<(Vec<Symbol>, &'a [usize])>,
    result: Vec<Option<Symbol>>,
}

fn source(rank: usize, task: &Task<'_>) -> Vec<Symbol> {
    (task.source..task.source + task.len)
        .map(|position| Symbol { position, ranks: vec![rank as u8], raw: true, finished: false })
        .collect()
}

fn fold(task: &Task<'_>, inputs: Vec<Vec<Symbol>>) -> Vec<Symbol> {
    assert!(inputs.iter().all(|input| input.len() == task.len));
    let mut result = inputs[0].clone();
    if task.step.is_move() {
        return result;
    }
    for (input, symbols) in task.step.inputs.iter().zip(&inputs) {
        assert!(symbols.iter().all(|symbol| symbol.raw == input.is_raw() && !symbol.finished));
    }
    for (at, symbol) in result.iter_mut().enumerate() {
        for other in &inputs[1..] {
            assert_eq!(other[at].position, symbol.position);
            symbol.ranks.extend(&other[at].ranks);
        }
        (symbol.raw, symbol.finished) = (false, task.step.finish);
    }
    result
}

/// Mirrors the executor: tasks start in order, finish in order, and at most `WINDOW` are under way.
fn run(
    schedules: &[Schedule],
    segment: usize,
    depth: usize,
    gathered: bool,
    in_place: bool,
) -> Vec<Vec<Option<Symbol>>> {
    let n = schedules.len();
    let mut links: Vec<Option<Vec<Symbol>>> = vec![None; n * n];
    let mut ranks: Vec<_> = (schedules.iter())
        .map(|schedule| Rank {
            todo: schedule.tasks(segment, depth).collect(),
            received: vec![],
            sending: VecDeque::new(),
            result: vec![],
        })
        .collect();
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for (me, rank) in ranks.iter_mut().enumerate() {
            while let Some((symbols, peers)) = rank.sending.front_mut() {
                match peers.split_first() {
                    None => _ = rank.sending.pop_front(),
                    Some((&to, rest)) if links[me * n + to].is_none() => {
                        (links[me * n + to], *peers) = (Some(symbols.clone()), rest)
                    }
                    Some(_) => break,
                }
                moved = true;
            }
            let Some(&task) = rank.todo.front().filter(|_| rank.sending.len() < WINDOW) else { continue };
            while let Some(input) = task.step.inputs.get(rank.received.len()) {
                let symbols = match input.peer() {
                    Some(peer) if !gathered => links[peer * n + me].take(),
                    peer => Some(source(peer.unwrap_or(me), &task)),
                };
                let Some(symbols) = symbols else { break };
                rank.received.push(symbols);
                moved = true;
            }
            if rank.received.len() == task.step.inputs.len() {
                let symbols = fold(&task, std::mem::take(&mut rank.received));
                if let Some(store) = task.store.filter(|_| in_place) {
                    // The executor lends a source until it is received, so a result must not land on it before.
                    let unread = links[me * n..][..n]
                        .iter()
                        .flatten()
                        .chain(rank.sending.iter().map(|(symbols, _)| symbols));
                    let lent =
                        |symbol: &Symbol| symbol.raw && (store..store + task.len).contains(&symbol.position);
                    assert!(!unread.flatten().any(lent), "a loan was overwritten");
                }
                for (at, symbol) in task.store.into_iter().flat_map(|store| (store..).zip(&symbols)) {
                    rank.result.resize(rank.result.len().max(at + 1), None);
                    assert!(rank.result[at].replace(symbol.clone()).is_none(), "stored twice");
                }
                rank.sending.push_back((symbols, &task.step.send));
                rank.todo.pop_front();
            }
        }
    }
    assert!(ranks.iter().all(|rank| rank.todo.is_empty() && rank.sending.is_empty()), "deadlock");
    assert!(links.iter().all(Option::is_none), "a message was never received");
    ranks.into_iter().map(|rank| rank.result).collect()
}

/// For each byte of a rank's destination: its position in the sources, and whose sources.
fn expected(collective: Collective, rank: usize, root: usize, lens: &[usize]) -> Vec<(usize, Vec<u8>)> {
    let (len, part) = (lens[rank], lens[rank] / lens.len());
    let from_all = |position| (position, (0..lens.len() as u8).collect());
    match collective {
        Collective::Reduce if rank != root => vec![],
        Collective::Broadcast if rank == root => vec![],
        Collective::AllReduce | Collective::Reduce => (0..len).map(from_all).collect(),
        Collective::ReduceScatter => (rank * part..(rank + 1) * part).map(from_all).collect(),
        Collective::Broadcast => (0..len).map(|position| (position, vec![root as u8])).collect(),
        _ => (0..lens.len())
            .flat_map(|owner| (0..lens[owner]).map(move |position| (position, vec![owner as u8])))
            .collect(),
    }
}

fn check(collective: Collective, root: usize, lens: &[usize], algorithm: Option<Algorithm>, depth: usize) {
    let shape = |rank| Shape { collective, rank, root, lens, grain: 2 };
    let schedule = |rank| {
        algorithm.map_or_else(
            || Schedule::gathered(&shape(rank)),
            |algorithm| Schedule::long(&shape(rank), algorithm),
        )
    };
    let schedules: Vec<_> = (0..lens.len()).map(schedule).collect();
    let results = run(&schedules, 2, depth, algorithm.is_none(), collective == Collective::AllReduce);
    for (rank, result) in results.into_iter().enumerate() {
        let tidy = |symbol: Option<Symbol>| {
            let mut symbol = symbol.expect("a byte was never stored");
            assert_eq!(symbol.finished, collective.reduces());
            if algorithm == Some(Algorithm::Ring) {
                symbol.ranks.sort_unstable();
            }
            (symbol.position, symbol.ranks)
        };
        let result: Vec<_> = result.into_iter().map(tidy).collect();
        assert!(
            result == expected(collective, rank, root, lens),
            "{collective} {algorithm:?} rank {rank} root {root} {lens:?}"
        );
    }
}

#[test]
fn every_schedule_counts_each_rank_once_and_never_deadlocks() {
    for n in 2..=64 {
        // Long enough for more than one batch of segments, where that stays quick.
        let parts = if n <= 16 || n == 64 { [1, 2 * WINDOW + 3] } else { [1, 3] };
        for (algorithm, depth) in [
            (Some(Algorithm::Ring), 1),
            (Some(Algorithm::Ring), WINDOW),
            (Some(Algorithm::Ordered), WINDOW),
            (None, 1),
        ] {
            for part in parts.into_iter().filter(|&part| algorithm.is_some() || part == 1) {
                check(Collective::AllReduce, 0, &vec![part * n - 1; n], algorithm, depth);
                check(Collective::ReduceScatter, 0, &vec![part * n; n], algorithm, depth);
                check(Collective::AllGather, 0, &vec![part; n], algorithm, depth);
                let uneven: Vec<_> = (0..n).map(|rank| rank * 7 % 4 * part).collect();
                check(Collective::AllGatherV, 0, &uneven, algorithm, depth);
                for root in [0, n / 2, n - 1] {
                    check(Collective::Reduce, root, &vec![part; n], algorithm, depth);
                    check(Collective::Broadcast, root, &vec![part; n], algorithm, depth);
                }
            }
        }
    }
}

#[test]
fn no_rank_sends_more_than_the_message_in_a_broadcast_or_a_reduce() {
    for (collective, rank) in [Collective::Broadcast, Collective::Reduce]
        .into_iter()
        .flat_map(|c| (0..8).map(move |rank| (c, rank)))
    {
        let schedule =
            Schedule::long(&Shape { collective, rank, root: 3, lens: &[1000; 8], grain: 2 }, Algorithm::Ring);
        let peers = |task: &Task<'_>| {
            task.step.send.len().max(task.step.inputs.iter().filter_map(|input| input.peer()).count())
        };
        assert_eq!(schedule.tasks(100, 1).map(|task| task.len * peers(&task)).sum::<usize>(), 1000);
    }
}

#[test]
fn the_exchange_gives_every_rank_every_block_in_log_n_rounds() {
    for n in 1..=64usize {
        let rounds: Vec<Vec<_>> = (0..n).map(|rank| exchange::rounds(rank, n).collect()).collect();
        assert_eq!(rounds[0].len(), n.next_power_of_two().ilog2() as usize);
        let mut held: Vec<_> = (0..n).map(|rank| vec![rank]).collect();
        for step in 0..rounds[0].len() {
            for (rank, round) in rounds.iter().map(|rounds| rounds[step]).enumerate() {
                assert_eq!(rounds[round.from][step].to, rank);
                let blocks = held[round.from][..round.blocks].to_vec();
                held[rank].extend(blocks);
            }
        }
        for (rank, held) in held.iter().enumerate() {
            assert_eq!(held.len(), n);
            assert!((0..n).all(|owner| held[exchange::position(rank, owner, n)] == owner));
        }
    }
}
