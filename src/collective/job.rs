//! Starting or joining a job.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
    time::Duration,
};

use super::{communicator::Communicator, shared::SharedCommunicator};
#[cfg(feature = "mpi")]
use crate::transport::{
    launcher::Kind,
    mpi::{MpiTransport, prefers_mpi},
};
use crate::{
    Error, MeetingPoint, Result, TcpOptions, Transport,
    engine::{MAX_EAGER_BYTES, MAX_SEGMENT_BYTES, Pipeline, Settings},
    error::check_limit,
    transport::{
        MAX_RANKS, TaggedTransport,
        custom::CustomTransport,
        launcher::{Environment, process_environment},
        shared_memory::SharedMemory,
        tcp::TcpTransport,
        threads::Hub,
    },
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Runs `ranks` ranks as threads of this process, with default options: see [`Job::run_threads`].
pub fn run_threads<T: Send>(
    ranks: usize,
    rank_main: impl Fn(&Communicator) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    Job::new().run_threads(ranks, rank_main)
}

/// Joins the job that the environment describes, with default options: see [`Job::join`].
pub fn join() -> Result<Communicator> {
    Job::new().join()
}

/// Starts a job of `ranks` ranks in this process, with default options: see [`Job::local_ranks`].
pub fn local_ranks(ranks: usize) -> Result<Vec<SharedCommunicator>> {
    Job::new().local_ranks(ranks)
}

/// Like [`join`], for a handle that threads can share. For other options or transports, see
/// [`SharedCommunicator::join_with`].
pub fn join_shared() -> Result<SharedCommunicator> {
    SharedCommunicator::join_with(join)
}

/// Options for a job, and the ways to start or join one.
#[derive(Clone, Debug, Default, derive_setters::Setters)]
#[must_use]
#[setters(strip_option)]
pub struct Job {
    /// Sets how long a wait may last with nothing moving. The default is `RINGFOLD_TIMEOUT`, in
    /// seconds, or else 300 s.
    timeout: Option<Duration>,
    /// Sets the size of the pieces in which long messages move, up to 2 MiB. Give every rank the same:
    /// TCP and MPI check that. It never changes a result. The default depends on the memory and the transport.
    segment_bytes: Option<usize>,
    /// Sets the size, of all ranks' sources together and up to 8 MiB, at or below which a message
    /// takes the path of fewer steps, which sums floats in rank order. The default depends on the
    /// memory and the transport.
    short_bytes: Option<usize>,
    /// Sets whether this rank of a TCP or MPI job shares memory with the other ranks of its machine. The default
    /// is `RINGFOLD_SHARED_MEMORY`, or else yes. Ranks need not agree, and it never changes a result.
    shared_memory: Option<bool>,
}

/// A job's options, once they are known to be good.
#[derive(Clone, Copy)]
struct Checked {
    timeout: Duration,
    settings: Settings,
}

impl Checked {
    fn for_threads(self) -> Self {
        Self { settings: Settings { host: Pipeline::THREADS, ..self.settings }, ..self }
    }

    fn communicator(self, transport: impl TaggedTransport + 'static) -> Communicator {
        Communicator::new(Box::new(transport), self.settings, self.timeout)
    }

    fn start(self, transport: impl TaggedTransport + 'static) -> Result<Communicator> {
        check_rank(transport.seat().rank, transport.seat().size).map(|()| self.communicator(transport))
    }
}

impl Job {
    /// Default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs `rank_main` on a thread for each of `ranks` ranks, and returns the results in rank order.
    /// A rank that returns an error or panics makes the others' calls fail.
    ///
    /// # Errors
    /// The error of the rank that failed first; a panic becomes [`Error::PeerFailed`].
    pub fn run_threads<T: Send>(
        &self,
        ranks: usize,
        rank_main: impl Fn(&Communicator) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        check_rank(0, ranks)?;
        let (checked, hub) = (self.check()?.for_threads(), Hub::new(ranks));
        let run = |rank| {
            let comm = checked.communicator(hub.join(rank));
            comm.poller.0.is_supervised.set(true);
            let outcome = catch_unwind(AssertUnwindSafe(|| rank_main(&comm)))
                .unwrap_or_else(|payload| Err(Error::panicked(rank, &*payload)));
            outcome.inspect_err(|error| comm.fail(error))
        };
        let outcomes: Vec<_> = thread::scope(|scope| {
            let spawn = |rank| {
                // As much stack as a main thread has, since each is a whole program.
                let builder = thread::Builder::new().name(format!("rank {rank}")).stack_size(8 << 20);
                builder
                    .spawn_scoped(scope, move || run(rank))
                    .inspect_err(|error| hub.abort(rank, &format!("its thread did not start: {error}")))
            };
            let threads: Vec<_> = (0..ranks).map(spawn).collect();
            (0..)
                .zip(threads)
                .map(|(rank, thread)| {
                    thread
                        .map_err(Error::other)?
                        .join()
                        .unwrap_or_else(|payload| Err(Error::panicked(rank, &*payload)))
                })
                .collect()
        });
        // A rank that only passes on another's refusal is not the cause, even if it returned first.
        let mut first = hub.culprit().and_then(|rank| outcomes[rank].as_ref().err());
        if let Some(&Error::PeerRefused { rank, .. }) = first {
            first = outcomes.get(rank).and_then(|outcome| outcome.as_ref().err()).or(first);
        }
        first.cloned().map_or_else(|| outcomes.into_iter().collect(), Err)
    }

    /// Starts a job of `ranks` ranks in this process, and returns their handles in rank order. One thread can
    /// start a call on each and then wait for all.
    pub fn local_ranks(&self, ranks: usize) -> Result<Vec<SharedCommunicator>> {
        check_rank(0, ranks)?;
        let (checked, hub) = (self.check()?.for_threads(), Hub::new(ranks));
        SharedCommunicator::spawn_all((0..ranks).map(|rank| {
            let hub = hub.clone();
            move || checked.start(hub.join(rank))
        }))
    }

    /// Joins the job that the environment describes: ringfold's own variables, or those of torchrun,
    /// Open MPI, MPICH, Slurm or a Kubernetes indexed job. With none set, the job has one rank.
    ///
    /// This uses MPI if the feature `mpi` is on, `RINGFOLD_ADDR` is not set, and the launcher is MPI's own or
    /// an `srun` that the MPI library knows. Otherwise it uses TCP.
    pub fn join(&self) -> Result<Communicator> {
        #[cfg(feature = "mpi")]
        if prefers_mpi(Environment(&process_environment)) {
            match self.join_mpi() {
                // Every rank is in a world of its own, so all come here.
                Err(error @ Error::Environment { .. })
                    if Environment(&process_environment).launcher_for_mpi() == Some(Kind::Slurm) =>
                {
                    log::info!("the job runs over TCP, since {error}");
                }
                joined => return joined,
            }
        }
        self.join_tcp(&TcpOptions::from_env()?)
    }

    /// Joins a job over TCP. Ranks may start in any order; this returns once all have arrived.
    ///
    /// # Errors
    /// [`Error::MissingRanks`] at the deadline; [`Error::TokenRequired`], [`Error::WrongToken`],
    /// [`Error::DuplicateRank`], [`Error::SettingMismatch`] or [`Error::Transport`].
    pub fn join_tcp(&self, options: &TcpOptions) -> Result<Communicator> {
        self.meet(options, None)
    }

    /// Like [`join_tcp`](Self::join_tcp), for a rank 0 that already listens.
    pub fn join_tcp_at(&self, point: MeetingPoint, options: &TcpOptions) -> Result<Communicator> {
        if options.rank != 0 {
            bail!("a job meets at rank 0, and rank {} brought a meeting point", options.rank);
        }
        self.meet(options, Some(point))
    }

    fn meet(&self, options: &TcpOptions, point: Option<MeetingPoint>) -> Result<Communicator> {
        check_rank(options.rank, options.size)?;
        if options.size == 1 {
            let mut alone = Hub::new(1).join(0);
            alone.local_rank = options.local_rank.unwrap_or(0);
            return self.check()?.start(alone);
        }
        self.start_on(|timeout| TcpTransport::join(options, point, timeout, self.segment_bytes))
    }

    /// Joins `MPI_COMM_WORLD`. If MPI is not running, this starts it at `MPI_THREAD_FUNNELED`, and
    /// finalizes it when the communicator is dropped, unless the job has failed. Dropping waits, up
    /// to the timeout, for all ranks to drop theirs.
    ///
    /// # Errors
    /// [`Error::Environment`] if the launcher started several processes and MPI sees only this one;
    /// [`Error::Transport`], [`Error::Timeout`] or [`Error::SettingMismatch`].
    #[cfg(feature = "mpi")]
    pub fn join_mpi(&self) -> Result<Communicator> {
        self.start_on(|timeout| MpiTransport::world(timeout, self.segment_bytes))
    }

    /// Works on a duplicate of the application's communicator, and never finalizes MPI. Every rank of
    /// `comm` calls this, and drops the result before MPI ends; like `MPI_Comm_free`, dropping is
    /// collective.
    ///
    /// Any thread level will do on the thread that started MPI. Another thread needs
    /// `MPI_THREAD_SERIALIZED`, and calling MPI from two at once needs `MPI_THREAD_MULTIPLE`.
    #[cfg(feature = "mpi")]
    pub fn adopt_mpi(&self, comm: &impl mpi::topology::Communicator) -> Result<Communicator> {
        self.start_on(|timeout| MpiTransport::adopt(comm, timeout, self.segment_bytes))
    }

    /// Joins a job over a transport of your own.
    pub fn join_transport(&self, transport: impl Transport + 'static) -> Result<Communicator> {
        self.check()?.start(CustomTransport::new(Box::new(transport)))
    }

    /// `join` is given the timeout, and returns a network that reaches all ranks.
    fn start_on<T: TaggedTransport + 'static>(
        &self,
        join: impl FnOnce(Duration) -> Result<T>,
    ) -> Result<Communicator> {
        let checked = self.check()?;
        let is_on = self.shared_memory.map_or_else(
            || Environment(&process_environment).switch("RINGFOLD_SHARED_MEMORY"),
            |is_on| Ok(Some(is_on)),
        )?;
        checked.start(SharedMemory::new(join(checked.timeout)?, is_on.unwrap_or(true)))
    }

    fn check(&self) -> Result<Checked> {
        let Self { timeout, segment_bytes, short_bytes, .. } = *self;
        check_limit(
            "the segment size in bytes",
            segment_bytes.unwrap_or(0) as u64,
            MAX_SEGMENT_BYTES as u64,
        )?;
        check_limit(
            "the short-message size in bytes",
            short_bytes.unwrap_or(0) as u64,
            MAX_EAGER_BYTES as u64,
        )?;
        if segment_bytes == Some(0) || timeout == Some(Duration::ZERO) {
            bail!("the segment size and the timeout must be above 0");
        }
        let timeout = timeout
            .map_or_else(|| Environment(&process_environment).timeout(), |timeout| Ok(Some(timeout)))?;
        let settings = Settings { segment_bytes, eager_bytes: short_bytes, host: Pipeline::PROCESSES };
        Ok(Checked { timeout: timeout.unwrap_or(DEFAULT_TIMEOUT), settings })
    }
}

fn check_rank(rank: usize, size: usize) -> Result<()> {
    check_limit("the number of ranks", size as u64, MAX_RANKS as u64)?;
    if rank >= size {
        bail!("a job of {size} ranks has no rank {rank}");
    }
    Ok(())
}
