//! The `ringfold` command.

mod bench;
mod check;
mod device;
mod info;
mod kernel;

use std::{io::Write, process::ExitCode};

use clap::Parser;
use ringfold::{Error, Result};

/// Collectives and boosted-tree kernels for wgpu.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Show the adapter that ringfold would use, and what it offers.
    Info(info::Options),
    /// Run every kernel and collective on this adapter against host results.
    Check(device::Device),
    /// Print a kernel's assembled WGSL, or list the kernels.
    Kernel(kernel::Options),
    /// Time a collective or a kernel, and check its results.
    #[command(subcommand)]
    Bench(Box<bench::Bench>),
}

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone.
fn say(line: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(Error::other)
}

fn main() -> ExitCode {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("ringfold=warn")).init();
    let outcome = match Command::parse() {
        Command::Info(options) => options.run(),
        Command::Kernel(options) => options.run(),
        Command::Check(device) => device.for_each(check::run),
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
