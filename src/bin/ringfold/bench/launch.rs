//! Starting ranks on this machine, or joining the job that the environment describes.

use std::{
    env,
    net::{Ipv4Addr, TcpListener},
    process::{Command, ExitStatus},
};

use clap::{Args, ValueEnum, builder::RangedU64ValueParser};
use ringfold::{Communicator, Error, Job, Result, TcpOptions, internals};

/// Set for the processes that `--ranks` starts, which get the same arguments and must not start more.
const STARTED: &str = "RINGFOLD_STARTED_BY_BENCH";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Transport {
    /// Threads of this process.
    Threads,
    /// Processes, with sockets alone.
    Tcp,
    /// Processes, with shared memory on each machine and sockets between machines.
    Shm,
    /// Processes of an MPI job.
    Mpi,
    /// Processes, joined as `ringfold::join` joins them.
    #[value(skip)]
    Launcher,
}

/// Which ranks there are, and what joins them.
#[derive(Args)]
pub struct Ranks {
    /// Start this many ranks here. Without it, processes join their launcher's job, and otherwise threads run 2.
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    ranks: Option<usize>,
    /// What carries the data between ranks [default: the launcher's, or threads].
    #[arg(long, value_enum, ignore_case = true)]
    transport: Option<Transport>,
    /// As in nccl-tests: this process runs -g times -t ranks. Under a launcher, both must be 1.
    #[arg(short = 'g', long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    ngpus: Option<usize>,
    /// See -g.
    #[arg(short = 't', long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    nthreads: Option<usize>,
}

impl Ranks {
    /// `rank_main` is also told the transport.
    pub fn run(
        &self,
        job: &Job,
        rank_main: impl Fn(&Communicator, Transport) -> Result<()> + Sync,
    ) -> Result<()> {
        let joins = self.transport.is_none() && self.ranks.is_none() && internals::is_launched()?;
        let transport =
            self.transport.unwrap_or(if joins { Transport::Launcher } else { Transport::Threads });
        let Some(here) =
            self.ngpus.or(self.nthreads).map(|_| self.ngpus.unwrap_or(1) * self.nthreads.unwrap_or(1))
        else {
            return run(job, transport, self.ranks, |comm| rank_main(comm, transport));
        };
        let ranks = match (transport, self.ranks) {
            (Transport::Threads, None) => Some(here),
            (Transport::Threads, Some(ranks)) if here == ranks => Some(ranks),
            (_, ranks) if here == 1 => ranks,
            (Transport::Threads, Some(ranks)) => {
                bail!("-g and -t ask for {here} ranks, and --ranks for {ranks}");
            }
            _ => {
                bail!(
                    "-g and -t ask for {here} ranks in each process, and a job of processes has one in each; start more processes"
                );
            }
        };
        run(job, transport, ranks, |comm| rank_main(comm, transport))
    }
}

fn run(
    job: &Job,
    transport: Transport,
    ranks: Option<usize>,
    rank_main: impl Fn(&Communicator) -> Result<()> + Sync,
) -> Result<()> {
    match (transport, ranks.filter(|_| env::var_os(STARTED).is_none())) {
        (Transport::Threads, ranks) => job.run_threads(ranks.unwrap_or(2), rank_main).map(drop),
        (Transport::Launcher, _) => as_rank(&job.join()?, rank_main),
        (Transport::Tcp | Transport::Shm, Some(ranks)) => start_tcp(ranks),
        (Transport::Tcp | Transport::Shm, None) => {
            let job = job.clone().shared_memory(transport == Transport::Shm);
            as_rank(&job.join_tcp(&TcpOptions::from_env()?)?, rank_main)
        }
        #[cfg(feature = "mpi")]
        (Transport::Mpi, Some(ranks)) => {
            let mut mpirun = Command::new("mpirun");
            mpirun
                .args(["-np", &ranks.to_string()])
                .arg(env::current_exe().map_err(Error::other)?)
                .args(env::args_os().skip(1));
            mpirun
                .env(STARTED, "1")
                .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
                .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
            succeeded("mpirun", mpirun.status())
        }
        #[cfg(feature = "mpi")]
        (Transport::Mpi, None) => as_rank(&job.join_mpi()?, rank_main),
        #[cfg(not(feature = "mpi"))]
        (Transport::Mpi, _) => Err(Error::other("this build has no MPI; build with `--features mpi`")),
    }
}

/// Keeps this thread on one of the cores that it may use.
pub fn bind(local_rank: usize) -> Result<()> {
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let bound =
        cores.iter().cycle().nth(local_rank).is_some_and(|&core| core_affinity::set_for_current(core));
    if bound {
        Ok(())
    } else {
        Err(Error::other("this system does not bind threads to cores; leave out --bind"))
    }
}

/// Tells the other ranks why this one fails.
fn as_rank(comm: &Communicator, rank_main: impl Fn(&Communicator) -> Result<()>) -> Result<()> {
    rank_main(comm).inspect_err(|error| comm.abort_handle().abort(&error.to_string()))
}

fn start_tcp(ranks: usize) -> Result<()> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .and_then(|listener| listener.local_addr())
        .map_err(Error::other)?;
    let start = |rank: usize| {
        Command::new(env::current_exe()?)
            .args(env::args_os().skip(1))
            .envs([
                ("RINGFOLD_RANK", rank.to_string()),
                ("RINGFOLD_WORLD_SIZE", ranks.to_string()),
                ("RINGFOLD_ADDR", address.to_string()),
            ])
            .env(STARTED, "1")
            .spawn()
    };
    let children: Vec<_> = (0..ranks).map(start).collect();
    let statuses: Vec<_> = children.into_iter().map(|child| child?.wait()).collect();
    statuses.into_iter().enumerate().try_for_each(|(rank, status)| succeeded(&format!("rank {rank}"), status))
}

fn succeeded(who: &str, status: std::io::Result<ExitStatus>) -> Result<()> {
    let status = status.map_err(|error| Error::other(format!("{who} did not start: {error}")))?;
    if status.success() { Ok(()) } else { Err(Error::other(format!("{who} ended with {status}"))) }
}
