//! `ringfold bench`.

mod collective;
mod fold;
mod launch;
mod plot;
mod room;
mod sweep;
mod timer;
mod tree;

use clap::Subcommand;
use ringfold::{Error, Result, oracle::trial::Collective};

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
    /// dst = op(dst, src), beside a device copy.
    Fold(fold::Options),
    /// Both partition kernels, beside one atomic a row.
    Partition(tree::Options),
    /// A level's histograms, and the whole level.
    Histogram(tree::Options),
    /// The split search of a level, and of as many empty nodes.
    Search(tree::Options),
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
            Self::Fold(options) => options.run(),
            Self::Partition(options) => options.partition(),
            Self::Histogram(options) => options.histogram(),
            Self::Search(options) => options.search(),
        }
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
}

fn verdict(wrong: usize) -> Result<()> {
    if wrong > 0 { Err(Error::other(format!("{wrong} elements were wrong"))) } else { Ok(()) }
}
