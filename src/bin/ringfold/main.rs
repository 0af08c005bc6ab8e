//! The `ringfold` command.

/// Returns an error, with a message as `format!` takes it.
macro_rules! bail {
    ($($message:tt)*) => { return Err(ringfold::Error::other(format!($($message)*))) };
}

mod bench;
mod check;
mod device;
mod info;
mod kernel;
mod output;

use std::process::ExitCode;

use clap::Parser;

/// Collectives and boosted-tree kernels for wgpu.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Show the adapter that ringfold would use, what it offers, and the card of each local rank.
    Info(info::Options),
    /// Run every kernel and collective on this adapter against host results.
    Check(check::Options),
    /// Print a kernel's assembled WGSL, or list the kernels.
    Kernel(kernel::Options),
    /// Time a collective or a kernel, and check its results.
    #[command(subcommand)]
    Bench(Box<bench::Bench>),
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("ringfold=warn")).init();
    let outcome = match Command::parse() {
        Command::Info(options) => options.run(),
        Command::Kernel(options) => options.run(),
        Command::Check(options) => options.run(),
        Command::Bench(bench) => bench.run(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("ringfold: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
