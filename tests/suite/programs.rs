//! Random programs of collectives, checked against the oracle on every transport.

use std::{thread, time::Duration};

use ringfold::{
    Algorithm, Communicator, ElementType, Error, Job, ReduceOp, Result, ShardLayout, TcpOptions,
    oracle::{
        loaded::Rank,
        mix,
        trial::{Collective, Trial},
    },
};

use crate::{narrow::Narrow, processes::*, support::*};

/// Few, since each compiles shaders of its own.
const PAIRS: [(ElementType, ReduceOp); 5] = [
    (ElementType::U8, ReduceOp::Sum),
    (ElementType::U8, ReduceOp::Local),
    (ElementType::I16, ReduceOp::LogicalOr),
    (ElementType::I64, ReduceOp::SquareSum),
    (ElementType::F32, ReduceOp::Mean),
];

pub const ALGORITHMS: [Option<Algorithm>; 4] =
    [None, Some(Algorithm::Ring), Some(Algorithm::Ordered), Some(Algorithm::Halving)];

/// Numbers that all ranks of a group draw alike.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = mix(self.0);
        (self.0 % limit as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Dice that differ with `key`. These ones move on alike whatever it is.
    pub fn fork(&mut self, key: usize) -> Self {
        Self(mix(self.below(usize::MAX) as u64 ^ mix(key as u64)))
    }

    /// A length of nothing, of a few elements, or of up to `longest`.
    pub fn length(&mut self, longest: usize) -> usize {
        let limit = self.pick(&[2, 12, longest / 8, longest]);
        self.below(limit)
    }
}

/// A job's options, and what its programs may do.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub seed: u64,
    pub segment_bytes: usize,
    /// The rank that aborts, and how long after it starts.
    pub abort: Option<(usize, Duration)>,
}

impl Plan {
    pub fn new(seed: u64, ranks: usize) -> Self {
        let mut dice = Dice(seed);
        let abort = (dice.below(ranks), Duration::from_micros(dice.below(20_000) as u64));
        let segment_bytes = dice.pick(&[1, 97, 1001, 20_011]);
        Self { seed, segment_bytes, abort: (seed % 3 == 2).then_some(abort) }
    }

    pub fn job(self) -> Job {
        job().segment_bytes(self.segment_bytes).short_bytes(Dice(!self.seed).pick(&[0, 300, 5000]))
    }

    /// Enough bytes for tens of segments on a link.
    pub fn longest_bytes(self) -> usize {
        40 * self.segment_bytes.max(32)
    }

    /// Runs `program` once or, if a rank is to abort, until it fails, and checks the outcome.
    pub fn run(self, rank: usize, abort: ringfold::AbortHandle, program: impl Fn(Dice) -> Result<()>) {
        let Some((culprit, delay)) = self.abort else {
            return program(Dice(self.seed)).unwrap_or_else(|error| panic!("{self:?}: {error}"));
        };
        if rank == culprit {
            thread::spawn(move || {
                thread::sleep(delay);
                abort.abort("at random");
            });
        }
        let mut error = (0..100_000).try_for_each(|round| program(Dice(self.seed).fork(round))).unwrap_err();
        if let Error::Closed { cause, .. } = error {
            error = *cause;
        }
        let blame = if rank == culprit { String::new() } else { format!("rank {culprit} failed: ") };
        assert_eq!(error.to_string(), format!("{blame}aborted: at random"), "{self:?}");
    }
}

/// One rank's part in the programs of `plan`.
pub fn rank_main(comm: &Communicator, plan: Plan) {
    let members: Vec<_> = (0..comm.size()).collect();
    plan.run(comm.rank(), comm.abort_handle(), |dice| program(comm, &members, plan, dice, 12));
}

/// `members` are the group's ranks in the whole job.
fn program(comm: &Communicator, members: &[usize], plan: Plan, mut dice: Dice, steps: usize) -> Result<()> {
    for _ in 0..steps {
        let algorithm = dice.pick(&ALGORITHMS);
        let (device, host_fold) =
            dice.fork(comm.rank()).pick(&[(false, false), (false, false), (true, false), (true, true)]);
        let chosen = algorithm.map_or(comm.clone(), |algorithm| comm.with_algorithm(algorithm));
        let rank = Rank {
            comm: &chosen.fold_on_host(host_fold),
            gpu: (device && members[comm.rank()] < 6).then(gpu),
        };
        match dice.below(12) {
            0 => comm.barrier()?,
            1 => refusal(comm, members, &mut dice)?,
            2 => shards(rank, plan, &mut dice)?,
            3 | 4 => {
                let (group, inner) = subgroup(comm, members, &mut dice)?;
                program(&group, &inner, plan, dice.fork(inner[0]), steps / 2)?;
            }
            _ => {
                let (element, op) = dice.pick(&PAIRS);
                let collective = dice.pick(
                    &[&Collective::REDUCING[..], &Collective::MOVING, &[Collective::AllReduce; 2]].concat(),
                );
                let count = dice.length(plan.longest_bytes() / element.size());
                let trial = Trial {
                    root: dice.below(comm.size()),
                    margin: dice.fork(comm.rank()).below(4),
                    wild_floats: algorithm == Some(Algorithm::Ordered),
                    ..Trial::new(collective, element, op, count)
                };
                assert_eq!(trial.wrong(rank)?, 0, "{plan:?}, {trial:?}, ranks {members:?}");
            }
        }
    }
    Ok(())
}

/// A way to cut a group of `ranks`.
#[derive(Clone, Copy)]
pub enum Cut {
    Group { stride: usize, size: usize },
    Split { color: usize, key: usize },
}

impl Cut {
    /// Also returns the members of the group that `rank` will be in.
    pub fn draw(dice: &mut Dice, members: &[usize], rank: usize) -> (Self, Vec<usize>) {
        let ranks = members.len();
        let divisors = |of: usize| (1..=of).filter(|&part| of.is_multiple_of(part)).collect::<Vec<_>>();
        let (cut, inner): (_, Vec<_>) = if dice.below(2) == 0 {
            let size = dice.pick(&divisors(ranks));
            let stride = dice.pick(&divisors(ranks / size));
            let label = |rank: usize| (rank / (stride * size), rank % stride);
            (Self::Group { stride, size }, (0..ranks).filter(|&other| label(other) == label(rank)).collect())
        } else {
            let all: Vec<_> = (0..ranks).map(|_| (dice.below(2), dice.below(3))).collect();
            let (color, key) = all[rank];
            let with_key = |key| (0..ranks).filter(|&other| all[other] == (color, key)).collect::<Vec<_>>();
            (Self::Split { color, key }, (0..3).flat_map(with_key).collect())
        };
        (cut, inner.into_iter().map(|member| members[member]).collect())
    }
}

fn subgroup(comm: &Communicator, members: &[usize], dice: &mut Dice) -> Result<(Communicator, Vec<usize>)> {
    let (cut, inner) = Cut::draw(dice, members, comm.rank());
    let group = match cut {
        Cut::Group { stride, size } => comm.group(stride, size)?,
        Cut::Split { color, key } => comm.split(color, key)?,
    };
    let mut gathered = vec![0; group.size()];
    group.all_gather(&[members[comm.rank()]], &mut gathered)?;
    assert_eq!(gathered, inner);
    Ok((group, inner))
}

/// One rank passes a bad argument.
fn refusal(comm: &Communicator, members: &[usize], dice: &mut Dice) -> Result<()> {
    let (culprit, len) = (dice.below(comm.size()), dice.length(5000));
    let is_bad = comm.rank() == culprit;
    let (src, mut dst) = (vec![1u8; len], vec![2u8; len + usize::from(is_bad)]);
    let outcome = match dice.below(2) {
        0 => comm.all_reduce_into(&src, &mut dst, ReduceOp::Sum),
        _ => comm.broadcast(&mut dst[..len], if is_bad { comm.size() } else { culprit }),
    };
    match outcome.unwrap_err() {
        error if comm.is_closed() => return Err(error),
        Error::PeerRefused { rank, .. } => assert!(!is_bad && rank == members[culprit]),
        error => assert!(is_bad, "{error}"),
    }
    assert!(dst.iter().all(|&value| value == 2));
    Ok(())
}

/// A fused all-reduce, and then a reduce-scatter and an all-gather of its tensors.
fn shards(rank: Rank<'_>, plan: Plan, dice: &mut Dice) -> Result<()> {
    let (ranks, grain) = (rank.comm.size(), 1 + dice.below(40));
    let lens: Vec<_> = (0..dice.below(4)).map(|_| dice.length(plan.longest_bytes() / 2)).collect();
    let times = |factor: usize| -> Vec<Vec<u8>> {
        lens.iter().map(|&len| (0..len).map(|at| ((at % 251 + len) * factor) as u8).collect()).collect()
    };
    let layouts: Vec<_> =
        lens.iter().map(|&len| ShardLayout::with_grain(len, ranks, grain).unwrap()).collect();
    let mut tensors = times(rank.comm.rank() + 1);
    let mut shards: Vec<_> = layouts.iter().map(|layout| vec![0xff; layout.shard_len()]).collect();
    // The two communicators have the same methods.
    macro_rules! calls {
        ($comm:expr, $tensors:expr, $shards:expr, $($whole:tt)*) => {{
            $comm.all_reduce_fused(&mut $tensors, ReduceOp::Sum)?;
            let items = layouts.iter().zip(&$tensors).zip(&mut $shards);
            let items = items.map(|((&layout, tensor), shard)| (layout, &(*tensor)$($whole)*, &mut (*shard)$($whole)*));
            $comm.reduce_scatter_shards(items, ReduceOp::Sum)?;
            let items = layouts.iter().zip(&$shards).zip(&mut $tensors);
            $comm.all_gather_shards(items.map(|((&layout, shard), tensor)| (layout, &(*shard)$($whole)*, &mut (*tensor)$($whole)*)))?;
        }};
    }
    if let Some(gpu) = rank.gpu {
        let device = rank.comm.device(gpu);
        let upload =
            |all: &[Vec<u8>]| all.iter().map(|values| gpu.upload(values)).collect::<Result<Vec<_>>>();
        let (mut buffers, mut shards) = (upload(&tensors)?, upload(&shards)?);
        calls!(device, buffers, shards,);
        tensors = buffers.iter().map(|buffer| buffer.to_vec()).collect::<Result<_>>()?;
    } else {
        calls!(rank.comm, tensors, shards, [..]);
    }
    assert!(tensors == times(ranks * ranks * (ranks + 1) / 2), "{plan:?}, lengths {lens:?}");
    Ok(())
}

/// Runs `each` on a thread for each of `ranks`.
pub fn in_threads<R: Send>(ranks: impl IntoIterator<Item = R>, each: impl Fn(R) + Sync) {
    thread::scope(|scope| ranks.into_iter().for_each(|rank| _ = scope.spawn(|| each(rank))));
}

/// Numbers of ranks, with their plans.
pub fn plans(seeds: std::ops::Range<u64>) -> impl Iterator<Item = (usize, Plan)> {
    seeds
        .map(|seed| (Dice(mix(seed)).pick(&[1, 2, 2, 3, 4, 5, 6]), seed))
        .map(|(ranks, seed)| (ranks, Plan::new(seed, ranks)))
}

#[test]
fn on_threads() {
    let many =
        sweep([8, 11, 23], [16, 33, 64]).into_iter().map(|ranks| (ranks, Plan::new(ranks as u64, ranks)));
    for (ranks, plan) in plans(0..60).chain(many) {
        plan.job()
            .run_threads(ranks, |comm| {
                rank_main(comm, plan);
                Ok(())
            })
            .unwrap();
    }
}

#[test]
fn on_tcp_and_shared_memory() {
    for (ranks, plan) in plans(100..124) {
        let address = loopback();
        in_threads(0..ranks, |rank| {
            let job = plan.job().shared_memory(Dice(plan.seed).fork(rank).below(4) > 0);
            rank_main(&job.join_tcp(&TcpOptions::new(rank, ranks, &address)).unwrap(), plan);
        });
    }
}

/// One rank of the scenario `random programs of processes`.
pub fn in_a_process() -> Result<String> {
    let ranks = std::env::var("RINGFOLD_WORLD_SIZE").unwrap().parse().unwrap();
    let plan = Plan::new(900 + ranks as u64, ranks);
    rank_main(&plan.job().join()?, plan);
    Ok("ok".into())
}

#[test]
fn on_many_processes() {
    for ranks in sweep([1, 9, 29], [16, 64]) {
        expect_all(&mut Process::job("random programs of processes", &loopback(), ranks, &[]), "ok");
    }
}

#[test]
fn on_a_callers_transport() {
    for (ranks, plan) in plans(200..224) {
        in_threads(Narrow::job(ranks), |transport| {
            rank_main(&plan.job().join_transport(transport).unwrap(), plan)
        });
    }
}
