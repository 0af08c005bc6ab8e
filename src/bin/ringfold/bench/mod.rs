//! `ringfold bench`.

mod baseline;
mod collective;
mod files;
mod fold;
mod launch;
mod plot;
mod report;
mod room;
mod round;
mod sampler;
mod shader;
mod sweep;
mod timing;
mod tree;
mod verdict;

use clap::Subcommand;
use ringfold::{Result, oracle::trial::Collective};

#[derive(Subcommand)]
pub enum Bench {
    /// Every rank gets the fold of all ranks' data.
    #[command(aliases = ["allreduce", "all_reduce"])]
    AllReduce(collective::Options),
    /// The root gets the fold.
    Reduce(collective::Options),
    /// Each rank gets a part of the fold.
    #[command(aliases = ["reducescatter", "reduce_scatter"])]
    ReduceScatter(collective::Options),
    /// Every rank gets the root's data.
    #[command(alias = "bcast")]
    Broadcast(collective::Options),
    /// Every rank gets all ranks' data.
    #[command(aliases = ["allgather", "all_gather"])]
    AllGather(collective::Options),
    /// An all-gather of uneven lengths.
    #[command(aliases = ["allgatherv", "all_gather_v"])]
    AllGatherV(collective::Options),
    /// The root gets all ranks' data.
    Gather(collective::Options),
    /// Each rank gets a part of the root's data.
    Scatter(collective::Options),
    /// Each rank gets a part of every rank's data.
    #[command(aliases = ["alltoall", "all_to_all"])]
    AllToAll(collective::Options),
    /// Each rank sends to the next.
    #[command(aliases = ["sendrecv", "send_recv"])]
    SendRecv(collective::Options),
    /// dst = op(dst, src), beside a device copy.
    Fold(fold::Options),
    /// Both partition kernels.
    Partition(tree::Options),
    /// A level's histograms, and the whole level.
    Histogram(tree::Options),
    /// The split search of a level, and of as many empty nodes.
    Search(tree::Options),
    /// A whole tree, with each kernel's part in it.
    Round(round::Options),
    /// A compute shader of your own.
    Shader(shader::Options),
}

impl Bench {
    pub fn run(self) -> Result<()> {
        match self {
            Self::AllReduce(options) => options.run(Collective::AllReduce),
            Self::Reduce(options) => options.run(Collective::Reduce),
            Self::ReduceScatter(options) => options.run(Collective::ReduceScatter),
            Self::Broadcast(options) => options.run(Collective::Broadcast),
            Self::AllGather(options) => options.run(Collective::AllGather),
            Self::AllGatherV(options) => options.run(Collective::AllGatherV),
            Self::Gather(options) => options.run(Collective::Gather),
            Self::Scatter(options) => options.run(Collective::Scatter),
            Self::AllToAll(options) => options.run(Collective::AllToAll),
            Self::SendRecv(options) => options.run(Collective::SendRecv),
            Self::Fold(options) => options.run(),
            Self::Partition(options) => options.partition(),
            Self::Histogram(options) => options.histogram(),
            Self::Search(options) => options.search(),
            Self::Round(options) => options.run(),
            Self::Shader(options) => options.run(),
        }
    }
}
